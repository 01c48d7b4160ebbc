package fleet

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
)

// Fleet is a snapshot of the Nodes, summed up by role so that a workload costs
// the same in a cluster of any size. The zero Fleet has no Nodes.
type Fleet struct {
	// nodes is in order of name.
	nodes []Node
	pools map[string]Pool
	// handingOver is kept apart because it is short and often asked for.
	handingOver []Node
}

// Pool sums up the Nodes that have a pool of one role.
type Pool struct {
	// Labelled says that at least one of them has the pool's label.
	Labelled bool
	// Taints holds their distinct taints by key, in order.
	Taints map[string][]corev1.Taint
}

// New sums up the Nodes. It sorts and keeps the list, which must name no Node twice.
func New(nodes []Node) Fleet {
	slices.SortFunc(nodes, func(a, b Node) int { return cmp.Compare(a.Name, b.Name) })
	f := Fleet{nodes: nodes, pools: map[string]Pool{}}
	for _, n := range nodes {
		if n.Handover.Step != "" {
			f.handingOver = append(f.handingOver, n)
		}
		for _, role := range n.Roles {
			pool, ok := f.pools[role]
			if !ok {
				pool.Taints = map[string][]corev1.Taint{}
			}
			pool.Labelled = pool.Labelled || n.HasLabel(role)
			for _, t := range n.Taints {
				pool.Taints[t.Key] = append(pool.Taints[t.Key], t)
			}
			f.pools[role] = pool
		}
	}
	for _, pool := range f.pools {
		for key, taints := range pool.Taints {
			slices.SortFunc(taints, func(a, b corev1.Taint) int {
				return cmp.Or(cmp.Compare(a.Effect, b.Effect), cmp.Compare(a.Value, b.Value))
			})
			pool.Taints[key] = slices.Clone(slices.Compact(taints))
		}
	}
	return f
}

// Pool returns the pool of a role, if some Node has one.
func (f Fleet) Pool(role string) (Pool, bool) {
	pool, ok := f.pools[role]
	return pool, ok
}

// Node returns the Node of that name, if there is one.
func (f Fleet) Node(name string) (Node, bool) {
	i, found := slices.BinarySearchFunc(f.nodes, name, func(n Node, name string) int { return cmp.Compare(n.Name, name) })
	if !found {
		return Node{}, false
	}
	return f.nodes[i], true
}

// Nodes returns the Nodes in order of name. Callers must not change the list.
func (f Fleet) Nodes() []Node { return f.nodes }

// HandingOver returns the Nodes that have a handover, in order of name. Callers
// must not change the list.
func (f Fleet) HandingOver() []Node { return f.handingOver }
