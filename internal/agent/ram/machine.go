package ram

import (
	"bytes"
	"fmt"
	"io/fs"
	"maps"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Machine is a host's memory at one moment. Total is zero if that cannot be read.
type Machine struct {
	// Total includes the huge pages. Available is the kernel's estimate of what is free.
	Total, Available Bytes
	// Nodes holds the memory of each NUMA node that has any.
	Nodes map[int]Bytes
	// Devices holds the nodes that have no CPU, even offline. The kernel counts a GPU's memory, or an NVDIMM, as such a node's.
	Devices map[int]bool
	// Spare holds what each node has free, or could reclaim without swapping, where that is shown.
	Spare map[int]Bytes
	// Pages are the huge pages that someone has set aside. Counted also has those that the kernel
	// adds and frees on demand, as kubelet counts them, by size and with sizes that have none.
	Pages   nodeapi.HugePages
	Counted map[Bytes]int64
	// Claimed are pages that the site has kept from Nova in Nova's own config. Read leaves them out.
	Claimed nodeapi.HugePages
}

// Read returns the memory of the host whose root is given.
func Read(root fs.FS) Machine {
	m := Machine{Nodes: map[int]Bytes{}, Devices: map[int]bool{}, Spare: map[int]Bytes{}, Pages: nodeapi.HugePages{}, Counted: map[Bytes]int64{}}
	meminfo, _ := fs.ReadFile(root, "proc/meminfo")
	m.Total, m.Available = field(meminfo, "MemTotal:"), field(meminfo, "MemAvailable:")

	const whole, nodes = "sys/kernel/mm/hugepages", "sys/devices/system/node"
	pools := readPools(root, whole)
	for size, p := range pools {
		m.Counted[size] = p.pages
	}
	for _, node := range numbered(root, nodes, "node%d") {
		dir := fmt.Sprintf("%s/node%d", nodes, node)
		meminfo, _ := fs.ReadFile(root, dir+"/meminfo")
		if field(meminfo, "MemTotal:") > 0 {
			m.addNode(node, meminfo, readPools(root, dir+"/hugepages"))
			m.Devices[node] = hasNoCPU(root, dir)
		}
	}
	if len(m.Nodes) == 0 && m.Total > 0 {
		// A kernel without NUMA shows no nodes, and kubelet and libvirt then make up node 0.
		m.addNode(0, meminfo, pools)
	}
	return m
}

// hasNoCPU goes by the node's links too, since its list has only the CPUs that are online.
func hasNoCPU(root fs.FS, dir string) bool {
	list, err := fs.ReadFile(root, dir+"/cpulist")
	return err == nil && len(bytes.TrimSpace(list)) == 0 && len(numbered(root, dir, "cpu%d")) == 0
}

func (m Machine) addNode(node int, meminfo []byte, pools map[Bytes]pool) {
	m.Nodes[node] = field(meminfo, "MemTotal:")
	if free := field(meminfo, "MemFree:"); free > 0 {
		// FilePages would count tmpfs in.
		m.Spare[node] = free + field(meminfo, "Active(file):") + field(meminfo, "Inactive(file):") + field(meminfo, "SReclaimable:")
	}
	for size, p := range pools {
		if lasting := p.pages - p.surplus; lasting > 0 {
			m.Pages[nodeapi.PagePool{Node: node, SizeKiB: int64(size / KiB)}] = lasting
		}
	}
}

type pool struct{ pages, surplus int64 }

func readPools(root fs.FS, dir string) map[Bytes]pool {
	pools := map[Bytes]pool{}
	for _, kiB := range numbered(root, dir, "hugepages-%dkB") {
		count := func(file string) int64 {
			text, _ := fs.ReadFile(root, fmt.Sprintf("%s/hugepages-%dkB/%s", dir, kiB, file))
			n, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
			return n
		}
		p := pool{pages: count("nr_hugepages")}
		if p.pages > 0 {
			p.surplus = count("surplus_hugepages")
		}
		pools[Bytes(kiB)*KiB] = p
	}
	return pools
}

// numbered returns the number in each of a directory's names that has the format.
func numbered(root fs.FS, dir, format string) []int {
	var numbers []int
	entries, _ := fs.ReadDir(root, dir)
	for _, entry := range entries {
		var n int
		if _, err := fmt.Sscanf(entry.Name(), format, &n); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}

func field(meminfo []byte, name string) Bytes {
	_, rest, _ := bytes.Cut(meminfo, []byte(name))
	var kiB Bytes
	// A field that is missing stays zero.
	_, _ = fmt.Sscanf(string(rest), "%d", &kiB)
	return kiB * KiB
}

// Ordinary returns the RAM of each NUMA node less its huge pages.
func (m Machine) Ordinary() map[int]Bytes { return m.smallPages(false) }

// OfDevices returns the same for the nodes whose memory is a device's.
func (m Machine) OfDevices() map[int]Bytes { return m.smallPages(true) }

func (m Machine) smallPages(ofDevices bool) map[int]Bytes {
	nodes := maps.Clone(m.Nodes)
	for pool, count := range m.Pages {
		nodes[pool.Node] -= PageSize(pool) * Bytes(count)
	}
	maps.DeleteFunc(nodes, func(node int, _ Bytes) bool { return m.Devices[node] != ofDevices })
	return nodes
}

// PageSize returns the size of each page in a pool.
func PageSize(pool nodeapi.PagePool) Bytes { return Bytes(pool.SizeKiB) * KiB }

// BySize returns how much memory the pages of each size take, on all NUMA nodes together.
func BySize(pages nodeapi.HugePages) map[Bytes]Bytes {
	sums := map[Bytes]Bytes{}
	for pool, count := range pages {
		sums[PageSize(pool)] += PageSize(pool) * Bytes(count)
	}
	return sums
}

// Sum returns how much memory the pages take.
func Sum(pages nodeapi.HugePages) Bytes {
	var sum Bytes
	for _, amount := range BySize(pages) {
		sum += amount
	}
	return sum
}

// Without returns the pages that are left when some are taken.
func Without(pages, taken nodeapi.HugePages) nodeapi.HugePages {
	left := nodeapi.HugePages{}
	for pool, count := range pages {
		if count > taken[pool] {
			left[pool] = count - taken[pool]
		}
	}
	return left
}

// Most returns the larger of two counts for each pool.
func Most(a, b nodeapi.HugePages) nodeapi.HugePages {
	most := nodeapi.HugePages{}
	maps.Copy(most, a)
	for pool, count := range b {
		most[pool] = max(most[pool], count)
	}
	return most
}
