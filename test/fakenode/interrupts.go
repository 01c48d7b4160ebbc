package fakenode

import (
	"cmp"
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// BootInterrupts gives the default for new interrupts, and unbound work, these CPUs.
func (h Host) BootInterrupts(cpus cpuset.CPUSet) {
	h.Write(census.DefaultAffinityFile, cpupool.FormatMask(cpus)+"\n")
	h.Write(census.WorkAffinityFile, cpupool.FormatMask(cpus)+"\n")
}

// AddInterrupt is a driver that sets one up. With no CPUs it gets the default's. It returns the interrupt's file.
func (h Host) AddInterrupt(number int, device, cpus string) string {
	dir := fmt.Sprintf("/proc/irq/%d/", number)
	h.Write(dir+device+"/.keep", "")
	h.Write(dir+"smp_affinity_list", cmp.Or(cpus, h.Affinity(census.DefaultAffinityFile).String())+"\n")
	return dir + "smp_affinity_list"
}

// Affinity returns the CPUs in an interrupt's file, or in one of the two masks.
func (h Host) Affinity(file string) cpuset.CPUSet {
	a, _, err := census.ReadAffinity(h.Attach(nil), file)
	h.must(err)
	return a.CPUs()
}
