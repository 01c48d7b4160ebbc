// Package outcome is what a command or a round of the daemon found and did, as a
// plain value for reports, metrics and the Node.
package outcome

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Restart is how a restart of kubelet ended.
type Restart string

// The ends of a restart.
const (
	Verified   Restart = "success"
	RolledBack Restart = "rolled_back"
	Stuck      Restart = "rollback_failed"
)

// Outcome is the result of planning, or of acting.
type Outcome struct {
	Settings *config.Config
	// Observed says that the agent got as far as looking at the node.
	Observed bool
	// Topology and Layout are nil if they could not be read. A revert has no Layout.
	Topology *cpupool.Topology
	Layout   *layout.Layout
	// Revision is that of the layout which the outcome is about.
	Revision string
	// Before is kubelet as the agent found it, and After as it left it.
	Before, After Kubelet
	// Allocatable is what the Node reports, or nil if that is not known.
	Allocatable *cpupool.Millicores

	// Steps are those that were taken, or for a plan those that apply would take.
	Steps []Step
	// NextStep describes one that is still to be taken, or is "".
	NextStep string
	// Written holds the files that were written, and stayed. Planned holds those
	// that the plan would write if nothing stopped it.
	Written, Planned []state.File
	// Restart is "" if kubelet was not restarted.
	Restart Restart
	// Handover is the node's step in a change of Nova's CPU sets, and zero if it has none.
	Handover nodeapi.Handover
	// Isolation names the fences that are in effect.
	Isolation config.Fences
	// Memory is nil if it was not measured.
	Memory *census.MemoryUse
	// Found is what the node runs with. It is nil once the agent has applied pools, unless it observes.
	Found *layout.Found
	// Balances are those of the pools that are in force, and nil but for a daemon.
	Balances []layout.Balance
	// Unfinished says that a change was left open.
	Unfinished bool
	// KubeletDown says why kubelet counts as down, or is "".
	KubeletDown string
	// HaltedBy names the node whose slot has kept this one from its turn for good, or is "".
	HaltedBy string
	// Change is the node's last change, which may be that of an earlier round.
	Change state.Change

	Findings finding.List
	// Warnings are those of the Findings that describe the node as it now is, and not how it got there.
	Warnings finding.List
	Status   nodeapi.Status
}

// Step is one action, in words.
type Step struct {
	Phase   string `json:"phase"`
	Summary string `json:"summary"`
	// Writes lists the files that it changes.
	Writes          string `json:"-"`
	RestartsKubelet bool   `json:"-"`
}

// Kubelet is what kubelet runs with, and how that compares with a layout.
type Kubelet struct {
	// Distribution is "" for a kubelet that shows no sign of one.
	Distribution, Unit  string
	Version             kubeletcfg.Version
	MainFile, DropInDir string
	// PID is 0 if no kubelet runs.
	PID int
	// Unseen says that one may run all the same, and FlagsUnknown that Want is no promise.
	Unseen, FlagsUnknown bool
	// Allocatable is that of the kubelet that runs, and Want that of the layout.
	Allocatable, Want cpupool.Millicores
	// Memory is nil unless the layout, or the one that it replaces, splits memory.
	Memory *KubeletMemory
	// Due says that kubelet or its files are not as the layout asks, and
	// RestartRequired that writing the files is not enough.
	Due, RestartRequired bool
	// Unproven says that kubelet may not have read its present files.
	Unproven bool
	// MayFailToStart says that kubelet is not Ready, and has a checkpoint that it would refuse.
	MayFailToStart bool
	// Confirmed says that nothing is due, and that the Node shows it.
	Confirmed bool
}

// KubeletMemory is the allocatable memory of the kubelet that runs and of the layout, with the layout's terms.
type KubeletMemory struct {
	Allocatable, Want ram.Bytes
	MemoryTerms
}

// MemoryTerms are what kubelet takes off the machine's ordinary memory.
type MemoryTerms struct{ SystemReserved, KubeReserved, Eviction ram.Bytes }

// IsRunning reports whether a kubelet runs.
func (k Kubelet) IsRunning() bool { return k.PID != 0 }

// Failed reports whether something was refused or went wrong.
func (o *Outcome) Failed() bool { return code.Stops(o.Findings...) }

// Acted reports whether a file or kubelet was changed.
func (o *Outcome) Acted() bool { return len(o.Written) > 0 || o.Restart != "" }

// Changes returns the writes that were made, or else those that are planned.
func (o *Outcome) Changes() []state.File {
	if len(o.Written) > 0 {
		return o.Written
	}
	return o.Planned
}
