package rollout

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// NoAgent is the state of a Node that carries no status.
const NoAgent nodeapi.State = "NoAgent"

// Fleet is the state of a cluster's nodes.
type Fleet struct {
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
	// Memory is zero on a node that does not split its memory.
	Memory nodeapi.MemorySplit `json:"memory,omitzero"`
	nodeapi.Status
	// Handover is the node's step in a change of Nova's CPU sets, if it has one.
	Handover nodeapi.HandoverStep `json:"handover,omitempty"`
}

// Summarize reads what the agents have published.
func (seen *Sightings) Summarize(nodes []corev1.Node, slots []coordinationv1.Lease) Fleet {
	s := Fleet{Nodes: []NodeStatus{}, Summary: map[nodeapi.State]int{}, Restarting: []string{}}
	for i := range nodes {
		node := &nodes[i]
		row := NodeStatus{Name: node.Name, Allocatable: kube.Allocatable(node).String(), Status: nodeapi.ParseStatus(node.Annotations)}
		if json.Unmarshal([]byte(node.Annotations[nodeapi.PoolsAnnotation]), &row.Pools) != nil || row.Pools == nil {
			row.Pools = nodeapi.Pools{}
		}
		var terms nodeapi.Reservation
		if json.Unmarshal([]byte(node.Annotations[nodeapi.ReservationAnnotation]), &terms) == nil {
			row.Memory = terms.Memory
		}
		row.Handover = nodeapi.ParseHandover(node.Annotations).Step
		if row.State == "" {
			row.State = NoAgent
		}
		s.Nodes = append(s.Nodes, row)
		s.Summary[row.State]++
	}
	findHolder := func(name string) (*corev1.Node, error) {
		if i := slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == name }); i >= 0 {
			return &nodes[i], nil
		}
		return nil, nil
	}
	seen.see(slots)
	for i := range slots {
		switch standing, reason, _ := seen.judge(&slots[i], time.Now(), findHolder); {
		case standing == halting:
			s.Halted = reason
		case standing == doubtful && s.tellsOfSilent(Holder(&slots[i])):
			s.Halted = Holder(&slots[i]) + wentSilent
		case standing != free:
			s.Restarting = append(s.Restarting, Holder(&slots[i]))
		}
	}
	return s
}

// tellsOfSilent reports whether a waiting node, which has watched the slot for longer, has halted for its holder.
func (s Fleet) tellsOfSilent(holder string) bool {
	return slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return strings.HasSuffix(n.Reason, ": "+holder+wentSilent) })
}

// Settled reports whether some agent has reported, and none has work left that
// it will do or is kept from doing.
func (s Fleet) Settled() bool {
	return s.Summary[NoAgent] < len(s.Nodes) && len(s.Restarting) == 0 && s.Halted == "" &&
		s.Summary[nodeapi.Pending]+s.Summary[nodeapi.Blocked]+s.Summary[nodeapi.RolledBack] == 0 &&
		!s.HasHandover()
}

// HasHandover reports whether some node is in a change of Nova's CPU sets.
func (s Fleet) HasHandover() bool {
	return slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.Handover != "" })
}
