package novalab

import (
	"context"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// defaultMemoryMiB is what Nova sees on a host that was given no Memory.
const defaultMemoryMiB = 16 << 10

// Memory is a host's memory, all of which is in NUMA node 0.
type Memory struct {
	// TotalMiB includes the huge pages.
	TotalMiB int64
	// HugePages counts pages by their size in KiB.
	HugePages map[int64]int64
}

// MemoryInventory is a host's MEMORY_MB in Placement.
type MemoryInventory struct {
	TotalMB, ReservedMB int64
	Ratio               float32
}

// MemoryInventory returns what Placement holds for the host.
func (h *Host) MemoryInventory(ctx context.Context) (MemoryInventory, error) {
	inventories, err := h.inventories(ctx)
	memory := inventories["MEMORY_MB"]
	return MemoryInventory{TotalMB: int64(memory.Total), ReservedMB: int64(memory.Reserved), Ratio: memory.AllocationRatio}, err
}

// show writes the memory into a node's procfs and sysfs. All of it looks free, since
// the guests are not real.
func (m Memory) show(node fakenode.Host) {
	const numaNode = "/sys/devices/system/node/node0"
	totalKiB := m.TotalMiB << 10
	freeKiB := totalKiB
	for sizeKiB, count := range m.HugePages {
		freeKiB -= sizeKiB * count
		for _, dir := range []string{"/sys/kernel/mm", numaNode} {
			node.Write(fmt.Sprintf("%s/hugepages/hugepages-%dkB/nr_hugepages", dir, sizeKiB), fmt.Sprintln(count))
		}
	}
	node.Write("/proc/meminfo", fmt.Sprintf("MemTotal:       %8d kB\nMemFree:        %8d kB\nMemAvailable:   %8[2]d kB\n", totalKiB, freeKiB))
	node.Write(numaNode+"/meminfo", fmt.Sprintf("Node 0 MemTotal:       %8d kB\nNode 0 MemFree:        %8d kB\n", totalKiB, freeKiB))
}
