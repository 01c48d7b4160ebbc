// Package interrupt reads and writes the kernel's settings for where interrupts and unbound
// kernel work may run.
package interrupt

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// The settings that are no interrupt's own.
const (
	// DefaultFile is what an interrupt gets when its driver sets it up.
	DefaultFile = "/proc/irq/default_smp_affinity"
	// WorkFile is for the workqueues that are not bound to a CPU.
	WorkFile = "/sys/devices/virtual/workqueue/cpumask"
)

// Affinity is one such setting.
type Affinity struct {
	File string
	// List is its CPUs as the kernel prints a list. Thousands of interrupts have only a few
	// different ones, so they are compared as text and not parsed one by one.
	List string
}

// CPUs returns the list as a set.
func (a Affinity) CPUs() cpuset.CPUSet {
	cpus, _ := cpupool.ParseList(a.List)
	return cpus
}

// IsInterrupt reports whether the setting is that of one interrupt.
func (a Affinity) IsInterrupt() bool { return a.File != DefaultFile && a.File != WorkFile }

// All returns the settings that the host has, the default first.
func All(h *host.Host) ([]Affinity, error) {
	entries, err := h.List("/proc/irq")
	var numbers []int
	for _, e := range entries {
		if number, err := strconv.Atoi(e.Name()); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	files := []string{DefaultFile, WorkFile}
	for _, number := range numbers {
		files = append(files, fmt.Sprintf("/proc/irq/%d/smp_affinity_list", number))
	}
	var all []Affinity
	for _, file := range files {
		if a, ok := Read(h, file); ok {
			all = append(all, a)
		}
	}
	return all, err
}

// Read reports false for a setting that is gone, as an interrupt is with its device.
func Read(h *host.Host, file string) (Affinity, bool) {
	text, exists := h.Get(file)
	if a := (Affinity{file, text}); a.IsInterrupt() {
		return a, exists
	}
	cpus, err := cpupool.ParseMask(text)
	return Affinity{file, cpus.String()}, exists && err == nil
}

// Write gives a setting these CPUs.
func (a Affinity) Write(h *host.Host) error {
	if a.IsInterrupt() {
		return h.Set(a.File, a.List)
	}
	return h.Set(a.File, cpupool.FormatMask(a.CPUs()))
}

// Devices returns the names under which drivers have asked for an interrupt.
func (a Affinity) Devices(h *host.Host) []string {
	if !a.IsInterrupt() {
		return nil
	}
	return h.Subdirectories(path.Dir(a.File))
}

// IsGuests reports whether an interrupt is that of a device which is passed through. It is best on its user's own CPUs.
func (a Affinity) IsGuests(h *host.Host) bool {
	return slices.ContainsFunc(a.Devices(h), func(name string) bool { return strings.HasPrefix(name, "vfio") })
}

// Effective returns the CPUs that an interrupt was last sent to, where the kernel tells.
func (a Affinity) Effective(h *host.Host) cpuset.CPUSet {
	text, exists := h.Get(path.Dir(a.File) + "/effective_affinity_list")
	if cpus, err := cpupool.ParseList(text); exists && err == nil {
		return cpus
	}
	return a.CPUs()
}

// Name describes the setting for people.
func (a Affinity) Name(h *host.Host) string {
	switch devices := a.Devices(h); {
	case a.File == DefaultFile:
		return "new interrupts"
	case a.File == WorkFile:
		return "unbound kernel work"
	case len(devices) > 0:
		return fmt.Sprintf("IRQ %s (%s)", path.Base(path.Dir(a.File)), strings.Join(devices, ", "))
	}
	return "IRQ " + path.Base(path.Dir(a.File))
}
