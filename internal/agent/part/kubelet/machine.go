package kubelet

import (
	"fmt"
	"path"
	"strings"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// machine is the host's memory and disk as they are now, which need not be what kubelet
// counted when it started. What could not be read is missing.
type machine struct {
	capacity, available corev1.ResourceList
	hasMemoryCheckpoint bool
}

func bytesOf(n int64) resource.Quantity { return *resource.NewQuantity(n, resource.BinarySI) }

func memoryCheckpoint(rootDir string) string { return path.Join(rootDir, "memory_manager_state") }

func readMachine(h *host.Host, rootDir string) machine {
	m := machine{capacity: readHugePages(h), available: corev1.ResourceList{}, hasMemoryCheckpoint: h.Exists(memoryCheckpoint(rootDir))}
	meminfo, _ := h.Read("/proc/meminfo")
	for line := range strings.Lines(string(meminfo)) {
		var kiB int64
		if _, err := fmt.Sscanf(line, "MemTotal: %d", &kiB); err == nil {
			m.capacity[corev1.ResourceMemory] = bytesOf(kiB << 10)
		} else if _, err := fmt.Sscanf(line, "MemAvailable: %d", &kiB); err == nil {
			m.available[corev1.ResourceMemory] = bytesOf(kiB << 10)
		}
	}
	var disk unix.Statfs_t
	if dir, err := h.Path(rootDir); err == nil && h.Live && unix.Statfs(dir, &disk) == nil {
		m.available[corev1.ResourceEphemeralStorage] = bytesOf(int64(disk.Bavail) * int64(disk.Bsize)) //nolint:unconvert // Bsize is narrower on some platforms.
	}
	return m
}

func readHugePages(h *host.Host) corev1.ResourceList {
	const dir = "/sys/kernel/mm/hugepages"
	pages := corev1.ResourceList{}
	sizes, _ := h.List(dir)
	for _, size := range sizes {
		var kiB, count int64
		text, _ := h.Read(path.Join(dir, size.Name(), "nr_hugepages"))
		if _, err := fmt.Sscanf(size.Name()+" "+string(text), "hugepages-%dkB %d", &kiB, &count); err == nil {
			pageSize := bytesOf(kiB << 10)
			pages[corev1.ResourceName(corev1.ResourceHugePagesPrefix+pageSize.String())] = bytesOf(count * kiB << 10)
		}
	}
	return pages
}
