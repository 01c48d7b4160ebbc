package nodeapi

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// NovaAnnotation holds NovaSettings as JSON.
const NovaAnnotation = Domain + "/nova"

// DefaultNovaNamespace is where OpenStack-Helm runs Nova.
const DefaultNovaNamespace = "openstack"

// NovaSettings are all that a node gives to its nova-compute.
type NovaSettings struct {
	NovaCPUs
	NovaMemory
}

// NovaCPUs are the CPU sets of the node's nova-compute, in the kernel's list
// syntax. Either may be empty.
type NovaCPUs struct {
	Dedicated string `json:"cpuDedicatedSet"`
	Shared    string `json:"cpuSharedSet"`
}

// NovaMemoryFile is the name under which a nova-compute pod finds NovaMemory.Conf in a
// directory that it reads. It is there, but empty, while the node does not split its memory.
const NovaMemoryFile = "zz-kubelet-cpu-agent-memory.conf"

// NovaMemory is the memory that is not Nova's. It is zero on a node that does not split its memory.
type NovaMemory struct {
	// ReservedMB is reserved_host_memory_mb.
	ReservedMB int64 `json:"reservedHostMemoryMB,omitempty"`
	// ReservedPages holds the values of reserved_huge_pages, as HugePages.String joins them.
	ReservedPages string `json:"reservedHugePages,omitempty"`
	// ReservedCells holds more of them, for the small pages that each NUMA node keeps from guests that are bound to it.
	ReservedCells string `json:"reservedCellPages,omitempty"`
	// CapsRatio sets ram_allocation_ratio to 1.0. A higher one multiplies the guests' share, and without
	// the option Placement keeps its own, which is 1.5 for a host that registered under Nova Zed or earlier.
	CapsRatio bool `json:"capsRAMRatio,omitempty"`
}

// Conf returns the settings as a section of nova.conf, or "" for the zero value.
func (m NovaMemory) Conf() string {
	if m == (NovaMemory{}) {
		return ""
	}
	lines := []string{"[DEFAULT]", fmt.Sprint("reserved_host_memory_mb = ", m.ReservedMB)}
	if m.CapsRatio {
		lines = append(lines, "ram_allocation_ratio = 1.0")
	}
	for _, value := range m.PageValues() {
		lines = append(lines, "reserved_huge_pages = "+value)
	}
	return strings.Join(lines, "\n") + "\n"
}

// PageValues returns all values of reserved_huge_pages.
func (m NovaMemory) PageValues() []string {
	return strings.Fields(m.ReservedCells + " " + m.ReservedPages)
}

// PagePool is the huge pages of one size on one NUMA node.
type PagePool struct {
	Node    int
	SizeKiB int64
}

// HugePages counts pages by pool.
type HugePages map[PagePool]int64

const pagesFormat = "node:%d,size:%d,count:%d"

// ParseHugePages reads what String has written, and nothing else.
func ParseHugePages(text string) (HugePages, error) {
	pages := HugePages{}
	for _, value := range strings.Fields(text) {
		var pool PagePool
		var count int64
		if _, err := fmt.Sscanf(value, pagesFormat, &pool.Node, &pool.SizeKiB, &count); err == nil && pool.Node >= 0 && pool.SizeKiB > 0 {
			pages[pool] = count
		}
	}
	if pages.String() != text {
		return nil, fmt.Errorf("%.60q is not a sorted list of values such as node:0,size:2048,count:64", text)
	}
	return pages, nil
}

// Pools returns the pools by NUMA node, and then by size.
func (p HugePages) Pools() []PagePool {
	return slices.SortedFunc(maps.Keys(p), func(a, b PagePool) int {
		return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.SizeKiB, b.SizeKiB))
	})
}

// String returns each pool that has pages in Nova's syntax, with spaces between them.
func (p HugePages) String() string {
	var values []string
	for _, pool := range p.Pools() {
		if p[pool] > 0 {
			values = append(values, fmt.Sprintf(pagesFormat, pool.Node, pool.SizeKiB, p[pool]))
		}
	}
	return strings.Join(values, " ")
}
