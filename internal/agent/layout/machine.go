package layout

import (
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// wholeMachine returns the topology with every CPU that was ever seen online. Without
// those, one CPU that Nova powers down would shift every pool.
func wholeMachine(t *cpupool.Topology, seen *state.Machine) *cpupool.Topology {
	whole := &cpupool.Topology{Present: t.Present, Online: t.Online, Isolated: t.Isolated, Cores: t.Cores}
	if seen == nil || seen.Present != t.Present.String() || t.Online.Equals(t.Present) {
		return whole
	}
	if cores, ok := mergeCores(t, seen.Cores); ok {
		var all []cpuset.CPUSet
		for _, core := range cores {
			all = append(all, core.CPUs)
		}
		whole.Cores, whole.Online = cores, t.Online.Union(all...)
		whole.Isolated = t.Isolated.Union(CPUs(seen.Isolated).Difference(t.Online))
	}
	return whole
}

func recordOf(whole *cpupool.Topology) *state.Machine {
	m := &state.Machine{Present: whole.Present.String(), Isolated: whole.Isolated.String()}
	for _, core := range whole.Cores {
		m.Cores = append(m.Cores, state.Core{CPUs: core.CPUs.String(), Node: core.Node})
	}
	return m
}

// mergeCores adds remembered threads and cores to those that are online. It
// fails if the two disagree, as after a change in the firmware.
func mergeCores(t *cpupool.Topology, remembered []state.Core) ([]cpupool.Core, bool) {
	cores, coreOf := slices.Clone(t.Cores), map[int]int{}
	for i, core := range cores {
		for _, cpu := range core.CPUs.UnsortedList() {
			coreOf[cpu] = i
		}
	}
	for _, old := range remembered {
		cpus := CPUs(old.CPUs)
		online := cpus.Intersection(t.Online)
		if online.IsEmpty() {
			if !cpus.IsEmpty() {
				cores = append(cores, cpupool.Core{CPUs: cpus, Node: old.Node})
			}
			continue
		}
		core := &cores[coreOf[online.UnsortedList()[0]]]
		if core.Node != old.Node || !online.IsSubsetOf(core.CPUs) {
			return nil, false
		}
		core.CPUs = core.CPUs.Union(cpus)
	}
	slices.SortFunc(cores, func(a, b cpupool.Core) int {
		return slices.Min(a.CPUs.UnsortedList()) - slices.Min(b.CPUs.UnsortedList())
	})
	return cores, true
}
