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
	// StatusAnnotation holds a Report as JSON.
	StatusAnnotation = Domain + "/status"
)

// What keeps new pods off a Node. Both taints have the effect NoSchedule.
const (
	// ChangingTaint is on the Node while the agent restarts kubelet.
	ChangingTaint = Domain + "/changing"
	// JoiningTaint is one that kubelet may register with. The agent removes it once the node has its pools.
	JoiningTaint = Domain + "/joining"
	// CordonAnnotation marks a cordon as that of an agent which could not taint, and which it may lift.
	CordonAnnotation = Domain + "/cordoned"
)

// Annotations that an operator writes.
const (
	// PauseAnnotation stops all changes on the node, unless it is "false".
	PauseAnnotation = Domain + "/pause"
	// RetryAnnotation asks for one more try of a change that was rolled back,
	// each time that its value changes.
	RetryAnnotation = Domain + "/retry"
	// AllowAnnotation holds an Allowance as JSON. The agent removes it once it is spent.
	AllowAnnotation = Domain + "/allow"
)

// HowToRetry ends a remedy.
const HowToRetry = "run apply --retry or give the Node's " + RetryAnnotation + " annotation a new value."

// Allowance lets one change of one node go ahead despite some findings.
type Allowance struct {
	// Revision is that of the change, as the node's Status has it.
	Revision string   `json:"revision"`
	Codes    []string `json:"codes"`
}

// ParseAllowance returns the zero Allowance for text that is none.
func ParseAllowance(text string) Allowance {
	var a Allowance
	if json.Unmarshal([]byte(text), &a) != nil {
		return Allowance{}
	}
	return a
}

// AgentName is that of the agent's service account, and the value of its pods' label app.kubernetes.io/name.
const AgentName = "kubelet-cpu-agent"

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

// Encode returns a value as its annotation holds it.
func Encode[T Report | Pools | Reservation | NovaCPUs | NovaSettings | Answer | Allowance](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}
