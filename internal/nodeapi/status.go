package nodeapi

import "encoding/json"

// State says how far a node is with its plan. Readers accept states that are
// not listed here, since a newer agent may write them.
type State string

// The states of a node.
const (
	Applied     State = "Applied"
	Applying    State = "Applying"
	Pending     State = "Pending"
	Blocked     State = "Blocked"
	RolledBack  State = "RolledBack"
	KubeletDown State = "KubeletDown"
	Paused      State = "Paused"
	Observing   State = "Observing"
)

// States returns every state that this agent writes.
func States() []State {
	return []State{Applied, Applying, Pending, Blocked, RolledBack, KubeletDown, Paused, Observing}
}

// Status is the agent's word on its node.
type Status struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Code is that of the finding behind the Reason. It is "" if nothing holds the node up, or would.
	Code string `json:"code,omitempty"`
	// FallsShort says that a Pending node has done all that it can. What is missing is for a person, and holds up no other node.
	FallsShort bool `json:"fallsShort,omitempty"`
	// HaltedBy names the Node whose slot halts the rollout, on a node that waits for that reason.
	HaltedBy string `json:"haltedBy,omitempty"`
	// Revision identifies the plan that the state is about.
	Revision string `json:"revision"`
	// Isolation lists the fences that are in effect, as in "pods,host,irq".
	Isolation string `json:"isolation,omitempty"`
}

// IsDone reports whether the agent has no step left to take.
func (s Status) IsDone() bool { return s.State == Applied || s.State == Pending && s.FallsShort }

// Details is what an agent says beside its Status.
type Details struct {
	Version string `json:"version,omitempty"`
	InPod   bool   `json:"inPod,omitempty"`
	// Stopped says that the agent has ended, so that nobody keeps the status current.
	Stopped bool `json:"stopped,omitempty"`
	// SawAllocatable is the Node's allocatable CPU as the agent last read it.
	SawAllocatable string `json:"sawAllocatable,omitempty"`
	// Config is the ID of the config that is in force, and Rejected a newer one that could not be used.
	Config   string    `json:"config,omitempty"`
	Rejected Rejection `json:"rejected,omitzero"`
	// Soaked says that the node is a canary, and has run Config, healthy, for as long as that asks.
	Soaked bool `json:"soaked,omitempty"`
	// Source names where the pools come from: a file, or a profile of the config.
	Source string `json:"source,omitempty"`
	// Planned are the pools that the node is to have. They are left out once it has them.
	Planned Pools `json:"plannedPools,omitempty"`
	// Found is there while the agent observes, and Today until it has applied any pools.
	Found *Found      `json:"found,omitempty"`
	Today *Comparison `json:"today,omitempty"`
	// Spare has each pool for which the daemon knows that, by name.
	Spare map[string]Spare `json:"spare,omitempty"`
	// Obstacles stop the node's change, and Warnings do not.
	Obstacles []Remark `json:"obstacles,omitempty"`
	Warnings  []Remark `json:"warnings,omitempty"`
	Proposal  Proposal `json:"proposal,omitzero"`
}

// Rejection is a config file that the agent cannot use. Config is "" if the file is not even YAML.
type Rejection struct {
	Config string `json:"config,omitempty"`
	Cause  string `json:"cause"`
}

// Remark is a finding, cut to a size that suits an annotation.
type Remark struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Remedy  string `json:"remedy,omitempty"`
}

// Proposal is what the agent would do if the proposed config were in force.
type Proposal struct {
	// Config is the proposed config's ID, or "" if the file is not even YAML.
	Config string `json:"config,omitempty"`
	Effect Effect `json:"effect"`
	// Restarts names the programs that would be restarted, in order.
	Restarts []string `json:"restarts,omitempty"`
	// Changes say what would change from what to what.
	Changes []string `json:"changes,omitempty"`
	// Obstacles are what would stop the change, such as the pods or guests that are in the way.
	Obstacles []Remark `json:"obstacles,omitempty"`
	// Warnings are those that the config in force does not have.
	Warnings []Remark `json:"warnings,omitempty"`
}

// Effect is the most that a proposed config would do to a node.
type Effect string

// The effects.
const (
	WouldKeep    Effect = "NoChange"
	WouldChange  Effect = "LiveChange"
	WouldRestart Effect = "Restart"
	WouldWait    Effect = "Wait"
	WouldRefuse  Effect = "Refuse"
)

// TurnReport is the result of a turn in a rollout, for a node that could not put that
// on its slot: the rollback guard has only kubelet's credential.
type TurnReport struct {
	// ID is the time at which the slot was acquired.
	ID     string `json:"id"`
	Failed bool   `json:"failed,omitempty"`
}

// Report is the value of StatusAnnotation. The admission policy lists the agent's
// annotations, so new data goes inside this one.
type Report struct {
	Status
	Details
	Turn     TurnReport `json:"turn,omitzero"`
	Handover Handover   `json:"handover,omitzero"`
}

// ParseReport returns the report among a Node's annotations, which is the zero
// one if there is none or it cannot be read.
func ParseReport(annotations map[string]string) Report {
	var r Report
	if json.Unmarshal([]byte(annotations[StatusAnnotation]), &r) != nil {
		return Report{}
	}
	return r
}

// ParseStatus returns the Status of ParseReport.
func ParseStatus(annotations map[string]string) Status { return ParseReport(annotations).Status }

// ParseTurnReport returns the Turn of ParseReport.
func ParseTurnReport(annotations map[string]string) TurnReport { return ParseReport(annotations).Turn }
