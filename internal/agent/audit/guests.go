package audit

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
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

func (g guest) isShutOff() bool { return g.PID == 0 && !g.IsSuspended }

// describe names the guest as Nova and as libvirt do, and says if it does not run.
func (g guest) describe() string {
	name := g.Name
	if g.Title != "" {
		name += ", " + strconv.Quote(g.Title)
	}
	if g.UUID != "" {
		name = g.UUID + " (" + name + ")"
	}
	switch {
	case g.IsSuspended:
		return name + ", which is suspended,"
	case g.isShutOff():
		return name + ", which is shut off,"
	}
	return name
}

// strayGuests finds guests on CPUs that are not Nova's. Pool is "" for those in none.
func (r *Report) strayGuests(guests []guest, pool string, cpus area) {
	where := "which are in no pool"
	if pool != "" {
		where = fmt.Sprintf("which are in pool %q", pool)
	}
	for _, g := range guests {
		stray := cpus.reachedBy(g.reach)
		if stray == "" {
			continue
		}
		verb, remedy := "can run on", "Give Nova its CPU sets with nova or novaConfig. Then migrate the guest, or hard-reboot it if it is not pinned."
		if g.isShutOff() {
			verb, remedy = "is pinned to", "Migrate, shelve or delete the guest. It keeps its CPUs while it is shut off, and would start on them."
		}
		r.Breaches = append(r.Breaches, Breach{GuestOutsidePool, pool, stray, g.Name,
			fmt.Sprintf("guest %s %s CPUs %s, %s", g.describe(), verb, stray, where), remedy})
	}
}

// floatingGuests finds Nova's unpinned guests on a pool whose CPUs it gives to pinned ones.
func (r *Report) floatingGuests(guests []guest, pool string, cpus area) {
	for _, g := range guests {
		if !g.IsNovas {
			continue
		}
		if over := cpus.floatedOverBy(g.reach); over != "" {
			r.Breaches = append(r.Breaches, Breach{GuestFloatsOverPins, pool, over, g.Name,
				fmt.Sprintf("guest %s is not pinned, and can run on the dedicated CPUs %s of pool %q", g.describe(), over, pool),
				"Give Nova a vm-shared pool, and then hard-reboot or migrate the guest."})
		}
	}
}
