package kubeletfacts

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Runtime is what must be the same for two kubelets to count as running alike.
// System-reserved is not in it: with a CPU less, a smaller one means the same.
type Runtime struct {
	Allocatable  cpupool.Millicores `json:"allocatableMillicores"`
	KubeReserved cpupool.Millicores `json:"kubeReservedMillicores"`
	// PodCPUs are the CPUs outside reservedSystemCPUs, if that is set.
	PodCPUs string `json:"podCPUs,omitempty"`
	Static  bool   `json:"static,omitempty"`
	Strict  bool   `json:"strict,omitempty"`
	// Cgroups describes the settings that must not change under running pods.
	Cgroups string `json:"cgroups,omitempty"`
	// Rest is the digest of all other settings.
	Rest string `json:"rest"`
}

// Instance describes one process, which ID tells from all others.
type Instance struct {
	PID     int                `json:"pid"`
	ID      string             `json:"id"`
	Version kubeletcfg.Version `json:"version,omitempty"`
	Runtime Runtime            `json:"runtime"`
	// Assumed says that Runtime comes from files that changed after the process
	// started. The Node can confirm its allocatable, and nothing else.
	Assumed bool `json:"assumed,omitempty"`
	// Memory is nil until the process has been looked at.
	Memory *Memory `json:"memory,omitempty"`
}

// Memory is what a kubelet does with the machine's memory.
type Memory struct {
	// Withheld is the sum of the two reservations and the eviction threshold.
	Withheld    ram.Bytes `json:"withheldBytes"`
	Allocatable ram.Bytes `json:"allocatableBytes"`
	// PerNode is reservedMemory, under the Static memory manager.
	PerNode string `json:"perNode,omitempty"`
	// Rest is Runtime.Rest without the memory keys that the agent sets, or "" if that is not known.
	Rest string `json:"rest,omitempty"`
}

// RuntimeOf returns what a kubelet that started now with c would run with.
func (k *Kubelet) RuntimeOf(c *kubeletcfg.Config) Runtime {
	cpu, online := c.CPU(), k.in.Topology.Online
	r := Runtime{Allocatable: cpu.Allocatable(online), KubeReserved: cpu.KubeReserved, Static: cpu.Static, Strict: cpu.Strict, Rest: c.Digest()}
	r.Cgroups = fmt.Sprintf("cgroupDriver %q, cgroupRoot %q and cgroupsPerQOS %s",
		cmp.Or(c.Get("cgroupDriver").Value, "cgroupfs"), cmp.Or(c.Get("cgroupRoot").Value, "/"), cmp.Or(c.Get("cgroupsPerQOS").Value, "true"))
	if !cpu.Reserved.IsEmpty() {
		r.KubeReserved, r.PodCPUs = 0, online.Difference(cpu.Reserved).String()
	}
	return r
}

// MemoryOf is RuntimeOf for memory.
func (k *Kubelet) MemoryOf(c *kubeletcfg.Config) Memory {
	m := k.Machine()
	allocatable := m.Allocatable(c)
	memory := Memory{
		Withheld: ram.Bytes(m.Reserved(c, corev1.ResourceMemory)), Allocatable: ram.Of(allocatable.Memory()), Rest: c.DigestWithoutMemory(),
	}
	if c.HasStaticMemory() {
		memory.PerNode = c.NUMAReserve().String()
	}
	return memory
}

// seeInstance works out what the process runs with. The agent's record of that
// very process beats the files, which may have changed since it started, and
// the Node has the last word on allocatable.
func (k *Kubelet) seeInstance(inputs []string) *Instance {
	process, node := k.Running, k.in.Node
	if process == nil {
		return nil
	}
	var instance Instance
	if seen := k.in.Seen; seen != nil && seen.ID == process.ID {
		instance = *seen
	} else {
		filesAreNewer := !process.Started.IsZero() && k.in.Host.ChangedAfterStart(process.Started, k.Inputs(inputs)...)
		instance = Instance{PID: process.PID, ID: process.ID, Runtime: k.RuntimeOf(k.Config), Assumed: filesAreNewer}
	}
	memory := k.memoryOfInstance(instance)
	if k.NodeIsCurrent {
		instance.Runtime.Allocatable = kube.Allocatable(node)
		if withheld, isShown := kube.WithheldMemory(node); isShown {
			memory.Withheld, memory.Allocatable = withheld, ram.Of(node.Status.Allocatable.Memory())
		}
	}
	instance.Version, instance.Memory = k.Version, &memory
	return &instance
}

func (k *Kubelet) memoryOfInstance(instance Instance) Memory {
	if instance.Memory != nil {
		return *instance.Memory
	}
	memory := k.MemoryOf(k.Config)
	if k.Config.Digest() != instance.Runtime.Rest {
		memory.Rest = ""
	}
	return memory
}

// Memory returns that of the running kubelet, or else what its files give.
func (k *Kubelet) Memory() Memory {
	if k.Instance == nil {
		return k.MemoryOf(k.Config)
	}
	return *k.Instance.Memory
}

// OfferedMemory returns the ordinary memory that pods have been promised.
func (k *Kubelet) OfferedMemory() ram.Bytes {
	if last := k.in.Applied.Split(); last != nil {
		return max(k.Memory().Allocatable, last.Default)
	}
	return k.Memory().Allocatable
}

// HasPool reports whether the running kubelet gives pods these CPUs, or as many.
func (i *Instance) HasPool(pool cpuset.CPUSet) bool {
	return i.Runtime.Allocatable == cpupool.Count(pool) && (i.Runtime.PodCPUs == "" || i.Runtime.PodCPUs == pool.String())
}
