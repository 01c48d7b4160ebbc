package outcome

import (
	"maps"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Stock is how a node's pools are used.
type Stock struct {
	Topology *cpupool.Topology
	Layout   *layout.Layout
	Balances []layout.Balance
	Guests   []census.Guest
}

// Today compares the layout with what the node runs with. It is nil unless both are known.
func (o *Outcome) Today() *nodeapi.Comparison {
	if o.Found == nil || o.Found.Unseen != nil || o.Layout == nil {
		return nil
	}
	return &nodeapi.Comparison{Differences: o.Found.Differences(o.Layout)}
}

// Spare counts the spare cores of each pool for which they are known.
func (o *Outcome) Spare() map[string]nodeapi.Spare {
	all := map[string]nodeapi.Spare{}
	for _, b := range o.Balances {
		if b.Unseen != nil {
			continue
		}
		spare, byNode := nodeapi.Spare{Cores: len(b.Spare)}, map[int]int{}
		for _, core := range o.Topology.Cores {
			byNode[core.Node] = 0
		}
		for _, core := range b.Spare {
			byNode[core.Node]++
		}
		if len(byNode) > 1 {
			for _, node := range slices.Sorted(maps.Keys(byNode)) {
				spare.ByNode = append(spare.ByNode, byNode[node])
			}
		}
		all[b.Name] = spare
	}
	return all
}
