package cpupool

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"
)

// Use is what runs on a machine. A pool goes by its name, or else by its role.
type Use struct {
	// Held are the CPUs that each pool has now.
	Held Pools
	// Chosen is an earlier result that the machine is on its way to. It stands unless a pin is against it.
	Chosen Pools
	Pins   []Pin
}

// Pin is CPUs that something is tied to, with the roles of the pools in which it may have them.
type Pin struct {
	CPUs  cpuset.CPUSet
	Roles []Role
}

// Pinned returns the CPUs of all pins.
func Pinned(pins []Pin) cpuset.CPUSet { return pinned(pins, func(Pin) bool { return true }) }

// pinned returns the CPUs of the pins that pass a test.
func pinned(pins []Pin, test func(Pin) bool) cpuset.CPUSet {
	var sets []cpuset.CPUSet
	for _, pin := range pins {
		if test(pin) {
			sets = append(sets, pin.CPUs)
		}
	}
	return cpuset.New().Union(sets...)
}

func (p Pin) suits(role Role) bool { return slices.Contains(p.Roles, role) }

func (c Core) touches(cpus cpuset.CPUSet) bool {
	return slices.ContainsFunc(c.CPUs.UnsortedList(), cpus.Contains)
}

// shareOf returns a request's CPUs among some pools: those of its name, or else of its role that no request names.
func (a *allocation) shareOf(r Request, pools Pools) cpuset.CPUSet {
	if i := slices.IndexFunc(pools, func(p Pool) bool { return strings.EqualFold(p.Name, r.Name) }); i >= 0 {
		return pools[i].CPUs
	}
	return slices.DeleteFunc(slices.Clone(pools), func(p Pool) bool { return a.asksFor(p.Name) }).CPUs(r.Role)
}

// group is the cores over which a count holds.
type group struct {
	node  int
	cores []Core
	want  int
}

func (a *allocation) groupsFor(r Request) []group {
	byNode := map[int][]Core{}
	for _, core := range a.Cores {
		node := core.Node
		if r.PerMachine {
			node = NoNode
		}
		byNode[node] = append(byNode[node], core)
	}
	var groups []group
	for _, node := range slices.Sorted(maps.Keys(byNode)) {
		g := group{node, byNode[node], r.Cores}
		if r.Percent > 0 {
			g.want = max(1, len(g.cores)*r.Percent/100)
		}
		groups = append(groups, g)
	}
	return groups
}

func (g group) String() string {
	if g.node == NoNode {
		return "the machine"
	}
	return fmt.Sprintf("NUMA node %d", g.node)
}

func within(cores []Core, cpus cpuset.CPUSet) []Core {
	return slices.DeleteFunc(slices.Clone(cores), func(c Core) bool { return !c.CPUs.IsSubsetOf(cpus) })
}

func cpusOf(cores []Core) cpuset.CPUSet {
	var sets []cpuset.CPUSet
	for _, core := range cores {
		sets = append(sets, core.CPUs)
	}
	return cpuset.New().Union(sets...)
}

// keepCores gives a pool the cores that it holds, less those that are over its count.
func (a *allocation) keepCores(g *grant) {
	held, chosen := a.shareOf(g.Request, a.use.Held), a.shareOf(g.Request, a.use.Chosen)
	if held.IsEmpty() {
		return
	}
	ownPins, allPins := pinned(a.use.Pins, func(p Pin) bool { return p.suits(g.Role) }), Pinned(a.use.Pins)
	for _, group := range a.groupsFor(g.Request) {
		cores := slices.DeleteFunc(within(group.cores, a.free), func(c Core) bool { return !c.touches(held) })
		leaving := leavingOrder(cores, g.Role, func(c Core) []bool {
			// Pods, which usually get the core, are better off on one that the kernel does not isolate.
			return []bool{c.touches(ownPins), c.touches(allPins), c.touches(chosen), c.CPUs.IsSubsetOf(held), c.touches(a.Isolated)}
		})
		a.give(g, cpusOf(leaving[max(0, len(cores)-group.want):]))
	}
}

// addCores brings a pool up to its count.
func (a *allocation) addCores(g *grant) {
	heirs := a.shareOf(a.heir, a.use.Held)
	// A core that another pool has given up moves anyway, and a pin on it is in the way wherever it goes.
	released := a.use.Held.CPUs(allocationOrder...).Difference(heirs)
	foreignPins := pinned(a.use.Pins, func(p Pin) bool { return !p.suits(g.Role) }).Difference(released)
	ownPins := pinned(a.use.Pins, func(p Pin) bool { return p.suits(g.Role) && !p.suits(a.heir.Role) })
	chosen := a.shareOf(g.Request, a.use.Chosen)
	var added []Core
	for _, group := range a.groupsFor(g.Request) {
		has, cores := within(group.cores, g.given), within(group.cores, a.free)
		if left := len(has) + len(cores); left < group.want {
			g.fault = fmt.Errorf("pool %q asks for %d cores of %s, which has %d left", g.Name, group.want, group, left)
			a.free = a.free.Union(g.given)
			return
		}
		if len(has) == group.want {
			continue
		}
		coming := comingOrder(cores, has, g.Role, func(c Core) []bool {
			return []bool{c.touches(foreignPins), !c.touches(ownPins), !c.touches(chosen), !c.touches(released), c.touches(heirs)}
		})
		added = append(added, coming[:group.want-len(has)]...)
	}
	a.give(g, cpusOf(added))
}

// objections returns, from the weightiest on, what speaks against moving a core.
type objections func(Core) []bool

// leavingOrder returns a pool's cores in the order in which it gives them up. Of equal ones,
// it takes from the NUMA node where it has the most, and then the one that it would take last.
func leavingOrder(cores []Core, role Role, against objections) []Core {
	sizes := countByNode(cores)
	return inOrder(cores, role == RolePlatform, against, func(node int) int { return -sizes[node] }, func(node int) { sizes[node]-- })
}

// comingOrder returns free cores in the order in which a pool takes them. Of equal ones, it
// stays on the NUMA nodes that it is on, and takes from the one where it has the fewest.
func comingOrder(cores, has []Core, role Role, against objections) []Core {
	sizes := countByNode(has)
	return inOrder(cores, role != RolePlatform, against, func(node int) int { return cmp.Or(sizes[node], maxCPUs) }, func(node int) {
		if sizes[node] > 0 {
			sizes[node]++
		}
	})
}

func countByNode(cores []Core) map[int]int {
	counts := map[int]int{}
	for _, core := range cores {
		counts[core.Node]++
	}
	return counts
}

// inOrder sorts cores by their objections, then by their NUMA node's rank at that point, and then by their place.
func inOrder(cores []Core, highFirst bool, against objections, rankOf func(node int) int, moved func(node int)) []Core {
	type candidate struct {
		Core
		weight, place int
	}
	byNode := map[int][]candidate{}
	for i, core := range cores {
		c := candidate{Core: core, place: i}
		if highFirst {
			c.place = -i
		}
		for _, objects := range against(core) {
			c.weight *= 2
			if objects {
				c.weight++
			}
		}
		byNode[core.Node] = append(byNode[core.Node], c)
	}
	compare := func(a, b candidate) int {
		return cmp.Or(a.weight-b.weight, rankOf(a.Node)-rankOf(b.Node), a.place-b.place)
	}
	queues := slices.Collect(maps.Values(byNode))
	for _, queue := range queues {
		slices.SortFunc(queue, compare)
	}
	var sorted []Core
	for len(queues) > 0 {
		slices.SortFunc(queues, func(a, b []candidate) int { return compare(a[0], b[0]) })
		next := queues[0][0].Core
		sorted, queues[0] = append(sorted, next), queues[0][1:]
		queues = slices.DeleteFunc(queues, func(queue []candidate) bool { return len(queue) == 0 })
		moved(next.Node)
	}
	return sorted
}

// Need is what a pool has to keep.
type Need struct {
	CPUs int
	// Near are sets of which it must keep a CPU each, if it has one.
	Near []cpuset.CPUSet
}

// Spare returns the most whole cores that a pool can give up without any of the taken CPUs.
func Spare(t *Topology, pool Pool, taken cpuset.CPUSet, need Need) []Core {
	order := leavingOrder(within(t.Cores, pool.CPUs), pool.Role, func(c Core) []bool { return []bool{c.touches(taken), c.touches(t.Isolated)} })
	var spare []Core
	left, near := pool.CPUs.Size(), make([]int, len(need.Near))
	for i, cpus := range need.Near {
		near[i] = cpus.Intersection(pool.CPUs).Size()
	}
	for _, core := range order {
		after, isBare := slices.Clone(near), false
		for i, cpus := range need.Near {
			after[i] -= core.CPUs.Intersection(cpus).Size()
			isBare = isBare || after[i] == 0 && near[i] > 0
		}
		if !core.touches(taken) && left-core.CPUs.Size() >= need.CPUs && !isBare {
			spare, left, near = append(spare, core), left-core.CPUs.Size(), after
		}
	}
	return spare
}
