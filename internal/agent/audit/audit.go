// Package audit compares where tasks may really run with the pools. It sees a node only through a census.
package audit

import (
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Kind says what sort of breach it is.
type Kind string

// The kinds of breach.
const (
	PodReachesPool      Kind = "pod-reaches-pool"
	GuestOutsidePool    Kind = "guest-outside-pool"
	GuestFloatsOverPins Kind = "guest-floats-over-dedicated"
	DPDKNotIsolated     Kind = "dpdk-not-isolated"
	ServiceReachesPool  Kind = "service-reaches-pool"
	IRQReachesPool      Kind = "irq-reaches-pool"
	PinOverruled        Kind = "pin-overruled"
)

// Kinds lists every kind.
var Kinds = []Kind{PodReachesPool, GuestOutsidePool, GuestFloatsOverPins, DPDKNotIsolated, ServiceReachesPool, IRQReachesPool, PinOverruled}

// Breach is something that can use CPUs that are not meant for it.
type Breach struct {
	Kind Kind `json:"kind"`
	// Pool is "" for CPUs that are in none.
	Pool string `json:"pool"`
	CPUs string `json:"cpus"`
	// Subject is the pod, the guest, the service or the interrupt.
	Subject string `json:"subject,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// Pool lists what may run on one pool's CPUs.
type Pool struct {
	Name   string       `json:"name"`
	Role   cpupool.Role `json:"role"`
	CPUs   string       `json:"cpus"`
	Pods   []string     `json:"pods"`
	Guests []string     `json:"guests"`
	// Services include logins and PID 1, and Interrupts unbound kernel work.
	Services   []string `json:"services"`
	Interrupts []string `json:"interrupts"`
}

// Report is the result of an audit.
type Report struct {
	Pools    []Pool   `json:"pools"`
	Breaches []Breach `json:"breaches"`
	Unseen   []Unseen `json:"unseen"`
}

// Passes reports whether the audit has seen everything, and found no breach.
func (r *Report) Passes() bool { return len(r.Breaches) == 0 && len(r.Unseen) == 0 }

// Check audits a node against a layout. Refused holds the files of the interrupts that the kernel has refused to move.
func Check(c *census.Census, t *cpupool.Topology, l *layout.Layout, refused map[string]bool) *Report {
	seen := sight(c, t.Online, l.Fences, refused)
	r := &Report{Breaches: []Breach{}, Unseen: seen.unseen.list()}
	unpooled := t.Online
	for _, pool := range l.Online.Pools {
		unpooled = unpooled.Difference(pool.CPUs)
		cpus := newArea(pool.CPUs)
		r.Pools = append(r.Pools, Pool{
			Name: pool.Name, Role: pool.Role, CPUs: pool.CPUs.String(), Pods: cpus.touchedBy(seen.pods), Guests: cpus.touchedBy(seen.guestsByName),
			Services: cpus.touchedBy(seen.services), Interrupts: cpus.touchedBy(seen.interrupts),
		})
		r.intruders(seen, pool, cpus, l.Fences)
		if pool.Role != cpupool.RoleVM && pool.Role != cpupool.RoleVMShared {
			r.strayGuests(seen.guests, pool.Name, cpus)
		}
		if pool.Role == cpupool.RoleVM {
			r.floatingGuests(seen.guests, pool.Name, cpus)
		}
		if busy := pool.CPUs.Difference(t.Isolated); pool.Role == cpupool.RoleDPDK && !busy.IsEmpty() {
			r.Breaches = append(r.Breaches, Breach{DPDKNotIsolated, pool.Name, busy.String(), "",
				fmt.Sprintf("the kernel does not isolate CPUs %s of pool %q", busy, pool.Name),
				"Add them to isolcpus on the kernel's command line, and reboot."})
		}
	}
	r.strayGuests(seen.guests, "", newArea(unpooled))
	r.Breaches = append(r.Breaches, seen.overruled.breaches...)
	return r
}

// intruders finds what can run on a pool of the guests' or of DPDK's. Services and interrupts count only under their fence.
func (r *Report) intruders(seen *sighting, pool cpupool.Pool, inPool area, fences config.Fences) {
	if !slices.Contains([]cpupool.Role{cpupool.RoleVM, cpupool.RoleVMShared, cpupool.RoleDPDK}, pool.Role) {
		return
	}
	report := func(kind Kind, all reaches, noun, remedy string) {
		for _, name := range inPool.touchedBy(all) {
			cpus := inPool.reachedBy(all[name])
			r.Breaches = append(r.Breaches, Breach{kind, pool.Name, cpus, name, fmt.Sprintf("%s%s can run on CPUs %s of pool %q", noun, name, cpus, pool.Name), remedy})
		}
	}
	const notInEffect = "The fence is not in effect. Run plan to see why, and apply to put it on."
	if fences.Has(config.FencePods) {
		report(PodReachesPool, seen.pods, "pod ", notInEffect)
	} else if pool.Role != cpupool.RoleVMShared {
		report(PodReachesPool, seen.pods, "pod ", "Set fence: [pods], which keeps pods inside the default pool. On cgroup v1, set reserve: strict.")
	}
	if fences.Has(config.FenceHost) {
		report(ServiceReachesPool, seen.fencedServices, "", notInEffect)
	}
	if fences.Has(config.FenceIRQ) {
		report(IRQReachesPool, seen.movableInterrupts, "", notInEffect)
	}
}
