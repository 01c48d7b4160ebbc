package nova

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// nodesOf returns the CPUs of each NUMA node that has some of a guest's, if the guest has a NUMA topology.
func (o *Observed) nodesOf(g guest, cpus cpuset.CPUSet) map[int]cpuset.CPUSet {
	if !g.HasNUMA {
		return nil
	}
	nodes := maps.Clone(o.Topology.Nodes)
	maps.DeleteFunc(nodes, func(_ int, own cpuset.CPUSet) bool { return !layout.Overlap(own, cpus) })
	return nodes
}

// suits reports whether Nova works with these sets while it has the guest, and can start and migrate it.
func (s sets) suits(g guest) bool {
	return !g.IsNovas || g.pins.IsSubsetOf(s.dedicated) && s.hasRoomFor(g)
}

func (s sets) hasRoomFor(g guest) bool {
	return !g.needsShared || !s.shared.IsEmpty() && !s.isTooSmallFor(g) && len(s.bareNodes(g)) == 0
}

// isTooSmallFor goes by Placement, which refuses to write an allocation that is larger than the set. Every migration does that on its source.
func (s sets) isTooSmallFor(g guest) bool { return g.unpinned > s.shared.Size() }

// bareNodes returns the guest's NUMA nodes that have no shared CPU. Nova would start it with an empty cpuset, which libvirt rejects.
func (s sets) bareNodes(g guest) []int {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(g.nodes)), func(node int) bool { return layout.Overlap(g.nodes[node], s.shared) })
}

// startFaults returns the guests that keep nova-compute from starting with these sets. Pinned
// guests are left to checkPins.
func (o *Observed) startFaults(s sets) []guest {
	if !s.shared.IsEmpty() || !o.isManaged() || s.union(o.offered).isEmpty() || o.isCalm && s.hasSameCPUs(o.offered) {
		return nil
	}
	return o.guestsThat(func(g guest) bool { return g.needsShared })
}

// checkShared finds unpinned guests that need more of a shared set than a route leaves them.
func (o *Observed) checkShared(r route) finding.List {
	if found := o.checkRoom(r.wanted, "", "Give the role vm-shared those CPUs, or migrate, shelve or delete those guests."); len(found) > 0 {
		return found
	}
	var found finding.List
	if r.shrinks {
		found = o.checkRoom(r.via, "halfway through the change ",
			"Make the change in two edits: first add the new CPUs to the vm-shared pool, and then take the old ones away.")
	}
	return append(found, o.checkOvercommit(r.wanted)...)
}

func (o *Observed) checkRoom(s sets, when, remedy string) finding.List {
	var found finding.List
	refuse := func(guests []guest, message string, noteOf func(guest) string) {
		if len(guests) > 0 {
			found = append(found, code.GuestNeedsPool.Error(when+message+": "+describeWith(guests, noteOf), remedy))
		}
	}
	refuse(o.startFaults(s), "Nova would have no shared CPUs, and nova-compute does not start like that while it has unpinned guests",
		func(guest) string { return "" })
	if s.shared.IsEmpty() || !o.takesShared(s) {
		return found
	}
	// A guest for which the present sets are no better loses nothing.
	now := o.offered
	if now.isEmpty() {
		now.shared = o.Topology.Online
	}
	refuse(o.guestsThat(func(g guest) bool { return s.isTooSmallFor(g) && !now.isTooSmallFor(g) }),
		fmt.Sprintf("Nova's shared set would have %d CPUs, and Placement does not let a guest with more unpinned virtual CPUs migrate", s.shared.Size()),
		func(g guest) string { return fmt.Sprint(g.unpinned, " virtual CPUs") })
	refuse(o.guestsThat(func(g guest) bool { return len(s.bareNodes(g)) > len(now.bareNodes(g)) }),
		"a NUMA node would have no shared CPU, and an unpinned guest that lives there could never start again",
		func(g guest) string { return fmt.Sprint("NUMA node ", cpuset.New(s.bareNodes(g)...)) })
	return found
}

// takesShared reports whether floating guests lose a CPU to these sets. Without any, Nova shares all.
func (o *Observed) takesShared(s sets) bool {
	return o.offered.isEmpty() || !o.offered.shared.IsSubsetOf(s.shared)
}

// usualCPURatio is the lower of Nova's defaults. Without the option, Placement keeps the one that the host registered with.
const usualCPURatio = 4

func (o *Observed) cpuRatio() float64 {
	if o.config != nil {
		if ratio, _ := strconv.ParseFloat(o.config.Get(novaconf.CPURatio).Text, 64); ratio > 0 {
			return ratio
		}
	}
	return usualCPURatio
}

func (o *Observed) checkOvercommit(s sets) finding.List {
	if s.shared.IsEmpty() || !o.takesShared(s) {
		return nil
	}
	var sum int
	for _, g := range o.guests() {
		sum += g.unpinned
	}
	ratio := o.cpuRatio()
	if float64(sum) <= ratio*float64(s.shared.Size()) {
		return nil
	}
	return finding.List{code.GuestNeedsPool.Warning(
		fmt.Sprintf("guests have %d unpinned virtual CPUs, which is more than %d shared CPUs carry at a cpu_allocation_ratio of %g", sum, s.shared.Size(), ratio),
		"Migrate some of them first, or raise the ratio. Placement before 14.0 lets no guest leave a host that is over its capacity.")}
}
