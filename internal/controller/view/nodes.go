package view

import (
	"maps"
	"reflect"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
)

// nodeIndex parses a Node when it changes, and not for each admission request.
type nodeIndex struct {
	mu       sync.Mutex
	nodes    map[string]fleet.Node
	snapshot *fleet.Fleet
}

// update reports whether anything changed that a policy can depend on.
func (x *nodeIndex) update(n *corev1.Node, exists bool) bool {
	node := fleet.Parse(n)
	x.mu.Lock()
	defer x.mu.Unlock()
	switch {
	case !exists:
		delete(x.nodes, n.Name)
	case reflect.DeepEqual(x.nodes[n.Name], node):
		return false
	case x.nodes == nil:
		x.nodes = map[string]fleet.Node{n.Name: node}
	default:
		x.nodes[n.Name] = node
	}
	x.snapshot = nil
	return true
}

func (x *nodeIndex) fleet() fleet.Fleet {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.snapshot == nil {
		x.snapshot = new(fleet.New(slices.Collect(maps.Values(x.nodes))))
	}
	return *x.snapshot
}
