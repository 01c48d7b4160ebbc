package nova

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// checkPromise finds what Nova has of the others', where no step of the agent's would take it away.
func (o *Observed) checkPromise(want *layout.Layout) finding.List {
	var found finding.List
	if unseen := o.unseen(); unseen != nil {
		found = append(found, code.CPUsPromisedTwice.Warning("the agent cannot tell whether Nova or a guest has CPUs of other pools: "+unseen.Error(),
			"Run the agent as root, with the host's /proc. If the file is damaged, restore it, or move it away."))
	}
	if !o.hasOffered() && (!o.isManaged() || !want.HasNova()) {
		if beyond := o.reach().Difference(want.CPUsOf(layout.Guests)).Intersection(o.Topology.Online); !beyond.IsEmpty() {
			found = append(found, code.CPUsPromisedTwice.Warning(fmt.Sprintf("Nova can put guests on CPUs %s, which are not in its pools: %s", beyond, o.describeReach()), o.howToDeliver(want)))
		}
	}
	if guests := o.trespassers(want); len(guests) > 0 {
		others := o.othersCPUs(want)
		found = append(found, code.CPUsPromisedTwice.Warning(
			"guests run on the CPUs of pods or of the switch: "+describe(guests, func(g guest) cpuset.CPUSet { return g.pins.Union(g.floats.CPUs).Intersection(others) }),
			"Migrate, shelve or delete those guests, or change the pools. A hard reboot is enough for one that is not pinned."))
	}
	return append(found, o.checkShare(want)...)
}

// unseen says why there may be more of Nova than was found. Anyone may plan, so a lack of rights counts only for an agent that acts.
func (o *Observed) unseen() error {
	if o.isCalm || o.ReadOnly || o.Settings.Override.Has(code.TasksUnknown) {
		return nil
	}
	return cmp.Or(o.computeFault, o.guestFault())
}

func (o *Observed) othersCPUs(want *layout.Layout) cpuset.CPUSet {
	return want.CPUsOf(layout.Pods).Union(want.CPUsOf(layout.Switch))
}

// trespassers returns the guests on CPUs that are already another tenant's. Those that float outside
// the agent's own shared set are strays, and under nova: false floating guests are the site's choice.
func (o *Observed) trespassers(want *layout.Layout) []guest {
	if o.isCalm {
		return nil
	}
	others := o.othersCPUs(want)
	floatsThere := census.PerList(func(floats cpuset.CPUSet) bool { return layout.Overlap(floats, others) })
	return o.guestsThat(func(g guest) bool {
		isAccepted := o.isManaged() || o.isUnconfined(g) && o.Settings.LeavesNovaAlone()
		return layout.Overlap(g.pins, others) || floatsThere(g.floats) && !isAccepted
	})
}

// describeReach says what Nova runs with, by settings that are not the agent's.
func (o *Observed) describeReach() string {
	if len(o.computes) == 0 {
		return "nova-compute would start with them"
	}
	switch c := o.computes[0]; {
	case !c.isKnown:
		return "nova-compute may not run with what its files say now: " + o.nameOf(c)
	case c.sets.isEmpty() && !hasAnySet(c.Config):
		return "nova-compute has no CPU sets, and so offers every CPU: " + o.nameOf(c)
	case c.sets.isEmpty():
		return fmt.Sprintf("nova-compute runs with vcpu_pin_set %s: %s", c.cpus, o.nameOf(c))
	default:
		return fmt.Sprintf("nova-compute runs with the sets (%s): %s", c.sets, o.nameOf(c))
	}
}

// howToDeliver is the remedy for a Nova that does not have the settings of a layout, which may be nil.
func (o *Observed) howToDeliver(want *layout.Layout) string {
	switch {
	case want == nil || !want.HasNova():
		return "Give Nova a pool with the role vm or vm-shared, or stop nova-compute. If a Nova without sets is meant to share all CPUs, set nova: false."
	case o.isManaged():
		return "The agent takes them out of Nova's sets. Then restart nova-compute, and the daemon goes ahead."
	}
	settings := o.usable(want.Pools).withMemory(o.memoryFor(want))
	return fmt.Sprintf("Put these settings into Nova's config, and restart nova-compute: %s. Or name a file that reaches it in the setting novaConfig.", settings)
}

// checkShare finds a nova-compute that offers more memory than its share, and that no restart would give the agent's settings.
func (o *Observed) checkShare(want *layout.Layout) finding.List {
	if want.Memory == nil || !want.HasNova() {
		return nil
	}
	if o.site.HasFileMemory {
		return finding.List{code.MemoryPromisedTwice.Warning(
			fmt.Sprintf("Nova has file_backed_memory, and offers the size of that in place of RAM, so nothing keeps its guests to their %s", want.Memory.VM),
			"Their memory is the kernel's cache of those files, which it can write back. Set memory: off for such nodes.")}
	}
	wanted := o.memoryFor(want)
	for _, c := range o.unwired() {
		if !o.offeredBy(c).Exceeds(want.Memory.VM) {
			continue
		}
		remedy := fmt.Sprintf("Put these settings into Nova's config, and restart nova-compute: %s.", describeMemory(wanted))
		if overriding := o.overriding(c.Config, wanted); len(overriding) > 0 {
			remedy = fmt.Sprintf("Remove %s from %s, which overrides the agent's file, and restart nova-compute.", overriding[0].Key, c.Config.Get(overriding[0]).Source)
		} else if c.InPod && o.annotates {
			remedy = wireSets
		}
		return finding.List{code.MemoryPromisedTwice.Warning(
			fmt.Sprintf("nova-compute does not get the agent's memory settings, and may offer guests more than their %s: %s", want.Memory.VM, o.nameOf(c)), remedy)}
	}
	if !o.hasOffered() {
		return nil
	}
	given := o.route(want).wanted.memory
	return slices.Concat(o.checkRatio(given), o.checkCellReserve(want, given))
}

// checkRatio finds a nova-compute that may multiply its share, and for which the agent has spared a restart.
func (o *Observed) checkRatio(given nodeapi.NovaMemory) finding.List {
	if given.CapsRatio {
		return nil
	}
	for _, c := range o.computes {
		if c.Config.Fault == nil && !ptr.Deref(c.own, o.ownMemory(&c.Config)).CapsRatio {
			return finding.List{code.MemoryPromisedTwice.Warning(
				"nova-compute runs without ram_allocation_ratio, so Placement may still have the 1.5 of Nova Zed and earlier, which undoes the split: "+o.nameOf(c),
				"Set it to 1.0 in Nova's config, and restart nova-compute. The agent does so itself with the next change of Nova's CPUs or memory.")}
		}
	}
	return nil
}
