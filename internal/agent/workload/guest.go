package workload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Guest is a virtual machine, as its process shows it, or libvirt's definition, or both.
type Guest struct {
	// Name is libvirt's. UUID is also Nova's, and is "" if QEMU was given none.
	Name, UUID string
	// IsNovas says that Nova made it.
	IsNovas bool
	// PID is 0 for a guest that does not run, and InPod says that its process is in a pod.
	PID   int
	InPod bool
	// IsSuspended says that it is saved to disk, and will resume on the CPUs that it had.
	IsSuspended bool

	// VCPUs holds where the virtual CPUs may run, and Helpers where the other threads
	// may: the emulator's, and those for I/O.
	VCPUs, Helpers []cpuset.CPUSet
	// HasNUMA says that its memory is bound to NUMA nodes. IsUnpinned says that its
	// definition shows it to have no CPU of its own, even if it may run on only one.
	HasNUMA, IsUnpinned bool
	Memory              GuestMemory
}

// ID returns what an operator gives to Nova or to libvirt to name the guest.
func (g Guest) ID() string { return cmp.Or(g.UUID, g.Name) }

// CPUs returns where any of its threads may run.
func (g Guest) CPUs() cpuset.CPUSet { return cpuset.New().Union(slices.Concat(g.VCPUs, g.Helpers)...) }

// Floating returns the CPUs on which its threads may run without one being pinned there.
func (g Guest) Floating() cpuset.CPUSet {
	var pinned, floating cpuset.CPUSet
	for _, cpus := range slices.Concat(g.VCPUs, g.Helpers) {
		if cpus.Size() == 1 {
			pinned = pinned.Union(cpus)
		} else {
			floating = floating.Union(cpus)
		}
	}
	return floating.Difference(pinned)
}

// novaPrefix begins the names of Nova's guests, unless a site has changed the template.
const novaPrefix = "instance-"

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
	name, _, _ := strings.Cut(strings.TrimPrefix(after(argv, "-name"), "guest="), ",")
	g := Guest{Name: cmp.Or(name, fmt.Sprintf("PID %d", p.PID)), UUID: after(argv, "-uuid"), PID: p.PID, InPod: p.InPod}
	g.Memory = memoryOfProcess(argv)
	g.IsNovas = strings.HasPrefix(name, novaPrefix) || strings.Contains(after(argv, "-smbios"), "product=OpenStack")

	threads := p.Threads()
	// libvirt has QEMU name them "CPU 0/KVM". Without names, any thread may be one.
	isVCPU := func(t host.Thread) bool { return strings.HasPrefix(t.Name, "CPU ") }
	named := slices.ContainsFunc(threads, isVCPU)
	for _, t := range threads {
		if !named || isVCPU(t) {
			g.VCPUs = addOnce(g.VCPUs, t.CPUs)
		} else {
			g.Helpers = addOnce(g.Helpers, t.CPUs)
		}
	}
	return g, true
}

// after returns the argument of one of QEMU's options, or "".
func after(argv []string, option string) string {
	if i := slices.Index(argv, option); i >= 0 && i+1 < len(argv) {
		return argv[i+1]
	}
	return ""
}

func addOnce(list []cpuset.CPUSet, more ...cpuset.CPUSet) []cpuset.CPUSet {
	for _, cpus := range more {
		if !cpus.IsEmpty() && !slices.ContainsFunc(list, cpus.Equals) {
			list = append(list, cpus)
		}
	}
	return list
}

// ReadGuests returns the guests that are defined on the host or run there, each once.
// Beside an error, it returns those that could be read.
func ReadGuests(h *host.Host, processes []host.Process) ([]Guest, error) {
	guests, err := readDefinitions(h)
	for _, p := range processes {
		running, ok := AsGuest(p)
		if !ok {
			continue
		}
		i := slices.IndexFunc(guests, func(g Guest) bool { return g.PID == 0 && g.ID() == running.ID() })
		if i < 0 {
			guests = append(guests, running)
			continue
		}
		// The definition counts too, since a soft reboot goes back to it.
		g := &guests[i]
		g.PID, g.InPod, g.IsNovas, g.IsSuspended = running.PID, running.InPod, g.IsNovas || running.IsNovas, false
		g.VCPUs, g.Helpers = addOnce(g.VCPUs, running.VCPUs...), addOnce(g.Helpers, running.Helpers...)
		if running.Memory.Ordinary+running.Memory.Huge > g.Memory.Ordinary+g.Memory.Huge {
			// It was given more while it ran.
			g.Memory = running.Memory
		}
	}
	return guests, err
}
