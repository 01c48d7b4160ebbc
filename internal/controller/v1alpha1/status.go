package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// The conditions of a policy.
const (
	// ConditionReady is true when nothing that the policy asks for is outstanding.
	ConditionReady = "Ready"
	// ConditionCloudReachable says whether the controller's last use of OpenStack
	// worked. Only a policy that uses a cloud has it.
	ConditionCloudReachable = "CloudReachable"
)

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
	// or memory settings than their Node's.
	// +optional
	NeedRestart int `json:"needRestart"`
	// Wired counts the DaemonSets whose new pods start only while the controller runs.
	// +optional
	Wired int `json:"wired"`

	// Workloads lists the workloads, pending ones first.
	Workloads []WorkloadStatus `json:"workloads,omitempty"`
	// ComputePods lists the nova-compute pods that lack their Node's CPU sets or
	// memory settings.
	ComputePods []ComputePodStatus `json:"computePods,omitempty"`
	// Handovers lists the Nodes whose Nova CPU sets are changing.
	Handovers []HandoverStatus `json:"handovers,omitempty"`
	// InvalidNodes lists the Nodes with an annotation that was ignored.
	InvalidNodes []NodeStatus `json:"invalidNodes,omitempty"`

	// InheritedGeneration is the generation of the policy that an older
	// controller last acted on, or 0. While the policy is at that generation,
	// what only newer controllers add restarts no pods.
	InheritedGeneration *int64 `json:"inheritedGeneration,omitempty"`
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

// ComputeState says why a nova-compute pod lacks its Node's settings.
type ComputeState string

// The states of such a pod.
const (
	NeedsRestart ComputeState = "NeedsRestart"
	NoCPUSets    ComputeState = "NoCPUSets"
	NotWired     ComputeState = "NotWired"
	// MemoryNotWired is a pod that has its CPU sets, on a Node that also splits its memory.
	MemoryNotWired ComputeState = "MemoryNotWired"
)

// ComputePodStatus is a nova-compute pod that lacks its Node's CPU sets or
// memory settings.
type ComputePodStatus struct {
	Name    string       `json:"name"`
	Node    string       `json:"node"`
	State   ComputeState `json:"state"`
	Message string       `json:"message"`
}

// HandoverStatus says how far a Node is with a change of its Nova CPU sets.
type HandoverStatus struct {
	Node string `json:"node"`
	// Step is the step that the Node's agent has reached.
	Step string `json:"step"`
	// Since is when the handover began, by the Node's clock.
	Since *metav1.Time `json:"since,omitempty"`
	// Service is what the controller has seen of the compute service: Waiting,
	// Quiet, Confirmed or Released.
	Service string `json:"service,omitempty"`
	// Message says what the step waits for.
	Message string `json:"message"`
}

// NodeStatus says what is wrong with a Node's annotations.
type NodeStatus struct {
	Name    string `json:"name"`
	Message string `json:"message"`
}
