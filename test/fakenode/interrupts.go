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

// AddNUMANode makes the upper cores of Node R, CPUs 4-7 and 12-15, a NUMA node of their own.
func (h Host) AddNUMANode() {
	h.Write("/sys/devices/system/node/online", "0-1\n")
	h.Write("/sys/devices/system/node/node0/cpulist", "0-3,8-11\n")
	h.Write("/sys/devices/system/node/node1/cpulist", "4-7,12-15\n")
}
