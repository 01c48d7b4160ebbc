package ram

import "maps"

// AnyNode stands for memory that may come from whichever NUMA node has some.
const AnyNode = -1

// ByNode is an amount of ordinary memory on each NUMA node. Nil is none.
type ByNode map[int]Bytes

// Anywhere returns an amount that is bound to no node.
func Anywhere(amount Bytes) ByNode { return ByNode{AnyNode: amount} }

// Total returns the sum over all nodes.
func (b ByNode) Total() Bytes {
	var total Bytes
	for _, amount := range b {
		total += amount
	}
	return total
}

// Plus returns the sum of two amounts.
func (b ByNode) Plus(other ByNode) ByNode {
	sum := ByNode{}
	maps.Copy(sum, b)
	for node, amount := range other {
		sum[node] += amount
	}
	return sum
}

// Minus returns what is left of each node's amount, and at least nothing.
func (b ByNode) Minus(other ByNode) ByNode {
	left := ByNode{}
	for node, amount := range b {
		left[node] = max(0, amount-other[node])
	}
	return left
}

// Exceeds reports whether the amount does not fit into a limit, in total or on some node.
func (b ByNode) Exceeds(limit ByNode) bool {
	for node, amount := range b {
		if node != AnyNode && amount.Exceeds(limit[node]+limit[AnyNode]) {
			return true
		}
	}
	return b.Total().Exceeds(limit.Total())
}
