package census

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// NodeMemory is the ordinary memory of one NUMA node.
type NodeMemory struct {
	Node     int       `json:"node"`
	Ordinary ram.Bytes `json:"ordinaryBytes"`
	// Guests counts those that are bound to it, running or not, and Bound is their ordinary memory there.
	Guests int       `json:"boundGuests"`
	Bound  ram.Bytes `json:"boundBytes"`
	// Headroom is what is free or reclaimable, less what those guests have yet to touch. Below zero, the kernel
	// has to kill something before they have it all. It is nil if the node does not show what is free.
	Headroom *ram.Bytes `json:"headroomBytes,omitempty"`
}

// MemoryUse is how a machine's ordinary memory is used.
type MemoryUse struct {
	Nodes []NodeMemory
	// Host is what neither pods nor the guests' own memory take, without caches. It is nil if that is not known.
	Host *ram.Bytes
	// Kills is OOMKills.
	Kills int64
}

// NodeMemory returns each NUMA node that has RAM. It reads a file or two of each bound guest, and walks no page table.
func (c *Census) NodeMemory(m ram.Machine, guests []Guest) []NodeMemory {
	counts := map[int]int{}
	var bound, untouched ram.ByNode
	for _, g := range guests {
		for node := range g.Memory.Bound {
			counts[node]++
		}
		if g.Memory.Bound.Total() > 0 {
			bound, untouched = bound.Plus(g.Memory.Bound), untouched.Plus(g.Memory.Bound.Minus(c.touched(g)))
		}
	}
	all, ordinary := []NodeMemory{}, m.Ordinary()
	for _, node := range slices.Sorted(maps.Keys(ordinary)) {
		n := NodeMemory{Node: node, Ordinary: ordinary[node], Guests: counts[node], Bound: bound[node]}
		if spare, isShown := m.Spare[node]; isShown {
			n.Headroom = new(spare - untouched[node])
		}
		all = append(all, n)
	}
	return all
}

// Resident returns what a guest's QEMU has touched, its own needs included. What cannot be read counts as untouched.
func (c *Census) Resident(g Guest) ram.Bytes {
	if g.PID == 0 {
		return 0
	}
	return ram.Bytes(c.host.Unplaced(g.PID).ResidentBytes())
}

// touched returns the same for each node that the guest is bound to. If it has several, and its cgroup does not tell them apart,
// each is taken to be as full as the others.
func (c *Census) touched(g Guest) ram.ByNode {
	if len(g.Memory.Bound) > 1 && g.PID != 0 {
		if byNode := c.residentByNode(GuestCgroupOf(cgroupOf(c.host.Process(g.PID).Cgroup))); len(byNode) > 0 {
			return byNode
		}
	}
	return ram.Spread(c.Resident(g), g.Memory.Bound)
}

func (c *Census) residentByNode(group string) ram.ByNode {
	if group == "" {
		return nil
	}
	stat, _ := c.host.Get(cgroupMount + group + "/memory.numa_stat")
	byNode := ram.ByNode{}
	for line := range strings.Lines(stat) {
		kind, nodes, _ := strings.Cut(line, " ")
		if kind != "anon" && kind != "shmem" {
			continue
		}
		for field := range strings.FieldsSeq(nodes) {
			var node int
			var amount ram.Bytes
			if _, err := fmt.Sscanf(field, "N%d=%d", &node, &amount); err == nil {
				byNode[node] += amount
			}
		}
	}
	return byNode
}

// MemoryUse measures the machine, given its guests and the cgroups that hold all pods.
func (c *Census) MemoryUse(m ram.Machine, guests []Guest, podGroups []string) MemoryUse {
	use := MemoryUse{Nodes: c.NodeMemory(m, guests), Kills: OOMKills(c.host)}
	others, isKnown := Unreclaimable(c.host, podGroups...)
	for _, g := range guests {
		others += min(c.Resident(g), g.Memory.Ordinary)
	}
	var inUse ram.Bytes
	for _, n := range use.Nodes {
		inUse, isKnown = inUse+n.Ordinary-m.Spare[n.Node], isKnown && n.Headroom != nil
	}
	if isKnown && len(use.Nodes) > 0 {
		use.Host = new(max(0, inUse-others))
	}
	return use
}
