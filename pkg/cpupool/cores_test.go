package cpupool_test

import (
	"slices"
	"testing"

	"k8s.io/utils/cpuset"
	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/property"
)

func list(t *testing.T, text string) cpuset.CPUSet {
	cpus, err := cpupool.ParseList(text)
	if err != nil {
		t.Fatal(err)
	}
	return cpus
}

func TestReallocate(t *testing.T) {
	// Node 0 has CPUs 0-5 and node 1 has 6-11.
	topology := read(t, fakenode.Machine{Sockets: 2, NodesPerSocket: 1, CoresPerNode: 6, Threads: 1, Isolated: "1-2"}.Sysfs())
	type r = cpupool.Request
	vm := func(cpus string) cpupool.Pools {
		return cpupool.Pools{{Name: "vm", Role: cpupool.RoleVM, CPUs: list(t, cpus)}}
	}
	pins := func(role cpupool.Role, cpus string) []cpupool.Pin {
		return []cpupool.Pin{{CPUs: list(t, cpus), Roles: []cpupool.Role{role}}}
	}
	for name, c := range map[string]struct {
		requests []r
		use      cpupool.Use
		want     string
	}{
		"a pool stays where it is":      {named(r{Name: "vm", Cores: 1}), cpupool.Use{Held: vm("3,7")}, "3,7"},
		"also under another name":       {[]r{{Name: "guests", Role: cpupool.RoleVM, Cores: 1}}, cpupool.Use{Held: vm("3,7")}, "3,7"},
		"it gives up free cores":        {named(r{Name: "vm", Cores: 1}), cpupool.Use{Held: vm("3-4,7-8"), Pins: pins(cpupool.RoleVM, "3,8")}, "3,8"},
		"and isolated ones last":        {named(r{Name: "vm", Cores: 1}), cpupool.Use{Held: vm("2-3,7")}, "2,7"},
		"a choice stands":               {named(r{Name: "vm", Cores: 1}), cpupool.Use{Held: vm("3-4,7-8"), Chosen: vm("3,7")}, "3,7"},
		"unless a guest is against it":  {named(r{Name: "vm", Cores: 1}), cpupool.Use{Held: vm("3-4,7-8"), Chosen: vm("3,7"), Pins: pins(cpupool.RoleVM, "4")}, "4,7"},
		"it takes no core of a pod's":   {named(r{Name: "vm", Cores: 2}), cpupool.Use{Held: vm("3,7"), Pins: pins(cpupool.RoleDefault, "5,10-11")}, "3-4,7,9"},
		"it takes its guests' first":    {named(r{Name: "vm", Cores: 1}), cpupool.Use{Pins: pins(cpupool.RoleVM, "3")}, "3,11"},
		"it shrinks evenly":             {named(r{Name: "vm", Cores: 2, PerMachine: true}), cpupool.Use{Held: vm("3-4,7-8")}, "4,8"},
		"and grows evenly":              {named(r{Name: "vm", Cores: 4, PerMachine: true}), cpupool.Use{Held: vm("3,7")}, "3,5,7,11"},
		"or stays on its one NUMA node": {named(r{Name: "vm", Cores: 3, PerMachine: true}), cpupool.Use{Held: vm("3")}, "3-5"},
		"it keeps its isolated cores":   {named(r{Name: "vm", Cores: 1}, r{Name: "dpdk", Isolated: true}), cpupool.Use{Held: vm("2,7")}, "2,7"},
	} {
		if pools, found := cpupool.Reallocate(topology, c.requests, c.use); pools.CPUs(cpupool.RoleVM).String() != c.want || len(found) > 0 {
			t.Errorf("%s: got %s, %v, want vm on %s", name, describe(pools), found, c.want)
		}
	}
}

func TestSpare(t *testing.T) {
	topology := read(t, fakenode.Machine{Sockets: 2, NodesPerSocket: 1, CoresPerNode: 4, Threads: 2}.Sysfs())
	pool := cpupool.Pool{Role: cpupool.RoleVM, CPUs: list(t, "0-3,5,8-10,13")}
	for name, c := range map[string]struct {
		taken string
		need  cpupool.Need
		want  string
	}{
		"only whole cores":         {want: "0-2,5,8-10,13"},
		"a pin holds its sibling":  {taken: "9", want: "0,2,5,8,10,13"},
		"some CPUs are needed":     {need: cpupool.Need{CPUs: 4}, want: "0-1,8-9"},
		"one on a NUMA node stays": {need: cpupool.Need{Near: []cpuset.CPUSet{topology.Nodes[1]}}, want: "0-2,8-10"},
	} {
		var got cpuset.CPUSet
		for _, core := range cpupool.Spare(topology, pool, list(t, c.taken), c.need) {
			got = got.Union(core.CPUs)
		}
		if got.String() != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

// scatter deals each NUMA node's cores out at random, and pins some of them for their pools.
func scatter(t *rapid.T, topology *cpupool.Topology, counts []cpupool.Request) cpupool.Use {
	use := cpupool.Use{Held: cpupool.Pools{}}
	for _, r := range counts {
		use.Held = append(use.Held, cpupool.Pool{Name: r.Name, Role: r.Role})
	}
	use.Held = append(use.Held, cpupool.Pool{Name: "default", Role: cpupool.RoleDefault})
	dealt := map[[2]int]int{}
	for _, core := range rapid.Permutation(topology.Cores).Draw(t, "cores") {
		i := 0
		for i < len(counts) && dealt[[2]int{i, core.Node}] == counts[i].Cores {
			i++
		}
		dealt[[2]int{i, core.Node}]++
		use.Held[i].CPUs = use.Held[i].CPUs.Union(core.CPUs)
		if rapid.IntRange(0, 2).Draw(t, "pin") == 0 {
			use.Pins = append(use.Pins, cpupool.Pin{CPUs: cpuset.New(core.CPUs.List()[0]), Roles: []cpupool.Role{use.Held[i].Role}})
		}
	}
	return use
}

func TestAChangeOfCountsMovesOnlyWhatItMust(t *testing.T) {
	property.Check(t, func(r *rapid.T) {
		m := fakenode.Machine{Sockets: rapid.IntRange(1, 3).Draw(r, "sockets"), NodesPerSocket: 1, CoresPerNode: 13, Threads: rapid.IntRange(1, 2).Draw(r, "threads")}
		topology := read(t, m.Sysfs())
		var before, after []cpupool.Request
		for _, name := range []string{"platform", "dpdk", "vm", "vm-shared"} {
			before = append(before, named(cpupool.Request{Name: name, Cores: rapid.IntRange(1, 3).Draw(r, "before")})...)
			after = append(after, named(cpupool.Request{Name: name, Cores: rapid.IntRange(1, 3).Draw(r, "after")})...)
		}
		use := scatter(r, topology, before)
		pools, found := cpupool.Reallocate(topology, after, use)
		if len(found) > 0 {
			r.Fatal(found)
		}
		for _, cpus := range topology.Nodes {
			checkMoves(r, within(topology, cpus), use, pools)
		}
		if again, _ := cpupool.Reallocate(topology, after, cpupool.Use{Held: pools}); describe(again) != describe(pools) {
			r.Fatalf("%s does not stay: %s", describe(pools), describe(again))
		}
		if again, _ := cpupool.Reallocate(topology, after, cpupool.Use{Held: use.Held, Chosen: pools}); describe(again) != describe(pools) {
			r.Fatalf("%s flips once the pins are gone: %s", describe(pools), describe(again))
		}
	})
}

func within(topology *cpupool.Topology, cpus cpuset.CPUSet) []cpupool.Core {
	return slices.DeleteFunc(slices.Clone(topology.Cores), func(c cpupool.Core) bool { return !c.CPUs.IsSubsetOf(cpus) })
}

// checkMoves wants no pool of one NUMA node to both lose and gain, and none to lose a pinned core while it keeps a free one.
func checkMoves(t *rapid.T, cores []cpupool.Core, use cpupool.Use, pools cpupool.Pools) {
	pinned := cpupool.Pinned(use.Pins)
	for _, held := range use.Held {
		var loses, gains, losesPinned, keepsFree bool
		for _, core := range cores {
			had, has, isFree := core.CPUs.IsSubsetOf(held.CPUs), core.CPUs.IsSubsetOf(pools.CPUs(held.Role)), core.CPUs.Intersection(pinned).IsEmpty()
			loses, gains = loses || had && !has, gains || has && !had
			losesPinned, keepsFree = losesPinned || had && !has && !isFree, keepsFree || had && has && isFree
		}
		if loses && gains || losesPinned && keepsFree {
			t.Fatalf("%s goes wrong from %s to %s, with pins on %s", held.Name, describe(use.Held), describe(pools), pinned)
		}
	}
}
