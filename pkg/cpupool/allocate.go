package cpupool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Request asks for a pool. Set one of CPUs, Isolated, Cores, Percent and Rest.
type Request struct {
	Name string
	Role Role
	// CPUs lists the pool's CPUs outright.
	CPUs cpuset.CPUSet
	// Isolated takes the cores that have a kernel-isolated CPU.
	Isolated bool
	// Cores takes that many whole cores of each NUMA node.
	Cores int
	// Percent takes that share of each NUMA node's cores, rounded down but at
	// least one.
	Percent int
	// PerMachine counts Cores or Percent over the whole machine instead.
	PerMachine bool
	// Rest takes what no other pool has.
	Rest bool
}

// Allocate turns requests into pools. The result depends only on its
// arguments, and not on the order of the requests.
//
// Listed CPUs go first, then isolated ones, then counted cores in the order
// dpdk, platform, vm, vm-shared, default, exclusive, shared, other. Platform
// takes the low cores and all others the high ones. What is left goes to the
// pool that asks for the rest, or else to the default pool, unless every
// pool lists its CPUs.
func Allocate(t *Topology, requests []Request) (Pools, finding.List) {
	if len(requests) > maxPools {
		return nil, finding.List{requestFault(errTooManyPools.Error())}
	}
	requests = slices.Clone(requests)
	slices.SortFunc(requests, func(a, b Request) int {
		return cmp.Or(a.stage()-b.stage(),
			slices.Index(allocationOrder, a.Role)-slices.Index(allocationOrder, b.Role), cmp.Compare(a.Name, b.Name))
	})
	var pools Pools
	var faults finding.List
	free, seen := t.Online, names{}
	for i, r := range requests {
		name, err := seen.add(r.Name)
		cpus := r.CPUs
		switch {
		case err != nil:
		case r.Isolated:
			cpus = t.wholeCores(t.Isolated).Intersection(free)
			if cpus.IsEmpty() {
				err = fmt.Errorf("pool %q asks for the isolated CPUs, but the kernel isolates none that is free", name)
			}
		case r.isCounted():
			cpus, err = r.takeCores(t, free)
		case r.Rest && i > 0 && requests[i-1].Rest:
			err = fmt.Errorf("pools %q and %q both ask for the rest", requests[i-1].Name, name)
		case r.Rest:
			cpus = free
		}
		if err != nil {
			faults = append(faults, requestFault(err.Error()))
			continue
		}
		pools, free = append(pools, Pool{Name: name, Role: r.Role, CPUs: cpus}), free.Difference(cpus)
	}
	if free.IsEmpty() || !slices.ContainsFunc(requests, func(r Request) bool { return r.stage() > 0 }) {
		return pools, faults
	}
	if i := slices.IndexFunc(pools, func(p Pool) bool { return p.Role == RoleDefault }); i >= 0 {
		pools[i].CPUs = pools[i].CPUs.Union(free)
	} else if !seen["default"] {
		pools = append(pools, Pool{Name: "default", Role: RoleDefault, CPUs: free})
	}
	return pools, faults
}

func requestFault(message string) finding.Finding {
	return finding.Error("pool-request", message, "Change the pools in the agent's config, or give this kind of machine its own profile.")
}

func (r Request) stage() int {
	switch {
	case r.Isolated:
		return 1
	case r.isCounted():
		return 2
	case r.Rest:
		return 3
	}
	return 0
}

func (r Request) takeCores(t *Topology, free cpuset.CPUSet) (cpuset.CPUSet, error) {
	groups := map[int][]Core{}
	for _, core := range t.Cores {
		node := core.Node
		if r.PerMachine {
			node = NoNode
		}
		groups[node] = append(groups[node], core)
	}
	var taken []cpuset.CPUSet
	for _, node := range slices.Sorted(maps.Keys(groups)) {
		cores, want := groups[node], r.Cores
		if r.Percent > 0 {
			want = max(1, len(cores)*r.Percent/100)
		}
		cores = slices.DeleteFunc(cores, func(c Core) bool { return !c.CPUs.IsSubsetOf(free) })
		if len(cores) < want {
			where := fmt.Sprintf("NUMA node %d", node)
			if node == NoNode {
				where = "the machine"
			}
			return cpuset.New(), fmt.Errorf("pool %q asks for %d cores of %s, which has %d left", r.Name, want, where, len(cores))
		}
		if r.Role != RolePlatform {
			slices.Reverse(cores)
		}
		for _, core := range cores[:want] {
			taken = append(taken, core.CPUs)
		}
	}
	return cpuset.New().Union(taken...), nil
}
