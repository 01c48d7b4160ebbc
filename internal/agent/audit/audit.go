// Package audit compares where tasks may really run with the pools.
package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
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
)

// Kinds lists every kind.
var Kinds = []Kind{PodReachesPool, GuestOutsidePool, GuestFloatsOverPins, DPDKNotIsolated}

// Breach is something that can use CPUs that are not meant for it.
type Breach struct {
	Kind Kind `json:"kind"`
	// Pool is "" for CPUs that are in none.
	Pool string `json:"pool"`
	CPUs string `json:"cpus"`
	// Subject is the pod or the guest.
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
}

// Report is the result of an audit.
type Report struct {
	Pools    []Pool   `json:"pools"`
	Breaches []Breach `json:"breaches"`
}

// Check audits a host against pools.
func Check(h *host.Host, t *cpupool.Topology, pools cpupool.Pools) *Report {
	pods, running := reach(h, t)
	guests := reaches{}
	for _, g := range running {
		guests.add(g.Name, g.CPUs())
	}
	r := &Report{Breaches: []Breach{}}
	unpooled := t.Online
	for _, pool := range pools {
		unpooled = unpooled.Difference(pool.CPUs)
		entry := Pool{Name: pool.Name, Role: pool.Role, CPUs: pool.CPUs.String(), Pods: pods.touching(pool.CPUs), Guests: guests.touching(pool.CPUs)}
		r.Pools = append(r.Pools, entry)
		if pool.Role == cpupool.RoleVM || pool.Role == cpupool.RoleDPDK {
			for _, pod := range entry.Pods {
				cpus := pods[pod].Intersection(pool.CPUs).String()
				r.Breaches = append(r.Breaches, Breach{PodReachesPool, pool.Name, cpus, pod,
					fmt.Sprintf("pod %s can run on CPUs %s of pool %q", pod, cpus, pool.Name),
					"Use --reserve strict, which keeps pods inside the default pool."})
			}
		}
		if pool.Role != cpupool.RoleVM && pool.Role != cpupool.RoleVMShared {
			r.strayGuests(running, pool.Name, pool.CPUs)
		}
		if pool.Role == cpupool.RoleVM {
			r.floatingGuests(running, pool)
		}
		if busy := pool.CPUs.Difference(t.Isolated); pool.Role == cpupool.RoleDPDK && !busy.IsEmpty() {
			r.Breaches = append(r.Breaches, Breach{DPDKNotIsolated, pool.Name, busy.String(), "",
				fmt.Sprintf("the kernel does not isolate CPUs %s of pool %q", busy, pool.Name),
				"Add them to isolcpus on the kernel's command line, and reboot."})
		}
	}
	r.strayGuests(running, "", unpooled)
	return r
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

// reaches holds, by name, the CPUs that any task of a pod or a guest may use.
type reaches map[string]cpuset.CPUSet

func (r reaches) touching(cpus cpuset.CPUSet) []string {
	names := []string{}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !cpus.Intersection(r[name]).IsEmpty() {
			names = append(names, name)
		}
	}
	return names
}

func (r reaches) add(name string, cpus cpuset.CPUSet) {
	if !cpus.IsSubsetOf(r[name]) {
		r[name] = r[name].Union(cpus)
	}
}

// reach counts a guest as a guest even when libvirt's pod is its parent.
func reach(h *host.Host, t *cpupool.Topology) (pods reaches, guests []workload.Guest) {
	pods = reaches{}
	names := workload.PodNames(h)
	for _, p := range h.Processes() {
		if guest, ok := workload.AsGuest(p); ok {
			guests = append(guests, guest)
			continue
		}
		name := cmp.Or(names[p.PodUID], p.PodUID, fmt.Sprintf("of PID %d", p.PID))
		if !p.InPod || t.Online.IsSubsetOf(pods[name]) || workload.IsRuntimeHelper(p) {
			continue
		}
		for _, thread := range p.Threads() {
			pods.add(name, thread.CPUs)
		}
	}
	slices.SortStableFunc(guests, func(a, b workload.Guest) int { return cmp.Compare(a.Name, b.Name) })
	return pods, guests
}
