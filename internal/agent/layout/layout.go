// Package layout works out which CPUs and how much memory are for whom: the one value that every
// part of a node is brought to. It is pure.
package layout

import (
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Layout is a node's pools, and how kubelet is to reserve the CPUs outside the default one.
type Layout struct {
	// Record is the layout as the state keeps it.
	Record state.Applied
	// Pools hold the offline CPUs too.
	Pools cpupool.Pools
	// Online is the pools on the CPUs that are online now, with the formula.
	Online cpupool.Layout
	// Role, if set, asks for kubelet's whole config from the settings' template.
	Role string
	// Fences are those that are to be on. If FencesAreDefault, one that cannot go on stops nothing else.
	Fences           config.Fences
	FencesAreDefault bool
	// Memory is nil if the node does not split its memory. MemoryIsDerived says that the settings leave
	// that to the agent. Without a split, whoever has a share from an earlier one then keeps it.
	Memory          *ram.Split
	MemoryIsDerived bool
	// Cells are Memory on each NUMA node, if the machine has several.
	Cells []ram.Cell
	// IsNew says that it asks for something else than the last applied one.
	IsNew bool
}

// HasNova reports whether the pools give Nova any CPU.
func (l *Layout) HasNova() bool { return !l.CPUsOf(Guests).IsEmpty() }

// Last returns the layout that was last applied, on today's CPUs, or nil if there
// is none that fits them. Fences are those that are on.
func Last(in *Input, fences config.Fences) *Layout {
	if in.Applied == nil || in.Applied.MemoryIsLost {
		return nil
	}
	l := &Layout{Record: *in.Applied, Pools: Recorded(in.Applied), Fences: fences, Memory: in.Applied.Memory}
	if !l.Record.SetsKubeReserved {
		l.Record.KubeReserved = in.KubeReserved
	}
	l.spreadMemory(in)
	var found finding.List
	l.Online, found = cpupool.Resolve(in.Topology, l.Pools, cpupool.Options{
		KubeReserved:   l.Record.KubeReserved,
		AllowNoDefault: in.Settings.AllowNoDefaultPool || l.Pools.CPUs(cpupool.RoleDefault).IsEmpty(),
	})
	if code.Stops(found...) {
		return nil
	}
	return l
}

// Recorded returns the pools of a record, and none for nil.
func Recorded(record *state.Applied) cpupool.Pools {
	if record == nil {
		return nil
	}
	return poolsOf(record.Pools)
}

func poolsOf(stored nodeapi.Pools) cpupool.Pools {
	var pools cpupool.Pools
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		pools = append(pools, cpupool.Pool{Name: name, Role: cpupool.Role(stored[name].Role), CPUs: CPUs(stored[name].CPUs)})
	}
	return pools
}

// PoolsAnnotation returns pools as a Node carries them.
func PoolsAnnotation(pools cpupool.Pools) nodeapi.Pools {
	out := nodeapi.Pools{}
	for _, pool := range pools {
		out[pool.Name] = nodeapi.Pool{Role: string(pool.Role), CPUs: pool.CPUs.String()}
	}
	return out
}

// ReservationAnnotation returns the formula's terms and the memory split as a Node carries them.
func (l *Layout) ReservationAnnotation() nodeapi.Reservation {
	r := l.Online.Reservation
	terms := nodeapi.Reservation{
		Total: r.Total.String(), KubeReserved: r.KubeReserved.String(),
		DefaultPool: r.DefaultPool.String(), SystemReserved: r.SystemReserved.String(),
	}
	if l.Memory != nil {
		terms.Memory = l.Memory.Annotation()
	}
	return terms
}

// CPUs reads a list that the agent printed itself.
func CPUs(list string) cpuset.CPUSet {
	cpus, _ := cpupool.ParseList(list)
	return cpus
}

// Overlap reports whether two sets have a CPU in common.
func Overlap(a, b cpuset.CPUSet) bool { return !a.Intersection(b).IsEmpty() }
