package nodeapi

import (
	"encoding/json"
	"time"
)

// A handover is a change of a node's Nova CPU sets. The agent leads it, and says in its
// Node's status annotation which step it has reached. The controller cannot write to
// Nodes, so it answers on the Node's nova-compute pod. Each side only ever describes how
// things stand, so either can be restarted at any time.

// HandoverStep is how far a handover is. Readers accept steps that are not listed here.
type HandoverStep string

// The steps that a node takes in its turn. During them the compute service is to be disabled.
const (
	// StepDisable waits for the service to be disabled, and for its builds and migrations to end.
	StepDisable HandoverStep = "DisablingService"
	// StepRestart waits for nova-compute to be restarted with the Node's sets.
	StepRestart HandoverStep = "RestartingNova"
	// StepVerify waits for proof that nova-compute is up with the sets, and that no guest is in the way.
	StepVerify HandoverStep = "VerifyingNova"
	// StepMove moves floating guests, and lets kubelet take its CPUs.
	StepMove HandoverStep = "MovingCPUs"
)

// The steps during which the compute service is to be enabled.
const (
	// StepEnable waits for the service to be enabled again. It is the last step of the turn.
	StepEnable HandoverStep = "EnablingService"
	// StepAwaitRestart waits, outside the turn, for a nova-compute that runs with the sets.
	StepAwaitRestart HandoverStep = "AwaitingRestart"
	// StepAwaitGuests waits, outside the turn, for floating guests to leave CPUs that are no longer shared.
	StepAwaitGuests HandoverStep = "AwaitingGuests"
)

// HandoverSteps returns the steps that this version knows.
func HandoverSteps() []HandoverStep {
	return []HandoverStep{StepDisable, StepRestart, StepVerify, StepMove, StepEnable, StepAwaitRestart, StepAwaitGuests}
}

// NeedsDisable reports whether the compute service is to take no new guests.
func (s HandoverStep) NeedsDisable() bool {
	return s == StepDisable || s == StepRestart || s == StepVerify || s == StepMove
}

// Handover is a node's word on its handover. It is zero while there is none.
type Handover struct {
	// ID tells one turn's handover from every other. It is "" outside the turn.
	ID   string       `json:"id,omitempty"`
	Step HandoverStep `json:"step"`
	// Since is when the turn's handover began, by the node's clock.
	Since time.Time `json:"since,omitzero"`
	// RestartPod is the UID of the Node's own nova-compute pod, if that is to be replaced.
	RestartPod string `json:"restartPod,omitempty"`
}

// ParseHandover returns the handover among a Node's annotations, or the zero one. It reads
// nothing else of the status, so that no fault there hides a handover from the controller.
func ParseHandover(annotations map[string]string) Handover {
	var report struct {
		Handover Handover `json:"handover"`
	}
	if json.Unmarshal([]byte(annotations[StatusAnnotation]), &report) != nil {
		return Handover{}
	}
	return report.Handover
}

// AnswerAnnotation, on a nova-compute pod, holds an Answer as JSON. A pod has it while
// the policy has spec.cloud, and else only while its Node's handover has an ID.
const AnswerAnnotation = Domain + "/handover"

// AnswerVersion is the format of an Answer.
const AnswerVersion = 1

// Answer is the controller's word to the agent of a pod's Node.
type Answer struct {
	Version int `json:"version"`
	// Cloud says that the controller disables the compute service for a handover,
	// and Restarts that it also replaces the pod when the Node asks.
	Cloud    bool `json:"cloud,omitempty"`
	Restarts bool `json:"restarts,omitempty"`

	// ID is that of the handover which the rest is about, or "".
	ID      string       `json:"id,omitempty"`
	Service ServiceState `json:"service,omitempty"`
	// Sets and Memory are the Node's, as the controller knew them when it looked at OpenStack.
	Sets   NovaCPUs   `json:"sets,omitzero"`
	Memory NovaMemory `json:"memory,omitzero"`
	// Message says in a sentence what keeps Service from its next state.
	Message string `json:"message,omitempty"`
}

// ServiceState is what the controller has seen of a Node's compute service.
type ServiceState string

// The states of a compute service.
const (
	// ServiceWaiting: OpenStack does not answer, the service is not yet as the step asks,
	// builds or migrations are under way, or the pod cannot be replaced safely.
	ServiceWaiting ServiceState = "Waiting"
	// ServiceQuiet: it is disabled, and a restart would interrupt nothing.
	ServiceQuiet ServiceState = "Quiet"
	// ServiceConfirmed: it is quiet and up, and Placement's totals are those of the sets.
	ServiceConfirmed ServiceState = "Confirmed"
	// ServiceReleased: the controller's own disable is lifted. Someone else's may remain.
	ServiceReleased ServiceState = "Released"
)

// ParseAnswer returns the answer among a pod's annotations, and whether there is one that can be read.
func ParseAnswer(annotations map[string]string) (Answer, bool) {
	var a Answer
	if json.Unmarshal([]byte(annotations[AnswerAnnotation]), &a) != nil || a.Version != AnswerVersion {
		return Answer{}, false
	}
	return a, true
}
