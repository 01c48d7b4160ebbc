package ram

import (
	"maps"
	"slices"
)

// Cell is whose one NUMA node's ordinary memory is.
type Cell struct {
	Node     int   `json:"node"`
	Platform Bytes `json:"platformBytes"`
	Default  Bytes `json:"defaultBytes"`
	VM       Bytes `json:"vmBytes"`
}

// Cells lays a split over the NUMA nodes, given the ordinary memory of each and the number of the pods' CPUs there. The host
// has the same on each. The kernel gives pods their memory where they run, and elsewhere only when that is full.
// Guests have the rest. It returns nil for a machine with one node.
func (s Split) Cells(nodes map[int]Bytes, podCPUs map[int]int) []Cell {
	if len(nodes) < 2 {
		return nil
	}
	evenly, byCPUs := map[int]Bytes{}, map[int]Bytes{}
	for node := range nodes {
		evenly[node] = 1
		if podCPUs[node] > 0 {
			byCPUs[node] = Bytes(podCPUs[node])
		}
	}
	platform := fill(s.Platform().wholeMiB(), evenly, nodes)
	left := ByNode(nodes).Minus(platform)
	pods := fill(s.Default.wholeMiB(), byCPUs, left)
	var cells []Cell
	for _, node := range slices.Sorted(maps.Keys(nodes)) {
		cells = append(cells, Cell{node, platform[node], pods[node], left[node] - pods[node]})
	}
	return cells
}

// fill divides an amount by weights. What a node has no room for goes to the others, by the room that they have left.
func fill(amount Bytes, weights, room ByNode) ByNode {
	parts := ByNode{}
	add := func(more ByNode) {
		for node, part := range more {
			parts[node] = min(parts[node]+part, room[node])
		}
	}
	add(Spread(amount, weights))
	left := room.Minus(parts)
	maps.DeleteFunc(left, func(_ int, size Bytes) bool { return size == 0 })
	add(Spread(amount-parts.Total(), left))
	return parts
}
