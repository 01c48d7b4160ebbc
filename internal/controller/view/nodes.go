package view

import (
	"reflect"
	"sync"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
)

// nodeIndex sums the Nodes up when one has changed, and not for each admission request.
type nodeIndex struct {
	mu       sync.Mutex
	nodes    map[string]*fleet.Node
	snapshot *fleet.Fleet
}

func newNodeIndex() *nodeIndex { return &nodeIndex{nodes: map[string]*fleet.Node{}} }

// update reports whether anything changed that a policy can depend on.
func (x *nodeIndex) update(node *fleet.Node, exists bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	changed := !exists || !reflect.DeepEqual(x.nodes[node.Name], node)
	// Even an equal Node is replaced, or it would stay in memory beside the informer's.
	delete(x.nodes, node.Name)
	if exists {
		x.nodes[node.Name] = node
	}
	if changed {
		x.snapshot = nil
	}
	return changed
}

func (x *nodeIndex) fleet() fleet.Fleet {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.snapshot == nil {
		nodes := make([]fleet.Node, 0, len(x.nodes))
		for _, node := range x.nodes {
			nodes = append(nodes, *node)
		}
		x.snapshot = new(fleet.New(nodes))
	}
	return *x.snapshot
}
