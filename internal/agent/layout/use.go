package layout

import (
	"cmp"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Use is what a part needs of the pools of one role.
type Use struct {
	Role cpupool.Role
	Pins []cpupool.Pin
	// Floats are CPUs that something runs on which the agent cannot move.
	Floats cpuset.CPUSet
	// Asked is what was promised without naming CPUs, as pods' requests are.
	Asked cpupool.Millicores
	Need  cpupool.Need
	// Busy is the part's own measure of each CPU's use, where the kernel's would mislead, and otherwise nil.
	Busy map[int]float64
	// Unseen says why it may need more.
	Unseen error
}

// PinsOf returns CPUs as a pin of a tenant's, or for "" of the host's.
func PinsOf(t Tenant, cpus cpuset.CPUSet) cpupool.Pin {
	isElsewhere := func(role cpupool.Role) bool {
		return t != "" && !t.Owns(role) || t == "" && (Guests.Owns(role) || Switch.Owns(role))
	}
	return cpupool.Pin{CPUs: cpus, Roles: slices.DeleteFunc(cpupool.Roles(), isElsewhere)}
}

func pinsOf(uses []Use) []cpupool.Pin {
	var pins []cpupool.Pin
	for _, use := range uses {
		pins = append(pins, use.Pins...)
	}
	return pins
}

// Balance is how much of a pool is promised, and what it could give up now.
type Balance struct {
	cpupool.Pool
	Pinned cpuset.CPUSet
	Asked  cpupool.Millicores
	Spare  []cpupool.Core
	Busy   map[int]float64
	// Unseen says why none of that is known.
	Unseen error
}

// Promised returns the CPUs that are pinned, or what was asked for if that is more.
func (b Balance) Promised() cpupool.Millicores { return max(b.Asked, cpupool.Count(b.Pinned)) }

// SpareCPUs returns those of the spare cores.
func (b Balance) SpareCPUs() cpuset.CPUSet {
	var sets []cpuset.CPUSet
	for _, core := range b.Spare {
		sets = append(sets, core.CPUs)
	}
	return cpuset.New().Union(sets...)
}

// Balances returns that of each pool.
func (l *Layout) Balances(t *cpupool.Topology, uses []Use) []Balance {
	pinned := cpupool.Pinned(pinsOf(uses))
	var all []Balance
	for _, pool := range l.Online.Pools {
		b, taken := Balance{Pool: pool, Pinned: pinned.Intersection(pool.CPUs)}, pinned
		var need cpupool.Need
		// Pods and the host need some CPU, and a nova-compute without any uses all.
		if pool.Role == cpupool.RoleDefault || pool.Role == cpupool.RolePlatform || Guests.Owns(pool.Role) && l.CPUsOf(Guests).Equals(l.Pools.CPUs(pool.Role)) {
			need.CPUs = 1
		}
		for _, use := range uses {
			if use.Role == pool.Role {
				b.Asked, b.Unseen, taken = b.Asked+use.Asked, cmp.Or(b.Unseen, use.Unseen), taken.Union(use.Floats)
				if use.Busy != nil {
					b.Busy = use.Busy
				}
				need = cpupool.Need{CPUs: max(need.CPUs, use.Need.CPUs), Near: slices.Concat(need.Near, use.Need.Near)}
			}
		}
		need.CPUs -= l.Online.Pools.CPUs(pool.Role).Size() - pool.CPUs.Size()
		if b.Unseen == nil {
			b.Spare = cpupool.Spare(t, pool, taken, need)
		}
		all = append(all, b)
	}
	return all
}
