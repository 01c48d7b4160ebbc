package kubeletfacts

import (
	"maps"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// BytesOf returns a number of bytes as a quantity.
func BytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

// Capacity returns the host's memory and huge pages as they are now, which need not be what
// kubelet counted when it started. What could not be read is missing.
func (k *Kubelet) Capacity() corev1.ResourceList {
	capacity := corev1.ResourceList{}
	if k.in.RAM.Total > 0 {
		capacity[corev1.ResourceMemory] = *k.in.RAM.Total.Quantity()
	}
	for size, count := range k.in.RAM.Counted {
		capacity[corev1.ResourceName(corev1.ResourceHugePagesPrefix+size.Quantity().String())] = BytesOf(count * int64(size))
	}
	return capacity
}

// Machine takes from the Node what the host does not show.
func (k *Kubelet) Machine() Machine {
	m := Machine{Online: k.in.Topology.Online, Capacity: corev1.ResourceList{}}
	m.IgnoresEviction, _ = strconv.ParseBool(k.Args.Value("experimental-allocatable-ignore-eviction"))
	if k.in.Node != nil {
		maps.Copy(m.Capacity, k.in.Node.Status.Capacity)
	}
	maps.Copy(m.Capacity, k.Capacity())
	return m
}

// PodCgroups returns the cgroups that hold all pods: the systemd driver's, and then the other driver's.
func (k *Kubelet) PodCgroups() []string {
	return census.PodCgroupsUnder(k.Config.Get("cgroupRoot").Value)
}

// Eviction returns the memory that a config's hard threshold keeps free.
func (k *Kubelet) Eviction(c *kubeletcfg.Config) ram.Bytes {
	reserved := ParseBytes(c.Get(kubeletcfg.SystemReservedMemory).Value) + ParseBytes(c.Get(kubeletcfg.KubeReservedMemory).Value)
	return ram.Bytes(k.Machine().Reserved(c, corev1.ResourceMemory) - reserved)
}
