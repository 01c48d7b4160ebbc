package vswitch

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Record is what the agent has seen of the switch, and what it has done to it.
type Record struct {
	// Seen are the CPUs that the switch had when it last answered.
	Seen string `json:"seen,omitempty"`
	// Kept is nil unless the agent keeps the mask to a pool.
	Kept *Kept `json:"kept,omitempty"`
	Move *Move `json:"move,omitempty"`
	// Failed are those of the wanted layout and of the applied one, to which the node would otherwise go back.
	Failed []Failure `json:"failed,omitempty"`
}

// Kept is a mask that the agent looks after.
type Kept struct {
	CPUs string `json:"cpus"`
	// Original is the mask that the switch had before, and "" if it had none.
	Original string `json:"original,omitempty"`
	// WasReplaced says that the agent has once put the mask back over someone else's.
	WasReplaced bool `json:"wasReplaced,omitempty"`
}

// Move is saved before a mask is written, and stays until that is verified or undone.
type Move struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Revision string `json:"revision,omitempty"`
	// HadThreads says that there were poll threads before, and Queues are those that they polled.
	HadThreads bool        `json:"hadThreads,omitempty"`
	Queues     []ovs.Queue `json:"queues,omitempty"`
	// HasFailed says that From is to be restored.
	HasFailed bool `json:"hasFailed,omitempty"`
}

// Failure is a mask that did not work.
type Failure struct {
	CPUs  string `json:"cpus"`
	Cause string `json:"cause"`
}

func (f Failure) finding() finding.Finding {
	return code.MaskRolledBack.Error(fmt.Sprintf("the move of the poll threads to CPUs %s was rolled back: %s", f.CPUs, f.Cause),
		"Look into ovs-vswitchd's log, or change the pools. To try the same CPUs again, "+nodeapi.HowToRetry)
}

// Standing implements plan.Part.
func (*Part) Standing(r Record) plan.Standing {
	return plan.Standing{KeepsTurn: r.Move != nil && !r.Move.HasFailed, HasFailed: len(r.Failed) > 0}
}

// Retry implements plan.Part.
func (*Part) Retry(r Record) Record {
	r.Failed = nil
	if r.Kept != nil {
		r.Kept = &Kept{CPUs: r.Kept.CPUs, Original: r.Kept.Original}
	}
	return r
}

// Recover leaves a move to Ongoing, so that a switch which does not answer holds up no other part.
func (*Part) Recover(context.Context, plan.Site, plan.Tx[Record]) error { return nil }

// failures returns those of the masks with one of these sets of CPUs.
func (r Record) failures(pools ...cpuset.CPUSet) []Failure {
	var found []Failure
	for _, f := range r.Failed {
		if slices.ContainsFunc(pools, layout.CPUs(f.CPUs).Equals) {
			found = append(found, f)
		}
	}
	return found
}

func (r Record) keptCPUs() cpuset.CPUSet {
	if r.Kept == nil {
		return cpuset.New()
	}
	return layout.CPUs(r.Kept.CPUs)
}

// keeping returns the record of a switch that has gone from one mask to some CPUs.
func (r Record) keeping(from string, cpus cpuset.CPUSet) Record {
	kept := Kept{CPUs: cpus.String(), Original: from}
	if r.Kept != nil {
		kept.Original = r.Kept.Original
		kept.WasReplaced = r.Kept.CPUs == kept.CPUs && (r.Kept.WasReplaced || from != "")
	}
	r.Kept, r.Move = &kept, nil
	return r
}
