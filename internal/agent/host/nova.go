package host

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Guest is a running virtual machine.
type Guest struct {
	PID  int
	Name string
	// VCPUs holds where each virtual CPU may run.
	VCPUs []cpuset.CPUSet
}

// AsGuest returns the guest that a QEMU process runs.
func (p Process) AsGuest() (Guest, bool) {
	if name := p.Name(); !strings.HasPrefix(name, "qemu-system") && name != "qemu-kvm" && name != "kvm" {
		return Guest{}, false
	}
	argv := p.Argv()
	if len(argv) == 0 {
		// The kernel has threads named kvm too.
		return Guest{}, false
	}
	g := Guest{PID: p.PID, Name: fmt.Sprintf("PID %d", p.PID)}
	if i := slices.Index(argv, "-name"); i >= 0 && i+1 < len(argv) {
		g.Name, _, _ = strings.Cut(strings.TrimPrefix(argv[i+1], "guest="), ",")
	}
	threads := p.Threads()
	// libvirt has QEMU name them "CPU 0/KVM". Without names, any thread may be one.
	isVCPU := func(t Thread) bool { return strings.HasPrefix(t.Name, "CPU ") }
	named := slices.ContainsFunc(threads, isVCPU)
	for _, t := range threads {
		if !named || isVCPU(t) {
			g.VCPUs = append(g.VCPUs, t.CPUs)
		}
	}
	return g, true
}

// Pinned returns the CPUs that the guest is pinned to: those of each virtual
// CPU that has a single one, or only dedicated ones.
func (g Guest) Pinned(dedicated cpuset.CPUSet) cpuset.CPUSet {
	return cpuset.New().Union(slices.DeleteFunc(slices.Clone(g.VCPUs), func(cpus cpuset.CPUSet) bool {
		return cpus.Size() > 1 && !cpus.IsSubsetOf(dedicated)
	})...)
}

// DedicatedSetVariable is how the controller gives nova-compute its cpu_dedicated_set.
const DedicatedSetVariable = "OS_COMPUTE__CPU_DEDICATED_SET"

// NovaCompute is a running nova-compute.
type NovaCompute struct {
	PID     int
	PodUID  string
	Unit    string
	Started time.Time
	// FromEnv says that its environment gives its CPU sets, which beats its files.
	FromEnv           bool
	Dedicated, Shared cpuset.CPUSet
}

// AsNovaCompute returns the nova-compute that the process is.
func (p Process) AsNovaCompute() (NovaCompute, bool) {
	if name := p.Name(); name != "nova-compute" && !strings.HasPrefix(name, "python") {
		return NovaCompute{}, false
	}
	// The script's name follows the interpreter's, and its options.
	argv := p.Argv()
	if !slices.ContainsFunc(argv[:min(3, len(argv))], func(arg string) bool { return path.Base(arg) == "nova-compute" }) {
		return NovaCompute{}, false
	}
	n := NovaCompute{PID: p.PID, PodUID: p.PodUID, Unit: p.Unit, Started: p.Started()}
	dedicated, hasDedicated := p.Getenv(DedicatedSetVariable)
	shared, hasShared := p.Getenv("OS_COMPUTE__CPU_SHARED_SET")
	n.FromEnv = hasDedicated || hasShared
	// The controller writes "none" for a Node without sets, which reads as no CPUs.
	n.Dedicated, _ = cpupool.ParseList(dedicated)
	n.Shared, _ = cpupool.ParseList(shared)
	return n, true
}
