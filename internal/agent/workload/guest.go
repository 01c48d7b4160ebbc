package workload

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Guest is a running virtual machine.
type Guest struct {
	PID  int
	Name string
	// VCPUs holds where each virtual CPU may run.
	VCPUs []cpuset.CPUSet
}

// AsGuest returns the guest that a QEMU process runs.
func AsGuest(p host.Process) (Guest, bool) {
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
	isVCPU := func(t host.Thread) bool { return strings.HasPrefix(t.Name, "CPU ") }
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
