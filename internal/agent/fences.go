package agent

import (
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/fence"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/irq"
)

// fences are the parts that the fence setting turns on.
type fences struct {
	pods, host *fence.Observed
	irq        *irq.Observed
}

// observeFences comes after the goal is known, because a fence that is off, or stays put, needs few reads.
func (r *round) observeFences(v view) fences {
	busy := v.nova.Holds().CPUs
	cgroups := fence.Part{Host: r.Host, Store: r.fences, Kubelet: v.kubelet, Busy: busy, Log: r.Log}
	if !r.booting && (r.Host.Live || r.Host.Exists(busSocket(r.Host))) {
		cgroups.Systemd = r.Systemd
	}
	return fences{
		pods: cgroups.Observe(v.snapshot, config.FencePods, v.goal.Want, v.goal.Last),
		host: cgroups.Observe(v.snapshot, config.FenceHost, v.goal.Want, v.goal.Last),
		irq:  irq.Part{Host: r.Host, Store: r.irqs, Tell: r.TellIRQBalance, Busy: busy, Log: r.Log}.Observe(v.snapshot, v.goal.Want, v.goal.Last),
	}
}

func (f fences) inEffect() config.Fences {
	return choose(f.pods.IsInEffect(), f.host.IsInEffect(), f.irq.IsInEffect())
}

// recordedFences returns those that the agent has put on, and has not begun to lift.
func (r *round) recordedFences() config.Fences {
	isOn := func(name config.Fence) bool {
		record, exists := r.fences.Fences[string(name)]
		return exists && !record.IsLifting
	}
	return choose(isOn(config.FencePods), isOn(config.FenceHost), r.irqs.CPUs != "")
}

func choose(pods, services, interrupts bool) config.Fences {
	isChosen := map[config.Fence]bool{config.FencePods: pods, config.FenceHost: services, config.FenceIRQ: interrupts}
	return slices.DeleteFunc(config.AllFences(), func(f config.Fence) bool { return !isChosen[f] })
}
