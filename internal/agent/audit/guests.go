package audit

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// guest is a guest with the CPUs that it runs on, or would come back on.
type guest struct {
	census.Guest
	reach reach
}

func newGuest(found census.Guest) guest {
	g := guest{found, reach{}}
	// At its next start, Nova keeps a guest's pins, and gives its other threads the shared set of that time.
	keepsOnlyPins := g.IsNovas && g.isShutOff()
	for _, l := range slices.Concat(g.VCPUs, g.Helpers) {
		if isPin := l.CPUs.Size() == 1 && !g.IsUnpinned; isPin || !keepsOnlyPins {
			g.reach[l.List] = l
		}
	}
	return g
}

// pins returns the CPUs to which one of its virtual CPUs is tied.
func (g guest) pins() []int {
	var pins []int
	for _, l := range g.VCPUs {
		if l.CPUs.Size() == 1 && !g.IsUnpinned {
			pins = append(pins, l.CPUs.List()...)
		}
	}
	return pins
}

func (s *sighting) pinnedCPUs() cpuset.CPUSet {
	var pins []int
	for _, g := range s.guests {
		pins = append(pins, g.pins()...)
	}
	return cpuset.New(pins...)
}

func (g guest) isShutOff() bool { return g.PID == 0 && !g.IsSuspended }

// checkStrayGuests finds guests on CPUs that are not Nova's. Pool is "" for those in none.
func (a *auditor) checkStrayGuests(pool string, cpus area) {
	where := "which are in no pool"
	if pool != "" {
		where = fmt.Sprintf("which are in pool %q", pool)
	}
	for _, g := range a.guests {
		stray := cpus.reachedBy(g.reach)
		if stray == "" {
			continue
		}
		verb, remedy := "can run on", "Give Nova its CPU sets with nova or novaConfig. Then migrate the guest, or hard-reboot it if it is not pinned."
		if g.isShutOff() {
			verb, remedy = "is pinned to", "Migrate, shelve or delete the guest. It keeps its CPUs while it is shut off, and would start on them."
		}
		a.breach(Breach{GuestOutsidePool, pool, stray, g.ID(),
			fmt.Sprintf("guest %s %s CPUs %s, %s", g.Describe(), verb, stray, where), remedy})
	}
}

// checkFloatingGuests finds Nova's unpinned guests on a pool whose CPUs it gives to pinned ones.
func (a *auditor) checkFloatingGuests(pool string, cpus area) {
	for _, g := range a.guests {
		if !g.IsNovas {
			continue
		}
		if over := cpus.floatedOverBy(g.reach); over != "" {
			a.breach(Breach{GuestFloatsOverPins, pool, over, g.ID(),
				fmt.Sprintf("guest %s is not pinned, and can run on the dedicated CPUs %s of pool %q", g.Describe(), over, pool),
				"Give Nova a vm-shared pool, and then hard-reboot or migrate the guest."})
		}
	}
}

// checkPinsOnShared finds pinned guests among the floating ones. Where a NUMA node has only one shared CPU, those look pinned too.
func (a *auditor) checkPinsOnShared(pool cpupool.Pool) {
	telling := pool.CPUs
	for _, cpus := range a.Topology.Nodes {
		if shared := cpus.Intersection(pool.CPUs); shared.Size() == 1 {
			telling = telling.Difference(shared)
		}
	}
	for _, g := range a.guests {
		if pins := cpuset.New(slices.DeleteFunc(g.pins(), func(cpu int) bool { return !telling.Contains(cpu) })...); !pins.IsEmpty() {
			a.breach(Breach{GuestPinnedToShared, pool.Name, pins.String(), g.ID(),
				fmt.Sprintf("guest %s is pinned to CPUs %s of pool %q, where floating guests run too", g.Describe(), pins, pool.Name),
				"Migrate the guest, so that Nova gives it dedicated CPUs."})
		}
	}
}

// checkSharedPins finds guests that are pinned to the CPU of an earlier one.
func (a *auditor) checkSharedPins() {
	shared, holders := a.pools.CPUs(cpupool.RoleVMShared), map[int]int{}
	for i, g := range a.guests {
		contested := map[int][]int{}
		for _, cpu := range g.pins() {
			if holder, isHeld := holders[cpu]; !isHeld {
				holders[cpu] = i
			} else if a.guests[holder].ID() != g.ID() && !shared.Contains(cpu) {
				contested[holder] = append(contested[holder], cpu)
			}
		}
		for _, holder := range slices.Sorted(maps.Keys(contested)) {
			cpus := cpuset.New(contested[holder]...).String()
			a.breach(Breach{GuestsShareCPU, "", cpus, g.ID(), fmt.Sprintf("guests %s and %s are both pinned to CPUs %s", g.Describe(), a.guests[holder].Describe(), cpus),
				"Migrate one of them without its pins, as a cold migration does."})
		}
	}
}
