package audit

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Kind says what sort of breach or note it is.
type Kind string

// The kinds of breach.
const (
	PodReachesPool      Kind = "pod-reaches-pool"
	GuestOutsidePool    Kind = "guest-outside-pool"
	GuestFloatsOverPins Kind = "guest-floats-over-dedicated"
	GuestPinnedToShared Kind = "guest-pinned-to-shared"
	GuestsShareCPU      Kind = "guests-share-cpu"
	NovaOutsidePool     Kind = "nova-outside-pool"
	NovaSetsOverlap     Kind = "nova-sets-overlap"
	PollThreadMisplaced Kind = "poll-thread-misplaced"
	DPDKNotIsolated     Kind = "dpdk-not-isolated"
	SharedIsolated      Kind = "shared-isolated"
	AffinityReachesPool Kind = "affinity-reaches-pool"
	ServiceReachesPool  Kind = "service-reaches-pool"
	IRQReachesPool      Kind = "irq-reaches-pool"
	PinOverruled        Kind = "pin-overruled"
	GuestDiesFirst      Kind = "guest-dies-first"
	NUMANodeOverbooked  Kind = "numa-node-overbooked"
)

// Kinds lists every kind of breach.
var Kinds = []Kind{
	PodReachesPool, GuestOutsidePool, GuestFloatsOverPins, GuestPinnedToShared, GuestsShareCPU, NovaOutsidePool, NovaSetsOverlap,
	PollThreadMisplaced, DPDKNotIsolated, SharedIsolated, AffinityReachesPool, ServiceReachesPool, IRQReachesPool, PinOverruled,
	GuestDiesFirst, NUMANodeOverbooked,
}

// The kinds of note.
const (
	AffinityIsolated   Kind = "affinity-isolated"
	FewHostCPUs        Kind = "few-host-cpus"
	GuestOutweighsPods Kind = "guest-outweighs-pods"
	IRQOnPool          Kind = "irq-on-pool"
	SlowGovernor       Kind = "slow-governor"
	OldNovaOption      Kind = "old-nova-option"
	PollThreadShares   Kind = "poll-thread-shares"
)

// Breach is something that can use CPUs that are not meant for it, or that puts a guest at the mercy of others' memory.
type Breach struct {
	Kind Kind `json:"kind"`
	// Pool is "" for CPUs that are in none, or in several.
	Pool string `json:"pool"`
	CPUs string `json:"cpus"`
	// Subject is the name of the occupant, or "".
	Subject string `json:"subject,omitempty"`
	Message string `json:"message"`
	Remedy  string `json:"remedy"`
}

// Class says what an occupant is.
type Class string

// The classes.
const (
	Pod   Class = "pod"
	Guest Class = "guest"
	// Service is a service, a login or PID 1, and under its cgroup's name whatever fits no other class.
	Service Class = "service"
	// KernelThread is one of the kernel's that can be moved.
	KernelThread Class = "kernel thread"
	// Interrupt includes unbound kernel work.
	Interrupt Class = "interrupt"
	// Fixture is what has its place by design, and so is no breach: the kernel's bound threads, and the pods' sandboxes.
	Fixture Class = "fixture"
)

// Occupant is something that may run on some CPUs. Each thread of the node belongs to exactly one.
type Occupant struct {
	Class   Class  `json:"class"`
	Name    string `json:"name"`
	CPUs    string `json:"cpus"`
	Threads int    `json:"threads"`
}

// Pool lists, by their names, the occupants that may run on one pool's CPUs.
type Pool struct {
	Name          string       `json:"name"`
	Role          cpupool.Role `json:"role"`
	CPUs          string       `json:"cpus"`
	Pods          []string     `json:"pods"`
	Guests        []string     `json:"guests"`
	Services      []string     `json:"services"`
	KernelThreads []string     `json:"kernelThreads"`
	Interrupts    []string     `json:"interrupts"`
}

// Report is the result of an audit.
type Report struct {
	// IsAsFound says that nobody has chosen pools, so that Pools are those which the node runs with.
	IsAsFound bool                `json:"isAsFound"`
	Pools     []Pool              `json:"pools"`
	Memory    []census.NodeMemory `json:"numaMemory"`
	Breaches  []Breach            `json:"breaches"`
	// Notes are settings that cost speed or safety, and give nobody another's CPU.
	Notes     []Breach   `json:"notes"`
	Unseen    []Unseen   `json:"unseen"`
	Occupants []Occupant `json:"occupants"`
}

// Passes reports whether the audit has seen everything, and found no breach.
func (r *Report) Passes() bool { return len(r.Breaches) == 0 && len(r.Unseen) == 0 }

// On returns the occupants that may run on one CPU.
func (r *Report) On(cpu int) []Occupant {
	there, has := []Occupant{}, map[string]bool{}
	for _, o := range r.Occupants {
		if _, isKnown := has[o.CPUs]; !isKnown {
			// The audit has printed this list itself.
			cpus, _ := cpupool.ParseList(o.CPUs)
			has[o.CPUs] = cpus.Contains(cpu)
		}
		if has[o.CPUs] {
			there = append(there, o)
		}
	}
	return there
}
