package vswitch

import (
	"context"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// role is pmd only for a mask that the agent keeps already, since to write it is the site's choice.
func (r Record) role() cpupool.Role {
	if r.Kept != nil {
		return cpupool.RolePMD
	}
	return cpupool.RoleDPDK
}

// Survey implements plan.Holder.
func (p *Part) Survey(s *plan.Snapshot, record Record) layout.Survey {
	cpus, unseen := p.glance(context.Background(), s, record).has()
	return layout.Survey{Holdings: []layout.Holding{{Role: record.role(), CPUs: cpus, Source: "the poll threads of Open vSwitch"}}, Unseen: unseen}
}

// Uses implements plan.Holder. No CPU with a thread is spare, since a thread less restarts the ports.
func (p *Part) Uses(s *plan.Snapshot, record Record) []layout.Use {
	o := p.glance(context.Background(), s, record)
	cpus, unseen := o.has()
	use := layout.Use{Role: record.role(), Floats: cpus, Asked: cpupool.Count(cpus), Unseen: unseen}
	if cpus.IsEmpty() {
		return []layout.Use{use}
	}
	if ports, err := o.ports(); err == nil && record.Kept != nil {
		// The agent can move the other threads.
		cpus = cpus.Intersection(pinnedCPUs(ports))
	}
	use.Pins, use.Busy = []cpupool.Pin{layout.PinsOf(layout.Switch, cpus)}, map[int]float64{}
	threads, _ := o.threads()
	for _, t := range threads {
		if t.Busy != nil {
			use.Busy[t.CPU] = *t.Busy
		}
	}
	return []layout.Use{use}
}
