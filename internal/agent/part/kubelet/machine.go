package kubelet

import (
	"maps"
	"strconv"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/admission"
)

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

// capacity returns the host's memory and huge pages as they are now, which need not be what
// kubelet counted when it started. What could not be read is missing.
func (o *Observed) capacity() corev1.ResourceList {
	capacity := corev1.ResourceList{}
	if o.RAM.Total > 0 {
		capacity[corev1.ResourceMemory] = *o.RAM.Total.Quantity()
	}
	for size, count := range o.RAM.Counted {
		capacity[corev1.ResourceName(corev1.ResourceHugePagesPrefix+size.Quantity().String())] = bytesOf(count * int64(size))
	}
	return capacity
}

// machine takes from the Node what the host does not show.
func (o *Observed) machine() admission.Machine {
	m := admission.Machine{Online: o.Topology.Online, Capacity: corev1.ResourceList{}}
	m.IgnoresEviction, _ = strconv.ParseBool(o.Kubelet.Args.Value("experimental-allocatable-ignore-eviction"))
	if o.Node != nil {
		maps.Copy(m.Capacity, o.Node.Status.Capacity)
	}
	maps.Copy(m.Capacity, o.capacity())
	return m
}

// readFree returns the memory and the disk space that are free, as far as they can be read.
func (o *Observed) readFree() corev1.ResourceList {
	h, free := o.part.Host, corev1.ResourceList{}
	if o.RAM.Available > 0 {
		free[corev1.ResourceMemory] = *o.RAM.Available.Quantity()
	}
	var disk unix.Statfs_t
	if dir, err := h.Path(o.Kubelet.RootDir()); err == nil && h.Live && unix.Statfs(dir, &disk) == nil {
		free[corev1.ResourceEphemeralStorage] = bytesOf(int64(disk.Bavail) * int64(disk.Bsize)) //nolint:unconvert // Bsize is narrower on some platforms.
	}
	return free
}
