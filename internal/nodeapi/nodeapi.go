// Package nodeapi is the schema of the annotations and labels that the agent
// writes on its Node. It is all that the agent and the controller share.
package nodeapi

import (
	"encoding/json"
	"strings"
)

// Domain prefixes every key of the project.
const Domain = "kubelet-cpu-agent.io"

// Annotations that the agent writes.
const (
	// PoolsAnnotation holds Pools as JSON.
	PoolsAnnotation = Domain + "/pools"
	// ReservationAnnotation holds a Reservation as JSON.
	ReservationAnnotation = Domain + "/reservation"
	// StatusAnnotation holds a Status as JSON.
	StatusAnnotation = Domain + "/status"
)

// CordonAnnotation marks a cordon as the agent's own, which it may lift.
const CordonAnnotation = Domain + "/cordoned"

// Annotations that an operator writes.
const (
	// PauseAnnotation stops all changes on the node, unless it is "false".
	PauseAnnotation = Domain + "/pause"
	// RetryAnnotation asks for one more try of a change that was rolled back,
	// each time that its value changes.
	RetryAnnotation = Domain + "/retry"
)

// The Leases that coordinate restarts.
const (
	// DefaultNamespace holds them unless the settings name another.
	DefaultNamespace = "kubelet-cpu-agent"
	// SlotLabel is "true" on each of them.
	SlotLabel = Domain + "/slot"
	// HaltedAnnotation, on one of them, says why the rollout has halted.
	HaltedAnnotation = Domain + "/halted"
)

const poolLabelPrefix = "pool." + Domain + "/"

// PoolLabel returns the label that is "true" on a Node with a pool of the role.
func PoolLabel(role string) string { return poolLabelPrefix + role }

// IsPoolLabel reports whether key is the PoolLabel of some role.
func IsPoolLabel(key string) bool { return strings.HasPrefix(key, poolLabelPrefix) }

// Pool is one CPU pool of a node.
type Pool struct {
	Role string `json:"role"`
	// CPUs is a list in the kernel's syntax, such as "0-3,8".
	CPUs string `json:"cpus"`
}

// Pools holds a node's pools by name.
type Pools map[string]Pool

// Reservation holds the terms of the formula as Kubernetes quantities.
type Reservation struct {
	Total          string `json:"total"`
	KubeReserved   string `json:"kubeReserved"`
	DefaultPool    string `json:"defaultPool"`
	SystemReserved string `json:"systemReserved"`
	// Memory is zero on a node that does not split its memory.
	Memory MemorySplit `json:"memory,omitzero"`
}

// MemorySplit holds Kubernetes quantities. Total is the sum of HugePages and the three shares
// of ordinary memory. VMHugePages is the part of HugePages that is Nova's.
type MemorySplit struct {
	Total       string `json:"total"`
	HugePages   string `json:"hugePages"`
	Platform    string `json:"platform"`
	Default     string `json:"default"`
	VM          string `json:"vm"`
	VMHugePages string `json:"vmHugePages"`
}

// State says how far a node is with its plan. Readers accept states that are
// not listed here, since a newer agent may write them.
type State string

// The states of a node.
const (
	Applied    State = "Applied"
	Pending    State = "Pending"
	Blocked    State = "Blocked"
	RolledBack State = "RolledBack"
	Paused     State = "Paused"
	Observing  State = "Observing"
)

// Status is the agent's word on its node.
type Status struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Revision identifies the plan that the state is about.
	Revision string `json:"revision"`
	// Isolation lists the fences that are in effect, as in "pods,host,irq".
	Isolation string `json:"isolation,omitempty"`
}

// ParseStatus returns the status among a Node's annotations, which is the zero
// one if there is none or it cannot be read.
func ParseStatus(annotations map[string]string) Status {
	return parseStatusAnnotation(annotations).Status
}

// TurnReport is the result of a turn in a rollout, for a node that could not put that
// on its slot: the rollback guard has only kubelet's credential.
type TurnReport struct {
	// ID is the time at which the slot was acquired.
	ID     string `json:"id"`
	Failed bool   `json:"failed,omitempty"`
}

// statusAnnotation is a Status with what other agents and the controller read. The
// admission policy lists the agent's annotations, so new data goes inside this one.
type statusAnnotation struct {
	Status
	Turn     TurnReport `json:"turn,omitzero"`
	Handover Handover   `json:"handover,omitzero"`
}

func parseStatusAnnotation(annotations map[string]string) statusAnnotation {
	var s statusAnnotation
	if json.Unmarshal([]byte(annotations[StatusAnnotation]), &s) != nil {
		return statusAnnotation{}
	}
	return s
}

// EncodeStatus returns the value of StatusAnnotation.
func EncodeStatus(s Status, turn TurnReport, handover Handover) string {
	return Encode(statusAnnotation{s, turn, handover})
}

// ParseTurnReport returns the report among a Node's annotations, or the zero one.
func ParseTurnReport(annotations map[string]string) TurnReport {
	return parseStatusAnnotation(annotations).Turn
}

// Encode returns a value as its annotation holds it.
func Encode[T statusAnnotation | Pools | Reservation | NovaCPUs | NovaSettings | Answer](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}
