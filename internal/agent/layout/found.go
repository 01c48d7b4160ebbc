package layout

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Holding is CPUs that someone runs with, whoever has set that up.
type Holding struct {
	Role cpupool.Role
	CPUs cpuset.CPUSet
	// Source says in words what shows them.
	Source string
}

// Survey is what parts show of the node's present split.
type Survey struct {
	Holdings []Holding
	// Conflicts each name two sources that disagree.
	Conflicts []string
	// Unseen says why there may be more.
	Unseen error
}

// Join returns what two parts show together.
func (s Survey) Join(other Survey) Survey {
	return Survey{slices.Concat(s.Holdings, other.Holdings), slices.Concat(s.Conflicts, other.Conflicts), cmp.Or(s.Unseen, other.Unseen)}
}

func (s Survey) of(roles ...cpupool.Role) Holding {
	if i := slices.IndexFunc(s.Holdings, func(h Holding) bool { return slices.Contains(roles, h.Role) }); i >= 0 {
		return s.Holdings[i]
	}
	return Holding{Role: roles[0]}
}

// Found is the pools that a node runs with.
type Found struct {
	Pools     []FoundPool
	Conflicts []string
	Unseen    error
	// Allocatable is what kubelet offers to pods.
	Allocatable cpupool.Millicores

	machine *cpupool.Topology
	// polled are the CPUs of the switch, without their siblings.
	polled cpuset.CPUSet
}

// FoundPool is one of them. Unless it IsPlaced, it is only a number of CPUs, and a count gives it those of a fresh node.
type FoundPool struct {
	cpupool.Pool
	Source   string
	IsPlaced bool
}

// finder gives each CPU to the first source that has it.
type finder struct {
	Found
	rest cpuset.CPUSet
}

// Find works the pools out from a survey and kubelet's reservation. It trusts running threads first,
// then Nova, then the pods' cgroup and kubelet, and last the host's own tuning.
func Find(t *cpupool.Topology, seen *state.Machine, s Survey, kubelet kubeletcfg.CPU) Found {
	t = wholeMachine(t, seen)
	f := &finder{Found{Conflicts: s.Conflicts, Unseen: s.Unseen, Allocatable: kubelet.Allocatable(t.Online), machine: t}, t.Online}
	polls, dedicated, shared, pods := s.of(roles[Switch]...), s.of(cpupool.RoleVM), s.of(cpupool.RoleVMShared), s.of(cpupool.RoleDefault)
	f.polled = polls.CPUs
	for _, core := range t.Cores {
		if polls.Role == cpupool.RoleDPDK && !core.CPUs.Intersection(polls.CPUs).IsEmpty() {
			// A thread's sibling that is kept from everyone else is part of the switch's core.
			polls.CPUs = polls.CPUs.Union(core.CPUs.Intersection(t.Isolated.Union(kubelet.Reserved)).Difference(dedicated.CPUs.Union(shared.CPUs)))
		}
	}
	for _, h := range []Holding{polls, dedicated, shared} {
		f.claim(h)
	}
	switch {
	case !pods.CPUs.IsEmpty():
		f.reserve(f.rest.Difference(pods.CPUs).Union(kubelet.Reserved), "what is outside "+pods.Source)
	case !kubelet.Reserved.IsEmpty():
		f.reserve(kubelet.Reserved, "kubelet's reservedSystemCPUs")
	default:
		f.reserveAmount(kubelet.SystemReserved+kubelet.KubeReserved, s.of(cpupool.RolePlatform))
	}
	f.add(cpupool.RoleDefault, f.rest, cmp.Or(pods.Source, "what nothing else has"), !pods.CPUs.IsEmpty())
	return f.Found
}

func (f *finder) add(role cpupool.Role, cpus cpuset.CPUSet, source string, isPlaced bool) {
	name := string(role)
	if role == cpupool.RoleOther {
		name = "isolated"
	}
	if !cpus.IsEmpty() {
		f.Pools, f.rest = append(f.Pools, FoundPool{cpupool.Pool{Name: name, Role: role, CPUs: cpus}, source, isPlaced}), f.rest.Difference(cpus)
	}
}

func (f *finder) claim(h Holding) {
	cpus := h.CPUs.Intersection(f.machine.Present)
	for _, earlier := range f.Pools {
		if both := cpus.Intersection(earlier.CPUs); !both.IsEmpty() {
			f.Conflicts = append(f.Conflicts, fmt.Sprintf("CPUs %s are both in %s and among %s", both, h.Source, earlier.Source))
			cpus = cpus.Difference(both)
		}
	}
	f.add(h.Role, cpus, h.Source, true)
}

const isolatedSource = "the kernel's isolated CPUs"

func (f *finder) reserve(cpus cpuset.CPUSet, source string) {
	f.add(cpupool.RoleOther, cpus.Intersection(f.rest).Intersection(f.machine.Isolated), isolatedSource, true)
	f.add(cpupool.RolePlatform, cpus.Intersection(f.rest), source, true)
}

// reserveAmount takes an amount that is too small to cover the other pools for one that is meant for the host alone.
func (f *finder) reserveAmount(amount cpupool.Millicores, tuned Holding) {
	size := int((amount + 999) / 1000)
	if isolated := f.rest.Intersection(f.machine.Isolated); len(f.Pools) > 0 || size >= isolated.Size() {
		f.add(cpupool.RoleOther, isolated, isolatedSource, true)
	}
	others := f.machine.Online.Size() - f.rest.Size()
	isExact := size >= others && amount%1000 == 0
	if size >= others {
		size -= others
	}
	if cpus := tuned.CPUs.Intersection(f.rest); !cpus.IsEmpty() && !cpus.Equals(f.rest) && (cpus.Size() == size || !isExact) {
		f.add(cpupool.RolePlatform, cpus, tuned.Source, true)
		return
	}
	var lowest []int
	for _, core := range f.machine.Cores {
		if len(lowest) < size {
			lowest = append(lowest, core.CPUs.Intersection(f.rest).List()...)
		}
	}
	if isExact || len(lowest) == f.rest.Size() {
		lowest = lowest[:max(0, min(size, f.rest.Size()-1))]
	}
	f.add(cpupool.RolePlatform, cpuset.New(lowest...), fmt.Sprintf("kubelet's reservation of %s, which names no CPU", amount), f.HasOtherTenant())
}

func (f Found) those(test func(FoundPool) bool) cpupool.Pools {
	var pools cpupool.Pools
	for _, pool := range f.Pools {
		if test(pool) {
			pools = append(pools, pool.Pool)
		}
	}
	return pools
}

func (f Found) all() cpupool.Pools { return f.those(func(FoundPool) bool { return true }) }

func (f Found) placed() cpupool.Pools { return f.those(func(p FoundPool) bool { return p.IsPlaced }) }

// Differences says how a layout differs from what the node runs with, as far as that has a place.
func (f Found) Differences(l *Layout) []string {
	var lines []string
	has, orNone := f.placed(), func(cpus cpuset.CPUSet) string { return cmp.Or(cpus.String(), "none") }
	compare := func(name string, now, then cpuset.CPUSet) {
		if !now.Equals(then) {
			lines = append(lines, fmt.Sprintf("%s from %.200s to %.200s", name, orNone(now), orNone(then)))
		}
	}
	for _, role := range roles[Guests] {
		compare(string(role), has.CPUs(role), l.Pools.CPUs(role))
	}
	// A pool that is only kept clear may have more CPUs than the threads use.
	compare(string(Switch), f.polled, l.CPUsOf(Switch).Difference(l.Pools.CPUs(cpupool.RoleDPDK).Difference(f.polled)))
	// Pods that are not confined have no CPUs of their own.
	if now := has.CPUs(cpupool.RoleDefault); !now.IsEmpty() {
		compare(string(cpupool.RoleDefault), now, l.CPUsOf(Pods))
	}
	if want := cpupool.Count(l.Pools.CPUs(cpupool.RoleDefault).Intersection(f.machine.Online)); want != f.Allocatable {
		lines = append(lines, fmt.Sprintf("allocatable CPU from %s to %s", f.Allocatable, want))
	}
	return lines
}
