package census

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
	// DefaultAffinityFile is what an interrupt gets when its driver sets it up.
	DefaultAffinityFile = "/proc/irq/default_smp_affinity"
	// WorkAffinityFile is for the workqueues that are not bound to a CPU.
	WorkAffinityFile = "/sys/devices/virtual/workqueue/cpumask"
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
func (a Affinity) IsInterrupt() bool {
	return a.File != DefaultAffinityFile && a.File != WorkAffinityFile
}

// readAffinities returns the settings that the host has, the default first. Beside an error, it returns those that could be read.
func readAffinities(h *host.Host) ([]Affinity, error) {
	var faults host.Faults
	names, err := h.Subdirectories("/proc/irq")
	faults.Add(err)
	var numbers []int
	for _, name := range names {
		if number, err := strconv.Atoi(name); err == nil {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	files := []string{DefaultAffinityFile, WorkAffinityFile}
	for _, number := range numbers {
		files = append(files, fmt.Sprintf("/proc/irq/%d/smp_affinity_list", number))
	}
	all := make([]Affinity, 0, len(files))
	for _, file := range files {
		a, exists, err := ReadAffinity(h, file)
		faults.Add(err)
		if exists {
			all = append(all, a)
		}
	}
	return all, faults.Err()
}

// ReadAffinity reports false for a setting that is gone, as an interrupt is with its device.
func ReadAffinity(h *host.Host, file string) (a Affinity, exists bool, err error) {
	text, exists, err := h.ReadValue(file)
	if a = (Affinity{file, text}); a.IsInterrupt() || !exists {
		return a, exists, err
	}
	cpus, err := cpupool.ParseMask(text)
	if err != nil {
		return Affinity{File: file}, false, fmt.Errorf("%s: %w", file, err)
	}
	return Affinity{file, cpus.String()}, true, nil
}

// Write gives a setting these CPUs.
func (a Affinity) Write(h *host.Host) error {
	if a.IsInterrupt() {
		return h.Set(a.File, a.List)
	}
	return h.Set(a.File, cpupool.FormatMask(a.CPUs()))
}

// Drivers are the names under which drivers have asked for an interrupt.
type Drivers []string

// ReadDrivers returns none for a setting that is no interrupt's own.
func (a Affinity) ReadDrivers(h *host.Host) (Drivers, error) {
	if !a.IsInterrupt() {
		return nil, nil
	}
	return h.Subdirectories(path.Dir(a.File))
}

// AreGuests reports whether their device is passed through. Its interrupt is best on its user's own CPUs.
func (d Drivers) AreGuests() bool {
	return slices.ContainsFunc(d, func(name string) bool { return strings.HasPrefix(name, "vfio") })
}

// ReadEffective returns the CPUs that an interrupt was last sent to. Where the kernel
// does not tell, and beside an error, those are all that it may be sent to.
func (a Affinity) ReadEffective(h *host.Host, lists host.CPULists) (host.CPUList, error) {
	allowed, _ := lists.Parse(a.List)
	file := path.Dir(a.File) + "/effective_affinity_list"
	text, exists, err := h.ReadValue(file)
	if !exists {
		return allowed, err
	}
	effective, err := lists.Parse(text)
	if err != nil {
		return allowed, fmt.Errorf("%s: %w", file, err)
	}
	return effective, nil
}

// Describe names the setting for people.
func (a Affinity) Describe(drivers Drivers) string {
	switch {
	case a.File == DefaultAffinityFile:
		return "new interrupts"
	case a.File == WorkAffinityFile:
		return "unbound kernel work"
	case len(drivers) > 0:
		return fmt.Sprintf("IRQ %s (%s)", path.Base(path.Dir(a.File)), strings.Join(drivers, ", "))
	}
	return "IRQ " + path.Base(path.Dir(a.File))
}
