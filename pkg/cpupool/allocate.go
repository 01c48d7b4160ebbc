package cpupool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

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

// Allocate turns requests into pools on a machine that has none yet. The result
// depends only on its arguments, and not on the order of the requests.
//
// Listed CPUs go first, then isolated ones, then counted cores in the order
// pmd, dpdk, platform, vm, vm-shared, default, exclusive, shared, other. Platform
// takes the low cores and all others the high ones. What is left goes to the
// pool that asks for the rest, or else to the default pool, unless every
// pool lists its CPUs.
func Allocate(t *Topology, requests []Request) (Pools, finding.List) {
	return Reallocate(t, requests, Use{})
}

// Reallocate is Allocate for a machine that is in use. Each counted pool keeps the cores that it
// holds, as far as its count allows. It gives up and takes cores without a pin, while there are any.
// Only the guests' pools keep cores from a pool that asks for the isolated ones.
func Reallocate(t *Topology, requests []Request, use Use) (Pools, finding.List) {
	if len(requests) > maxPools {
		return nil, finding.List{requestFault(errTooManyPools.Error())}
	}
	a := newAllocation(t, requests, use)
	isGuests := func(r Request) bool { return r.Role == RoleVM || r.Role == RoleVMShared }
	a.serve(func(r Request) bool { return r.stage() == 0 }, func(g *grant) { a.give(g, g.CPUs) })
	a.serve(func(r Request) bool { return r.isCounted() && isGuests(r) }, a.keepCores)
	a.serve(func(r Request) bool { return r.Isolated }, a.takeIsolated)
	a.serve(func(r Request) bool { return r.isCounted() && !isGuests(r) }, a.keepCores)
	a.serve(Request.isCounted, a.addCores)
	a.serve(func(r Request) bool { return r.Rest }, func(g *grant) { a.give(g, a.free) })
	return a.result()
}

// grant is a request, with what it has been given so far or why it gets nothing.
type grant struct {
	Request
	given cpuset.CPUSet
	fault error
}

// allocation is one under way.
type allocation struct {
	*Topology
	use    Use
	grants []*grant
	free   cpuset.CPUSet
	// heir is the pool that gets what is left.
	heir Request
}

func newAllocation(t *Topology, requests []Request, use Use) *allocation {
	requests = slices.Clone(requests)
	slices.SortFunc(requests, func(a, b Request) int {
		return cmp.Or(a.stage()-b.stage(),
			slices.Index(allocationOrder, a.Role)-slices.Index(allocationOrder, b.Role), cmp.Compare(a.Name, b.Name))
	})
	a, seen := &allocation{Topology: t, use: use, free: t.Online, heir: Request{Name: "default", Role: RoleDefault}}, names{}
	for i, r := range requests {
		g := &grant{Request: r}
		g.Name, g.fault = seen.add(r.Name)
		if g.fault == nil && r.Rest && i > 0 && requests[i-1].Rest {
			g.fault = fmt.Errorf("pools %q and %q both ask for the rest", requests[i-1].Name, g.Name)
		}
		if r.Rest || r.Role == RoleDefault {
			a.heir = g.Request
		}
		a.grants = append(a.grants, g)
	}
	return a
}

func (a *allocation) serve(which func(Request) bool, do func(*grant)) {
	for _, g := range a.grants {
		if g.fault == nil && which(g.Request) {
			do(g)
		}
	}
}

func (a *allocation) give(g *grant, cpus cpuset.CPUSet) {
	g.given, a.free = g.given.Union(cpus), a.free.Difference(cpus)
}

func (a *allocation) takeIsolated(g *grant) {
	a.give(g, a.wholeCores(a.Isolated).Intersection(a.free))
	if g.given.IsEmpty() {
		g.fault = fmt.Errorf("pool %q asks for the isolated CPUs, but the kernel isolates none that is free", g.Name)
	}
}

func (a *allocation) result() (Pools, finding.List) {
	var pools Pools
	var faults finding.List
	for _, g := range a.grants {
		if g.fault != nil {
			faults = append(faults, requestFault(g.fault.Error()))
		} else {
			pools = append(pools, Pool{Name: g.Name, Role: g.Role, CPUs: g.given})
		}
	}
	if a.free.IsEmpty() || !slices.ContainsFunc(a.grants, func(g *grant) bool { return g.stage() > 0 }) {
		return pools, faults
	}
	if i := slices.IndexFunc(pools, func(p Pool) bool { return p.Role == RoleDefault }); i >= 0 {
		pools[i].CPUs = pools[i].CPUs.Union(a.free)
	} else if !a.asksFor("default") {
		pools = append(pools, Pool{Name: "default", Role: RoleDefault, CPUs: a.free})
	}
	return pools, faults
}

func (a *allocation) asksFor(name string) bool {
	return slices.ContainsFunc(a.grants, func(g *grant) bool { return strings.EqualFold(g.Name, name) })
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
