package rollout

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// The states that are worked out from a Node, and that no agent writes.
const (
	// NoAgent is the state of a Node that carries no status.
	NoAgent nodeapi.State = "NoAgent"
	// Stale is the state of one whose status nobody keeps current.
	Stale nodeapi.State = "Stale"
)

// Fleet is the state of a cluster's nodes.
type Fleet struct {
	Nodes []NodeStatus `json:"nodes"`
	// Summary counts the nodes by state.
	Summary map[nodeapi.State]int `json:"summary"`
	// Restarting names the nodes that hold a slot.
	Restarting []string `json:"restarting"`
	// Halted is why the rollout has halted, or "".
	Halted string `json:"halted"`

	// haltedBy holds each node whose slot halts the rollout, and whether it does so for a rollback that it has recorded there.
	haltedBy map[string]bool
}

// NodeStatus is one Node's row.
type NodeStatus struct {
	Name        string        `json:"name"`
	Pools       nodeapi.Pools `json:"pools"`
	Allocatable string        `json:"allocatable"`
	// Memory is zero on a node that does not split its memory.
	Memory nodeapi.MemorySplit `json:"memory,omitzero"`
	nodeapi.Status
	nodeapi.Details
	// Handover is the node's step in a change of Nova's CPU sets, if it has one.
	Handover nodeapi.HandoverStep `json:"handover,omitempty"`

	// mayBeStarting says that the agent's pod is not Ready, on a Node that could start it.
	mayBeStarting bool
}

func newRow(node *corev1.Node) NodeStatus {
	report := nodeapi.ParseReport(node.Annotations)
	row := NodeStatus{
		Name: node.Name, Allocatable: kube.Allocatable(node).String(), Memory: reservationOf(node).Memory,
		Status: report.Status, Details: report.Details, Handover: report.Handover.Step,
	}
	if json.Unmarshal([]byte(node.Annotations[nodeapi.PoolsAnnotation]), &row.Pools) != nil || row.Pools == nil {
		row.Pools = nodeapi.Pools{}
	}
	if maps.Equal(row.Planned, row.Pools) {
		row.Planned = nil
	}
	row.State = cmp.Or(row.State, NoAgent)
	return row
}

func reservationOf(node *corev1.Node) nodeapi.Reservation {
	var terms nodeapi.Reservation
	if json.Unmarshal([]byte(node.Annotations[nodeapi.ReservationAnnotation]), &terms) != nil {
		return nodeapi.Reservation{}
	}
	return terms
}

// Summarize reads what the agents have published. Agents are their pods, as far as those are known.
// Holders are Nodes that hold a slot and get no row. A holder that is in neither list counts as deleted.
func (seen *Sightings) Summarize(nodes []corev1.Node, slots []coordinationv1.Lease, agents []corev1.Pod, holders ...corev1.Node) Fleet {
	s := Fleet{Nodes: []NodeStatus{}, Summary: map[nodeapi.State]int{}, Restarting: []string{}, haltedBy: map[string]bool{}}
	for i := range nodes {
		s.Nodes = append(s.Nodes, newRow(&nodes[i]))
	}
	findHolder := func(name string) (*corev1.Node, error) {
		for _, list := range [][]corev1.Node{nodes, holders} {
			if i := slices.IndexFunc(list, func(node corev1.Node) bool { return node.Name == name }); i >= 0 {
				return &list[i], nil
			}
		}
		return nil, nil
	}
	seen.see(slots)
	for i := range slots {
		holder := Holder(&slots[i])
		switch standing, reason, _ := seen.judge(&slots[i], time.Now(), findHolder); {
		case standing == halting:
			s.Halted, s.haltedBy[holder] = reason, haltReason(&slots[i]) != ""
		case standing == doubtful && s.tellsOfSilent(holder):
			s.Halted, s.haltedBy[holder] = holder+wentSilent, false
		case standing != free:
			s.Restarting = append(s.Restarting, holder)
		}
	}
	unready := nodesWithoutReadyPod(agents)
	for i, row := range s.Nodes {
		forRollback, halts := s.haltedBy[row.Name]
		// A restart moves allocatable, and makes pods unready for a moment.
		isAtWork := slices.Contains(s.Restarting, row.Name) || row.State == nodeapi.Applying && (!halts || forRollback)
		s.Nodes[i] = row.checked(&nodes[i], signs{isAtWork: isAtWork, podIsUnready: unready[row.Name], wentSilent: halts && !forRollback})
		s.Summary[s.Nodes[i].State]++
	}
	return s
}

// tellsOfSilent reports whether a waiting node, which has watched the slot for longer, has halted for its holder.
func (s Fleet) tellsOfSilent(holder string) bool {
	return slices.ContainsFunc(s.Nodes, func(n NodeStatus) bool { return n.HaltedBy == holder })
}
