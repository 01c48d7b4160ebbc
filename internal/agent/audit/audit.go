// Package audit compares where tasks may really run with the pools.
package audit

import (
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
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
}

// Check audits a host against a layout.
func Check(h *host.Host, t *cpupool.Topology, l *layout.Layout) *Report {
	seen := look(h, t, l.Fences)
	r := &Report{Breaches: []Breach{}}
	unpooled := t.Online
	for _, pool := range l.Online.Pools {
		unpooled = unpooled.Difference(pool.CPUs)
		r.Pools = append(r.Pools, Pool{
			Name: pool.Name, Role: pool.Role, CPUs: pool.CPUs.String(), Pods: seen.pods.touching(pool.CPUs), Guests: seen.guestCPUs().touching(pool.CPUs),
			Services: seen.services.touching(pool.CPUs), Interrupts: seen.interrupts.touching(pool.CPUs),
		})
		r.intruders(seen, pool, l.Fences)
		if pool.Role != cpupool.RoleVM && pool.Role != cpupool.RoleVMShared {
			r.strayGuests(seen.guests, pool.Name, pool.CPUs)
		}
		if pool.Role == cpupool.RoleVM {
			r.floatingGuests(seen.guests, pool)
		}
		if busy := pool.CPUs.Difference(t.Isolated); pool.Role == cpupool.RoleDPDK && !busy.IsEmpty() {
			r.Breaches = append(r.Breaches, Breach{DPDKNotIsolated, pool.Name, busy.String(), "",
				fmt.Sprintf("the kernel does not isolate CPUs %s of pool %q", busy, pool.Name),
				"Add them to isolcpus on the kernel's command line, and reboot."})
		}
	}
	r.strayGuests(seen.guests, "", unpooled)
	r.Breaches = append(r.Breaches, seen.overruled...)
	return r
}

// intruders finds what can run on a pool of the guests' or of DPDK's. Services and interrupts count only under their fence.
func (r *Report) intruders(seen sighting, pool cpupool.Pool, fences config.Fences) {
	if !slices.Contains([]cpupool.Role{cpupool.RoleVM, cpupool.RoleVMShared, cpupool.RoleDPDK}, pool.Role) {
		return
	}
	report := func(kind Kind, all reaches, noun, remedy string) {
		for _, name := range all.touching(pool.CPUs) {
			cpus := all[name].Intersection(pool.CPUs).String()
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

func (r *Report) strayGuests(guests []workload.Guest, pool string, cpus cpuset.CPUSet) {
	where := "which are in no pool"
	if pool != "" {
		where = fmt.Sprintf("which are in pool %q", pool)
	}
	for _, g := range guests {
		if stray := g.CPUs().Intersection(cpus).String(); stray != "" {
			r.Breaches = append(r.Breaches, Breach{GuestOutsidePool, pool, stray, g.Name,
				fmt.Sprintf("guest %s can run on CPUs %s, %s", describe(g), stray, where),
				"Give Nova its CPU sets with nova or novaConfig. Then migrate the guest, or hard-reboot it if it is not pinned."})
		}
	}
}

// floatingGuests finds Nova's unpinned guests on a pool whose CPUs it gives to pinned ones.
func (r *Report) floatingGuests(guests []workload.Guest, pool cpupool.Pool) {
	for _, g := range guests {
		if over := g.Floating().Intersection(pool.CPUs).String(); over != "" && g.IsNovas {
			r.Breaches = append(r.Breaches, Breach{GuestFloatsOverPins, pool.Name, over, g.Name,
				fmt.Sprintf("guest %s is not pinned, and can run on the dedicated CPUs %s of pool %q", describe(g), over, pool.Name),
				"Give Nova a vm-shared pool, and then hard-reboot or migrate the guest."})
		}
	}
}

func describe(g workload.Guest) string {
	if g.UUID == "" {
		return g.Name
	}
	return g.UUID + " (" + g.Name + ")"
}
