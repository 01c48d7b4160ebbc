package fleet

import (
	"encoding/json"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// NoAgent is the state of a Node that carries no status.
const NoAgent nodeapi.State = "NoAgent"

// Status is the state of a cluster's nodes.
type Status struct {
	Nodes []NodeStatus `json:"nodes"`
	// Summary counts the nodes by state.
	Summary map[nodeapi.State]int `json:"summary"`
	// Restarting names the nodes that hold a slot.
	Restarting []string `json:"restarting"`
	// Halted is why the rollout has halted, or "".
	Halted string `json:"halted"`
}

// NodeStatus is one Node's row.
type NodeStatus struct {
	Name        string        `json:"name"`
	Pools       nodeapi.Pools `json:"pools"`
	Allocatable string        `json:"allocatable"`
	nodeapi.Status
}

// Summarize reads what the agents have published.
func Summarize(nodes []corev1.Node, slots []coordinationv1.Lease) Status {
	s := Status{Nodes: []NodeStatus{}, Summary: map[nodeapi.State]int{}, Restarting: []string{}}
	for i := range nodes {
		node := &nodes[i]
		row := NodeStatus{Name: node.Name, Allocatable: kube.Allocatable(node).String(), Status: nodeapi.ParseStatus(node.Annotations)}
		if json.Unmarshal([]byte(node.Annotations[nodeapi.PoolsAnnotation]), &row.Pools) != nil || row.Pools == nil {
			row.Pools = nodeapi.Pools{}
		}
		if row.State == "" {
			row.State = NoAgent
		}
		s.Nodes = append(s.Nodes, row)
		s.Summary[row.State]++
	}
	for i := range slots {
		slot := &slots[i]
		var holder *corev1.Node
		if n := slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == Holder(slot) }); n >= 0 {
			holder = &nodes[n]
		}
		if reason := HaltReason(slot, holder); reason != "" {
			s.Halted = reason
		} else if !expired(slot) {
			s.Restarting = append(s.Restarting, Holder(slot))
		}
	}
	return s
}

// Settled reports whether some agent has reported, and none has work left that
// it will do or is kept from doing.
func (s Status) Settled() bool {
	return s.Summary[NoAgent] < len(s.Nodes) && len(s.Restarting) == 0 && s.Halted == "" &&
		s.Summary[nodeapi.Pending]+s.Summary[nodeapi.Blocked]+s.Summary[nodeapi.RolledBack] == 0
}
