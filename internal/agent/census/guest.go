package census

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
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
	VCPUCount      int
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

// Describe names the guest for people: as Nova does, and then with some notes and its other names.
func (g Guest) Describe(notes ...string) string {
	if g.IsSuspended {
		notes = append(notes, "suspended")
	} else if g.PID == 0 {
		notes = append(notes, "shut off")
	}
	if g.Title != "" {
		notes = append(notes, fmt.Sprintf("named %q", g.Title))
	}
	if g.Name != g.ID() {
		notes = append(notes, "libvirt's "+g.Name)
	}
	if len(notes) == 0 {
		return strconv.Quote(g.ID())
	}
	return fmt.Sprintf("%q (%s)", g.ID(), strings.Join(notes, ", "))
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
	g.VCPUCount = max(g.VCPUCount, other.VCPUCount)
	g.VCPUs, g.Helpers = slices.Clip(g.VCPUs), slices.Clip(g.Helpers)
	for _, cpus := range other.VCPUs {
		g.place(cpus, true)
	}
	for _, cpus := range other.Helpers {
		g.place(cpus, false)
	}
	if other.Memory.Ordinary+other.Memory.Huge > g.Memory.Ordinary+g.Memory.Huge {
		// It was given more while it ran.
		g.Memory.Ordinary, g.Memory.Huge, g.Memory.Pages = other.Memory.Ordinary, other.Memory.Huge, other.Memory.Pages
	}
}
