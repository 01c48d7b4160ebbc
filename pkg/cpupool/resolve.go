package cpupool

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
)

// Millicores is an amount of CPU, in thousandths.
type Millicores int64

// Count returns the amount of CPU that a set holds.
func Count(cpus cpuset.CPUSet) Millicores { return Millicores(cpus.Size()) * 1000 }

// ParseMillicores reads a Kubernetes quantity such as "2" or "500m". Like
// kubelet, it rounds a finer one up.
func ParseMillicores(text string) (Millicores, error) {
	q, err := quantity.Parse(text)
	if err != nil || !strings.ContainsAny(text, "0123456789") || q.Sign() < 0 || q.CmpInt64(1_000_000) > 0 {
		return 0, fmt.Errorf("%.40q is not an amount of CPU such as 2 or 500m", text)
	}
	return Millicores(q.MilliValue()), nil
}

// String returns the shortest Kubernetes quantity: "2", "1500m".
func (m Millicores) String() string {
	if m%1000 == 0 {
		return fmt.Sprint(int64(m / 1000))
	}
	return fmt.Sprintf("%dm", int64(m))
}

// Reservation holds the terms of the formula.
type Reservation struct {
	Total, KubeReserved, DefaultPool, SystemReserved Millicores
}

// Options are the inputs of Resolve that the pools do not give.
type Options struct {
	KubeReserved Millicores
	// AllowNoDefault accepts a node that has no allocatable CPU.
	AllowNoDefault bool
}

// Layout is the pools as they stand on a machine.
type Layout struct {
	// Pools holds the online CPUs of each pool, in the order of their names.
	Pools       Pools
	Reservation Reservation
}

// Resolve checks pools against a machine and applies the formula. It reports
// every fault at once, and fills the layout in even then, to be shown.
func Resolve(t *Topology, pools Pools, o Options) (Layout, finding.List) {
	pools = pools.byName()
	found := overlaps(pools)
	unassigned := t.Online
	for i, pool := range pools {
		found = append(found, unusable(t, pool)...)
		pools[i].CPUs = pool.CPUs.Intersection(t.Online)
		unassigned = unassigned.Difference(pool.CPUs)
	}
	if !unassigned.IsEmpty() {
		found = append(found, finding.Warning("unassigned-cpus",
			fmt.Sprintf("CPUs %s are in no pool, so they are reserved", unassigned),
			"Add them to a pool. If they are meant for the host, add them to platform."))
	}
	found = append(found, splitCores(t, pools)...)
	found = append(found, checkDefault(t, pools, o)...)

	r := Reservation{Total: Count(t.Online), KubeReserved: o.KubeReserved, DefaultPool: Count(pools.CPUs(RoleDefault))}
	r.SystemReserved = r.Total - r.KubeReserved - r.DefaultPool
	if r.SystemReserved < 0 {
		found = append(found, negativeReservation(fmt.Sprintf("total %s − kube-reserved %s − default pool %s = %s",
			r.Total, r.KubeReserved, r.DefaultPool, r.SystemReserved)))
	}
	return Layout{Pools: pools, Reservation: r}, found
}

func (p Pools) byName() Pools {
	sorted := slices.Clone(p)
	slices.SortFunc(sorted, func(a, b Pool) int { return cmp.Compare(a.Name, b.Name) })
	return sorted
}

func negativeReservation(why string) finding.Finding {
	return finding.Error("negative-reservation", "system-reserved would be below zero: "+why, "Lower the setting kubeReserved, or move CPUs out of the default pool.")
}

// overlaps reports a CPU against the first pool that has it, which keeps the
// work and the report in proportion to the input.
func overlaps(pools Pools) finding.List {
	var found finding.List
	owner := map[int]int{}
	for i, pool := range pools {
		shared := make([][]int, i)
		for _, cpu := range pool.CPUs.UnsortedList() {
			if first, taken := owner[cpu]; taken {
				shared[first] = append(shared[first], cpu)
			} else {
				owner[cpu] = i
			}
		}
		for first, cpus := range shared {
			if len(cpus) > 0 {
				found = append(found, finding.Error("pool-overlap",
					fmt.Sprintf("pools %q and %q both have CPUs %s", pools[first].Name, pool.Name, cpuset.New(cpus...)),
					"Give each CPU to one pool."))
			}
		}
	}
	return found
}

func unusable(t *Topology, pool Pool) finding.List {
	var found finding.List
	notOnline := pool.CPUs.Difference(t.Online)
	if lacking := notOnline.Difference(t.Present); !lacking.IsEmpty() {
		found = append(found, finding.Error("unknown-cpu",
			fmt.Sprintf("pool %q names CPUs %s, which this machine lacks: it has %s", pool.Name, lacking, t.Present),
			"Correct the pool; it may have been written for another machine."))
	}
	if offline := notOnline.Intersection(t.Present); !offline.IsEmpty() {
		found = append(found, finding.Warning("offline-cpu",
			fmt.Sprintf("CPUs %s of pool %q are offline and are left out", offline, pool.Name),
			"Bring them online, or take them out of the pool if they are to stay offline."))
	}
	return found
}

// splitCores reports each split core against the smallest pool that has a
// part of it, since that is the one that is usually a thread short.
func splitCores(t *Topology, pools Pools) finding.List {
	owner := map[int]int{}
	for i, pool := range pools {
		for _, cpu := range pool.CPUs.UnsortedList() {
			owner[cpu] = i
		}
	}
	split := make([][]cpuset.CPUSet, len(pools))
	for _, core := range t.Cores {
		smallest := -1
		for _, cpu := range core.CPUs.List() {
			if i, pooled := owner[cpu]; pooled && !core.CPUs.IsSubsetOf(pools[i].CPUs) &&
				(smallest < 0 || pools[i].CPUs.Size() < pools[smallest].CPUs.Size()) {
				smallest = i
			}
		}
		if smallest >= 0 {
			split[smallest] = append(split[smallest], core.CPUs)
		}
	}
	var found finding.List
	for i, cores := range split {
		if len(cores) > 0 {
			whole := pools[i].CPUs.Union(cores...)
			found = append(found, finding.Warning("split-core",
				fmt.Sprintf("pool %q shares cores with CPUs %s, which are outside it", pools[i].Name, whole.Difference(pools[i].CPUs)),
				fmt.Sprintf("Give it whole cores: %s.", whole)))
		}
	}
	return found
}

func checkDefault(t *Topology, pools Pools, o Options) finding.List {
	var found finding.List
	var all, defaults []string
	for _, pool := range pools {
		all = append(all, pool.Name)
		if pool.Role == RoleDefault {
			defaults = append(defaults, pool.Name)
		}
	}
	cpus := pools.CPUs(RoleDefault)
	if len(defaults) > 1 {
		found = append(found, finding.Error("several-default-pools",
			fmt.Sprintf("pools %q all have the role default", defaults), "Choose one with the setting defaultPool."))
	}
	if cpus.IsEmpty() && !o.AllowNoDefault {
		found = append(found, finding.Error("no-default-pool",
			fmt.Sprintf("none of the pools %q is a default pool with an online CPU, so the node would have no allocatable CPU", all),
			"Name one with the setting defaultPool, or set allowNoDefaultPool: true if that is meant."))
	}
	if isolated := cpus.Intersection(t.Isolated); !isolated.IsEmpty() {
		found = append(found, finding.Warning("isolated-in-default",
			fmt.Sprintf("the default pool has the isolated CPUs %s, where the kernel balances no load", isolated),
			"Move them to another pool, or take them out of isolcpus."))
	}
	return found
}
