package simulation

import (
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// defaultsSide is a node whose config has only pools, and on which Nova was there first.
type defaultsSide struct {
	usesDefaults bool
	// isAdopted says that it has been Applied once. Until then, Nova may have CPUs from before the agent.
	isAdopted bool
}

// chooseDefaults picks some of the nodes that have Nova, and takes the settings that name it away.
func (n *node) chooseDefaults() {
	n.usesDefaults = n.compute != nil && n.world.hasTrait("defaults", 6)
	n.isAdopted = !n.usesDefaults
	if n.usesDefaults {
		delete(n.flags, "nova")
		delete(n.flags, "nova-config")
	}
}

// findNova gives a unit hand-written sets, which may be those of the pools, and a guest. A pod waits for its sets.
func (n *node) findNova(first settings) {
	switch w := n.world; {
	case !n.usesDefaults:
	case n.compute.File == "":
		n.compute.ReplacePod()
	default:
		first.forPods = pick(w, first.forPods, first.forPods, 1, 4)
		n.compute.WriteByHand(n.setsFor(first), pick(w, "", "reserved_host_memory_mb = 32768", "ram_allocation_ratio = 1.5"))
		w.tell(n.name, "found", fmt.Sprint(n.compute.Offered()))
		// Only a node that has never had a pod takes its first config without a check.
		n.Write("/var/lib/kubelet/pods/earlier/etc-hosts", "")
		n.compute.Start()
		n.addGuest()
	}
}

// checkApplied is the promise that Applied means safe.
func (n *node) checkApplied(o *outcome.Outcome) {
	if o.Status.State != nodeapi.Applied || n.compute == nil || n.compute.Running == (nodeapi.NovaCPUs{}) || !n.isUp {
		return
	}
	n.isAdopted = true
	running := n.compute.Running
	forGuests := layout.CPUs(running.Dedicated + "," + running.Shared).Union(n.guestCPUs())
	fail := func(format string, values ...any) {
		n.world.fail(n.name, "it is Applied, and "+fmt.Sprintf(format, values...))
	}
	if twice := o.Layout.CPUsOf(layout.Pods).Intersection(forGuests); !twice.IsEmpty() {
		fail("Nova has the pods' CPUs %s", twice)
	}
	isOptedOut := o.Settings.Fences != nil && !o.Settings.Fences.Has(config.FencePods)
	if n.cgroups != nil && !isOptedOut && !n.isDisturbed && overlaps(n.reach(config.FencePods), forGuests) {
		fail("pods can run on CPUs %s", n.reach(config.FencePods))
	}
	memory := n.compute.RunningMemory
	hasRatio := memory.CapsRatio || n.compute.File == ""
	if n.splitsMemory && n.podsMemory > 0 && (memory.ReservedMB == 0 || !hasRatio || n.podsMemory+guestsShare(memory) > totalMemory) {
		fail("pods have %s of memory, and Nova runs with %+v", n.podsMemory, memory)
	}
}

func overlaps(a, b cpuset.CPUSet) bool { return !a.Intersection(b).IsEmpty() }
