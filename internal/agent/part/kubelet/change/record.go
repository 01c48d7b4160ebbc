package change

import (
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/admission"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Record is what the agent remembers of kubelet.
type Record struct {
	// Owned holds the kubelet files that carry the agent's edits.
	Owned []state.File `json:"owned,omitempty"`
	// Running is what the kubelet that was last seen runs with.
	Running *kubeletfacts.Instance `json:"running,omitempty"`
	// Journal is set from before the first write of a change until its end.
	Journal *Journal `json:"journal,omitempty"`
	// Unverified is set while the files are ahead of the running kubelet.
	Unverified *Unverified `json:"unverified,omitempty"`
	// Failed is the last change that was rolled back.
	Failed *state.Failure `json:"failed,omitempty"`
	// Restarts and Repairs hold the last hour's restarts of kubelet, and the
	// times that the agent put back keys that someone had changed.
	Restarts []time.Time `json:"restarts,omitempty"`
	Repairs  []time.Time `json:"repairs,omitempty"`
}

// Journal holds all that is needed to finish or undo a change.
type Journal struct {
	Revision string `json:"revision"`
	// Attempt identifies the input, so that a failed one is not tried again.
	Attempt string       `json:"attempt"`
	Files   []state.File `json:"files,omitempty"`
	// Checkpoint is kubelet's cpu_manager_state, if the change sets it aside.
	// Before is what a rollback puts there.
	Checkpoint *state.File `json:"checkpoint,omitempty"`
	// Restart is nil for a change that only writes.
	Restart *Restart `json:"restart,omitempty"`
	// Memory is what the new kubelet must run with, and nil if the memory keys are not the agent's.
	Memory *kubeletfacts.Memory `json:"memory,omitempty"`
	// MemoryCheckpoint is Checkpoint for memory_manager_state. A relative path lies in kubelet's root directory.
	MemoryCheckpoint *state.File `json:"memoryCheckpoint,omitempty"`
	// Pods ran before the restart, and must outlive it.
	Pods []admission.Pod `json:"pods,omitempty"`
	// Limits are those on memory that a rollback would lower.
	Limits []Limit `json:"limits,omitempty"`
	// These three become those of the records if the change succeeds.
	Unverified *Unverified    `json:"unverified,omitempty"`
	Applied    *state.Applied `json:"applied,omitempty"`
	Owned      []state.File   `json:"owned,omitempty"`
	// Undoing is set once the change has failed.
	Undoing *state.Failure `json:"undoing,omitempty"`
	// StoppedByOthers says that it failed because someone stopped kubelet.
	StoppedByOthers bool `json:"stoppedByOthers,omitempty"`
}

// Unverified is the way back from writes that were made with --restart never, to
// the files that one kubelet process was started with.
type Unverified struct {
	KubeletID string         `json:"kubeletID"`
	Files     []state.File   `json:"files"`
	Applied   *state.Applied `json:"applied,omitempty"`
	Owned     []state.File   `json:"owned,omitempty"`
}

// Restart says how to restart kubelet and how to tell that it worked.
type Restart struct {
	Unit   string `json:"unit"`
	BootID string `json:"bootID"`
	// MainPID is the unit's before the change.
	MainPID uint32                `json:"mainPID"`
	Old     kubeletfacts.Instance `json:"old"`
	New     kubeletfacts.Runtime  `json:"new"`
	// Capacity is the CPUs that were online when the plan was made.
	Capacity cpupool.Millicores `json:"capacityMillicores"`
	// OldAllocatable is what the old files give with today's CPUs.
	OldAllocatable cpupool.Millicores `json:"oldAllocatableMillicores"`
	// OldHealthURL and NewHealthURL are "" where kubelet's port cannot be used.
	OldHealthURL string `json:"oldHealthURL,omitempty"`
	NewHealthURL string `json:"newHealthURL,omitempty"`
	// NodeName and Kubeconfig let the rollback guard reach the Node.
	NodeName   string        `json:"nodeName,omitempty"`
	Kubeconfig string        `json:"kubeconfig,omitempty"`
	WasReady   bool          `json:"wasReady,omitempty"`
	Settle     time.Duration `json:"settleNanoseconds"`
	Timeout    time.Duration `json:"timeoutNanoseconds"`
}
