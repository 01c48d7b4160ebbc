package census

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
	// Title is the project and the name that its owner knows it by, if its definition has them.
	Title string
	// IsNovas says that Nova made it.
	IsNovas bool
	// PID is 0 for a guest that does not run, and InPod says that its process is in a pod.
	PID   int
	InPod bool
	// IsSuspended says that it is saved to disk, and will resume on the CPUs that it had.
	IsSuspended bool

	// VCPUs are where its virtual CPUs may run, and Helpers its other threads: the emulator's,
	// and those for I/O. Each has a list only once.
	VCPUs, Helpers []CPUList
	// HasNUMA says that its memory is bound to NUMA nodes. IsUnpinned says that its
	// definition shows it to have no CPU of its own, even if it may run on only one.
	HasNUMA, IsUnpinned bool
	Memory              GuestMemory
}

// place adds where a thread may run, unless that is nowhere or the guest has it.
func (g *Guest) place(cpus CPUList, isVCPU bool) {
	lists := &g.Helpers
	if isVCPU {
		lists = &g.VCPUs
	}
	if cpus.List != "" && !slices.ContainsFunc(*lists, func(l CPUList) bool { return l.List == cpus.List }) {
		*lists = append(*lists, cpus)
	}
}

// ID returns what an operator gives to Nova or to libvirt to name the guest.
func (g Guest) ID() string { return cmp.Or(g.UUID, g.Name) }

// IsPods reports whether it is only a pod's own work, as under KubeVirt or in a CI job, and so belongs in the pods' pool.
func (g Guest) IsPods() bool { return g.InPod && !g.IsNovas }

// CPUs returns where any of its threads may run.
func (g Guest) CPUs() cpuset.CPUSet { return Union(slices.Concat(g.VCPUs, g.Helpers)...) }

// novaPrefix begins the names of Nova's guests, unless a site has changed the template.
const novaPrefix = "instance-"

// readRunning returns the guest that a process of this name runs, or nil. It asks for the
// threads only if there is one. Beside their error, the guest has those that could be read.
func readRunning(p host.Process, program string, readThreads func() ([]host.Thread, error)) (*Guest, error) {
	if !strings.HasPrefix(program, "qemu-system") && program != "qemu-kvm" && program != "kvm" {
		return nil, nil
	}
	argv, err := p.ReadArgv()
	if len(argv) == 0 {
		// The kernel has threads named kvm too.
		return nil, err
	}
	name, _, _ := strings.Cut(strings.TrimPrefix(after(argv, "-name"), "guest="), ",")
	// The copies let go of a command line of many kilobytes.
	name, uuid := strings.Clone(name), strings.Clone(after(argv, "-uuid"))
	g := &Guest{Name: cmp.Or(name, fmt.Sprintf("PID %d", p.PID)), UUID: uuid, PID: p.PID, InPod: p.InPod}
	g.Memory = memoryOfProcess(argv)
	g.IsNovas = strings.HasPrefix(name, novaPrefix) || strings.Contains(after(argv, "-smbios"), "product=OpenStack")

	threads, err := readThreads()
	// libvirt has QEMU name them "CPU 0/KVM". Without names, any thread may be one.
	isVCPU := func(t host.Thread) bool { return strings.HasPrefix(t.Name, "CPU ") }
	named := slices.ContainsFunc(threads, isVCPU)
	for _, t := range threads {
		g.place(t.CPUList, !named || isVCPU(t))
	}
	return g, err
}

// after returns the argument of one of QEMU's options, or "".
func after(argv []string, option string) string {
	if i := slices.Index(argv, option); i >= 0 && i+1 < len(argv) {
		return argv[i+1]
	}
	return ""
}

// mergeGuests returns each guest once, the defined ones first. It leaves its arguments as they are.
func mergeGuests(defined, running []Guest) []Guest {
	var guests []Guest
	withoutProcess := map[string]int{}
	for _, g := range slices.Concat(defined, running) {
		i, isKnown := withoutProcess[g.ID()]
		if isKnown {
			guests[i].absorb(g)
		} else {
			i, guests = len(guests), append(guests, g)
		}
		if g.PID == 0 {
			withoutProcess[g.ID()] = i
		} else {
			delete(withoutProcess, g.ID())
		}
	}
	return guests
}

// absorb adds what a guest's process shows, or a second definition. The first
// definition still counts, since a soft reboot goes back to it.
func (g *Guest) absorb(other Guest) {
	g.PID, g.InPod, g.IsNovas = other.PID, other.InPod, g.IsNovas || other.IsNovas
	g.IsSuspended = other.PID == 0 && (g.IsSuspended || other.IsSuspended)
	if other.PID == 0 {
		g.HasNUMA, g.IsUnpinned = g.HasNUMA || other.HasNUMA, g.IsUnpinned && other.IsUnpinned
	}
	g.VCPUs, g.Helpers = slices.Clip(g.VCPUs), slices.Clip(g.Helpers)
	for _, cpus := range other.VCPUs {
		g.place(cpus, true)
	}
	for _, cpus := range other.Helpers {
		g.place(cpus, false)
	}
	if other.Memory.Ordinary+other.Memory.Huge > g.Memory.Ordinary+g.Memory.Huge {
		// It was given more while it ran.
		g.Memory = other.Memory
	}
}
