package nova

import (
	"fmt"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Record is what the agent has told Nova, what it has seen of nova-compute, and the handover that is under way.
type Record struct {
	// Offer is nil until Nova has been given sets.
	Offer *Offer `json:"offer,omitempty"`
	// Before is what Nova had before the sets last changed.
	Before *nodeapi.NovaSettings `json:"before,omitempty"`
	// Computes are the nova-compute processes that were last seen. They stay while none runs.
	Computes []Compute `json:"computes,omitempty"`
	// Written is the modification time of the agent's file when it had just written
	// that. For as long as it is so, a process that is not in Computes has read that file.
	Written time.Time `json:"written,omitzero"`
	Site
	Handover *Handover `json:"handover,omitempty"`
	Failed   *Failure  `json:"failed,omitempty"`
}

// Offer is what the agent has told Nova.
type Offer struct {
	Offered nodeapi.NovaSettings `json:"offered"`
	// File is the nova.conf.d file that the agent wrote, if any.
	File string `json:"file,omitempty"`
	// Changed is when Offered last changed. A nova-compute that is older may
	// still hold the Withdrawn CPUs.
	Changed   time.Time `json:"changed"`
	Withdrawn string    `json:"withdrawn,omitempty"`
	// Unsettled says that such a nova-compute may still run.
	Unsettled bool `json:"unsettled,omitempty"`
}

// Compute is one nova-compute process, which ID tells from all others.
type Compute struct {
	PID int    `json:"pid"`
	ID  string `json:"id"`
	// Sets are those that it runs with, and nil if that is not certain.
	Sets *nodeapi.NovaSettings `json:"sets,omitempty"`
	// CPUs are all on which it may put a guest.
	CPUs string `json:"cpus"`
	// Pages are the huge pages that the machine had when the process was first seen.
	Pages string `json:"pages,omitempty"`
	// Memory is what it has read at its start, from the site's files or from the agent's, and nil if that is not certain.
	Memory *nodeapi.NovaMemory `json:"memory,omitempty"`
}

// Handover is a change of Nova's sets that keeps the node's turn until it has ended.
type Handover struct {
	ID       string    `json:"id"`
	Since    time.Time `json:"since"`
	Revision string    `json:"revision"`
	// Wanted are the sets that it is to end with.
	Wanted nodeapi.NovaSettings `json:"wanted"`
	// Cloud says that the controller disables the compute service.
	Cloud bool `json:"cloud,omitempty"`
	// Unit is the one that the agent restarts, and Pod says that the controller
	// replaces the pod. With neither, the restart is left to a person.
	Unit string `json:"unit,omitempty"`
	Pod  bool   `json:"pod,omitempty"`

	// Restart is the last one that was made or asked for.
	Restart *Restart `json:"restart,omitempty"`
	// HasFailed says that it is being undone, and Restore holds the sets for that until they are offered.
	HasFailed bool                  `json:"hasFailed,omitempty"`
	Restore   *nodeapi.NovaSettings `json:"restore,omitempty"`
	// IsClosing says that all that is left is to enable the service.
	IsClosing bool `json:"isClosing,omitempty"`
}

// Restart is a restart of nova-compute.
type Restart struct {
	// Sets and the time at which they were Offered tell it from a restart for another change.
	Sets    nodeapi.NovaSettings `json:"sets"`
	Offered time.Time            `json:"offered"`
	// PodUID is that of the pod which is to be replaced, if there is one.
	PodUID string `json:"podUID,omitempty"`
}

// Failure is a handover that was undone.
type Failure struct {
	Wanted nodeapi.NovaSettings `json:"wanted"`
	Cause  string               `json:"cause"`
	// Stuck says why nova-compute did not come back with the earlier sets either.
	Stuck string `json:"stuck,omitempty"`
}

// Finding describes the failure.
func (f *Failure) Finding() finding.Finding {
	if f.Stuck != "" {
		return code.NovaRollbackFailed.Error(
			fmt.Sprintf("the change of Nova's CPU sets or memory failed: %s. The earlier sets are restored, but %s", f.Cause, f.Stuck),
			"Fix what nova-compute's log names, and start it. To try the change again, "+nodeapi.HowToRetry)
	}
	return code.NovaRolledBack.Error("the change of Nova's CPU sets or memory was rolled back: "+f.Cause,
		"Change the pools, or remove that cause. To try the same sets again, "+nodeapi.HowToRetry)
}
