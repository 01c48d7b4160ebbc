package simulation

import (
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	// The pinned service has chosen the platform's CPU, which is inside every fence.
	pinnedPID  = 50
	servicePID = 51
	podsSlice  = "/kubepods.slice/kubepods-burstable.slice"
)

// fenceSide is a node's cgroups and interrupts.
type fenceSide struct {
	// cgroups is nil on a node that never has a fence.
	cgroups *fakenode.Cgroups
	nic     string
	// promised holds the fences that the agent has shown to be in effect, and that nobody has disturbed or turned off since.
	promised    map[config.Fence]bool
	isDisturbed bool
}

// installCgroups gives them to a few nodes only, since each costs time at every step.
func (n *node) installCgroups() {
	if n.usesDefaults || n.vswitch != nil || n.world.hasTrait("cgroups", 5) {
		n.cgroups, n.promised = n.systemd.UseCgroups(span(0, cpus-1), n.world.oneIn(2)), map[config.Fence]bool{}
		n.bootDevices()
	}
}

func (n *node) bootDevices() {
	if n.cgroups == nil {
		return
	}
	n.cgroups.Run(fakenode.Process{PID: pinnedPID, Cgroup: "/system.slice/pinned.service", Argv: []string{"pinned"}, CPUs: "0"})
	n.cgroups.Run(fakenode.Process{PID: servicePID, Cgroup: "/system.slice/sshd.service", Argv: []string{"sshd"}})
	n.BootInterrupts(span(0, cpus-1))
	n.nic = n.AddInterrupt(30, "eth0", "")
	delete(n.promised, config.FenceIRQ)
}

func (n *node) fencesFor(s settings) config.Fences {
	if n.cgroups == nil {
		return nil
	}
	// Under reserve: strict, pods can make way for the switch only by their fence.
	if n.usesDefaults || n.vswitch != nil && s.fences == 0 {
		return config.Fences{config.FencePods}
	}
	return config.AllFences()[:s.fences]
}

// runContainer returns what ends it.
func (n *node) runContainer() func() {
	if n.cgroups == nil {
		return func() {}
	}
	pid := 1000 + n.started
	n.cgroups.Run(fakenode.Process{PID: pid, Cgroup: fmt.Sprintf("%s/kubepods-burstable-pod%d.slice/main.scope", podsSlice, pid), Argv: []string{"job"}})
	return func() { n.cgroups.End(pid) }
}

// disturbFences is another program, which opens a slice and moves an interrupt.
func (n *node) disturbFences() {
	if w := n.world; n.cgroups != nil {
		w.tell(n.name, "drift", "")
		clear(n.promised)
		n.isDisturbed = true
		n.cgroups.Write(pick(w, podsSlice, "/system.slice"), span(0, cpus-1))
		n.Write(n.nic, span(0, cpus-1).String())
		// Drift erases pins too, and that is not the agent's doing.
		_ = n.cgroups.Pin(pinnedPID, cpuset.New(0))
	}
}

// noteIsolation takes the agent at its word, unless the round has seen the node before a disturbance.
func (n *node) noteIsolation(o *outcome.Outcome) {
	for _, fence := range n.fencesFor(n.settings) {
		if !n.isDisturbed && !n.promised[fence] && (n.usesDefaults || o.Settings.Fences.Has(fence)) && o.Isolation.Has(fence) {
			n.world.tell(n.name, "fence", string(fence))
			n.promised[fence] = true
		}
	}
	n.isDisturbed = false
}

// reach returns where that which a fence is for may run.
func (n *node) reach(fence config.Fence) cpuset.CPUSet {
	switch {
	case fence == config.FencePods && n.systemd.Config == nil:
		// There may be no slice for pods yet.
		return n.cgroups.Reach("/kubepods.slice")
	case fence == config.FencePods:
		return n.cgroups.Effective(podsSlice).Union(n.cgroups.Reach("/kubepods.slice"))
	case fence == config.FenceHost:
		return n.cgroups.CPUsOf(servicePID)
	}
	return n.Affinity(n.nic)
}

// checkFences is the promise that nothing inside a fence can run on a CPU of Nova's.
func (n *node) checkFences() {
	if len(n.promised) == 0 || n.compute == nil || !n.isUp {
		return
	}
	forGuests := n.novasCPUs()
	for _, fence := range config.AllFences() {
		if both := n.reach(fence).Intersection(forGuests); n.promised[fence] && !both.IsEmpty() {
			n.world.fail(n.name, fmt.Sprintf("CPUs %s are Nova's, and inside the %s fence", both, fence))
		}
	}
}

// lacksFences returns how the node's fences differ from the settings, or "".
func (n *node) lacksFences(s settings) string {
	if n.cgroups == nil {
		return ""
	}
	for _, fence := range config.AllFences() {
		want := span(0, cpus-1)
		if n.fencesFor(s).Has(fence) {
			want = n.podsFor(s).Union(cpuset.New(0))
		}
		if n.fencesFor(s).Has(fence) && fence == config.FencePods {
			want = n.podsFor(s)
		}
		if got := n.reach(fence); !got.Equals(want) {
			return fmt.Sprintf("what the %s fence is for may run on CPUs %s, and not on %s", fence, got, want)
		}
	}
	if got := n.cgroups.CPUsOf(pinnedPID); got.Size() != 1 {
		return "its pinned service floats over " + got.String()
	}
	return ""
}
