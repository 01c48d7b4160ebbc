package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ConditionReady is true when nothing that the policy asks for is outstanding.
const ConditionReady = "Ready"

// Status says how far the namespace is with the policy. Its lists are cut
// short in a large cluster, and its counts are not.
type Status struct {
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// InEffect counts the workloads that have all that the policy gives them.
	// +optional
	InEffect int `json:"inEffect"`
	// Pending counts the workloads with an outstanding change.
	// +optional
	Pending int `json:"pending"`
	// Skipped counts the workloads that the policy leaves alone.
	// +optional
	Skipped int `json:"skipped"`
	// NeedRestart counts the nova-compute pods that run with other CPU sets
	// than their Node's.
	// +optional
	NeedRestart int `json:"needRestart"`

	// Workloads lists the workloads, pending ones first.
	Workloads []WorkloadStatus `json:"workloads,omitempty"`
	// ComputePods lists the nova-compute pods that lack their Node's CPU sets.
	ComputePods []ComputePodStatus `json:"computePods,omitempty"`
	// InvalidNodes lists the Nodes with an annotation that was ignored.
	InvalidNodes []NodeStatus `json:"invalidNodes,omitempty"`
}

// State says how far a workload is with the policy.
type State string

// The states of a workload.
const (
	InEffect State = "InEffect"
	Pending  State = "Pending"
	Skipped  State = "Skipped"
)

// WorkloadStatus is the state of one workload, and why.
type WorkloadStatus struct {
	Kind    string `json:"kind"`
	Name    string `json:"name"`
	State   State  `json:"state"`
	Message string `json:"message,omitempty"`
}

// ComputeState says why a nova-compute pod lacks its Node's CPU sets.
type ComputeState string

// The states of such a pod.
const (
	NeedsRestart ComputeState = "NeedsRestart"
	NoCPUSets    ComputeState = "NoCPUSets"
)

// ComputePodStatus is a nova-compute pod that lacks its Node's CPU sets.
type ComputePodStatus struct {
	Name    string       `json:"name"`
	Node    string       `json:"node"`
	State   ComputeState `json:"state"`
	Message string       `json:"message"`
}

// NodeStatus says what is wrong with a Node's annotations.
type NodeStatus struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}
