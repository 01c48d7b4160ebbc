// Package state is what the agent remembers on the host: what it changed, what
// kubelet runs with, and the journal of a change that is under way.
//
// It is one file, so that ending a change and recording its result is one
// atomic write.
package state

import (
	"fmt"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// State is the content of the state file.
type State struct {
	Version int `json:"version"`
	// Applied is the last input that passed every gate and was written.
	Applied *Applied `json:"applied,omitempty"`
	// Owned holds the kubelet files that carry the agent's edits.
	Owned []File `json:"owned,omitempty"`
	// Kubelet is what one kubelet process runs with.
	Kubelet *Kubelet `json:"kubelet,omitempty"`
	// Journal is set from before the first write of a change until its end.
	Journal *Journal `json:"journal,omitempty"`
	// Unverified is set while the files are ahead of the running kubelet.
	Unverified *Unverified `json:"unverified,omitempty"`
	// Failed is the last change that was rolled back.
	Failed *Failure `json:"failed,omitempty"`
	// Restarts and Repairs hold the last hour's restarts of kubelet, and the
	// times that the agent put back keys that someone had changed.
	Restarts []time.Time `json:"restarts,omitempty"`
	Repairs  []time.Time `json:"repairs,omitempty"`
	// SlotNamespace says where the node may have a slot, to and from an agent that keeps no TurnPath.
	SlotNamespace string `json:"slotNamespace,omitempty"`
	// Node stands in for the Node while the API server cannot be reached.
	Node *Node `json:"node,omitempty"`
	// Machine is kept for pools by intent, since an offline CPU has no topology.
	Machine *Machine `json:"machine,omitempty"`
	Nova    *Nova    `json:"nova,omitempty"`
	// Outcome is the result of the last reconcile, for status --local.
	Outcome *Outcome `json:"outcome,omitempty"`
}

// Applied is enough to make a plan again without the config or the facts.
type Applied struct {
	Revision string `json:"revision"`
	// Source says where the pools came from, and Guessed that nobody chose them.
	Source  string `json:"source"`
	Guessed bool   `json:"guessed,omitempty"`
	// DefaultConfig says that the config file at the default path was in use.
	DefaultConfig bool `json:"defaultConfig,omitempty"`
	// Pools holds the offline CPUs too.
	Pools        nodeapi.Pools      `json:"pools"`
	Reserve      string             `json:"reserve"`
	KubeReserved cpupool.Millicores `json:"kubeReservedMillicores"`
	// SetsKubeReserved says that the settings gave it, and not kubelet's config.
	SetsKubeReserved bool `json:"setsKubeReserved,omitempty"`
	WholeFile        bool `json:"wholeFile,omitempty"`
	// Verified says that a kubelet has run with this or an earlier input.
	Verified bool `json:"verified,omitempty"`
}

// File is a file before and after the agent's edit. Nil means no file.
type File struct {
	Path   string `json:"path"`
	Before []byte `json:"before"`
	After  []byte `json:"after"`
}

// Runtime is what must be the same for two kubelets to count as running alike.
// System-reserved is not in it: with a CPU less, a smaller one means the same.
type Runtime struct {
	Allocatable  cpupool.Millicores `json:"allocatableMillicores"`
	KubeReserved cpupool.Millicores `json:"kubeReservedMillicores"`
	// PodCPUs are the CPUs outside reservedSystemCPUs, if that is set.
	PodCPUs string `json:"podCPUs,omitempty"`
	Static  bool   `json:"static,omitempty"`
	Strict  bool   `json:"strict,omitempty"`
	// Cgroups describes the settings that must not change under running pods.
	Cgroups string `json:"cgroups,omitempty"`
	// Rest is the digest of all other settings.
	Rest string `json:"rest"`
}

// Kubelet describes one process, which ID tells from all others.
type Kubelet struct {
	PID     int                `json:"pid"`
	ID      string             `json:"id"`
	Version kubeletcfg.Version `json:"version,omitempty"`
	Runtime Runtime            `json:"runtime"`
	// Assumed says that Runtime comes from files that changed after the process
	// started. The Node can confirm its allocatable, and nothing else.
	Assumed bool `json:"assumed,omitempty"`
}

// Journal holds all that is needed to finish or undo a change.
type Journal struct {
	Revision string `json:"revision"`
	// Attempt identifies the input, so that a failed one is not tried again.
	Attempt string `json:"attempt"`
	Files   []File `json:"files,omitempty"`
	// Checkpoint is kubelet's cpu_manager_state, if the change sets it aside.
	// Before is what a rollback puts there.
	Checkpoint *File `json:"checkpoint,omitempty"`
	// Restart is nil for a change that only writes.
	Restart *Restart `json:"restart,omitempty"`
	// These three become those of the State if the change succeeds.
	Unverified *Unverified `json:"unverified,omitempty"`
	Applied    *Applied    `json:"applied,omitempty"`
	Owned      []File      `json:"owned,omitempty"`
	// Undoing is set once the change has failed.
	Undoing *Failure `json:"undoing,omitempty"`
	// StoppedByOthers says that it failed because someone stopped kubelet.
	StoppedByOthers bool `json:"stoppedByOthers,omitempty"`
}

// Unverified is the way back from writes that were made with --restart never, to
// the files that one kubelet process was started with.
type Unverified struct {
	KubeletID string   `json:"kubeletID"`
	Files     []File   `json:"files"`
	Applied   *Applied `json:"applied,omitempty"`
	Owned     []File   `json:"owned,omitempty"`
}

// Restart says how to restart kubelet and how to tell that it worked.
type Restart struct {
	Unit   string `json:"unit"`
	BootID string `json:"bootID"`
	// MainPID is the unit's before the change.
	MainPID uint32  `json:"mainPID"`
	Old     Kubelet `json:"old"`
	New     Runtime `json:"new"`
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

// Failure is a change that did not work.
type Failure struct {
	Revision string    `json:"revision"`
	Attempt  string    `json:"attempt"`
	Time     time.Time `json:"time"`
	Cause    string    `json:"cause"`
	// Log holds kubelet's last lines.
	Log []string `json:"log,omitempty"`
	// Stuck says why kubelet did not come back after the rollback either.
	Stuck string `json:"stuck,omitempty"`
}

// Finding describes the failure.
func (f *Failure) Finding() finding.Finding {
	log := ""
	if len(f.Log) > 0 {
		log = "\nkubelet's last log lines:\n" + strings.Join(f.Log, "\n")
	}
	if f.Stuck != "" {
		return code.RollbackFailed.Error(
			fmt.Sprintf("the change to revision %s failed: %s. The previous config is restored, but kubelet does not start with it: %s%s", f.Revision, f.Cause, f.Stuck, log),
			"Fix the error in kubelet's log, and start kubelet. To try the change again afterwards, run apply --retry.")
	}
	return code.RolledBack.Error(fmt.Sprintf("revision %s was rolled back: %s%s", f.Revision, f.Cause, log),
		"Correct the config or the pools. To try the same change again, run apply --retry or give the Node's "+nodeapi.RetryAnnotation+" annotation a new value.")
}

// Node is what the agent last took from its Node.
type Node struct {
	// Profile is "" if none matched, and nil if none was ever looked for.
	Profile *string `json:"profile,omitempty"`
	Paused  bool    `json:"paused,omitempty"`
	// Retry is the value of the retry annotation.
	Retry string `json:"retry,omitempty"`
}

// Machine is the topology of every CPU that was seen online while these were present.
type Machine struct {
	Present  string `json:"present"`
	Isolated string `json:"isolated,omitempty"`
	Cores    []Core `json:"cores"`
}

// Core is a cpupool.Core.
type Core struct {
	CPUs string `json:"cpus"`
	Node int    `json:"node"`
}

// Nova is what the agent has told Nova.
type Nova struct {
	Offered nodeapi.NovaCPUs `json:"offered"`
	// File is the nova.conf.d file that the agent wrote, if any.
	File string `json:"file,omitempty"`
	// Changed is when Offered last changed. A nova-compute that is older may
	// still hold the Withdrawn CPUs.
	Changed   time.Time `json:"changed"`
	Withdrawn string    `json:"withdrawn,omitempty"`
	// Unsettled says that such a nova-compute may still run.
	Unsettled bool `json:"unsettled,omitempty"`
}

// Outcome is how a reconcile ended.
type Outcome struct {
	Status   nodeapi.Status `json:"status"`
	Since    time.Time      `json:"since"`
	Findings finding.List   `json:"findings,omitempty"`
}

// LastHour returns those of the times that lie in the hour before now.
func LastHour(times []time.Time, now time.Time) []time.Time {
	var recent []time.Time
	for _, t := range times {
		// A time far ahead comes from a clock that has since been set back.
		if now.Sub(t).Abs() < time.Hour {
			recent = append(recent, t)
		}
	}
	return recent
}
