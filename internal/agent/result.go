package agent

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// RestartResult is how a restart of kubelet ended.
type RestartResult string

// The ends of a restart.
const (
	RestartVerified   RestartResult = "success"
	RestartRolledBack RestartResult = "rolled_back"
	RestartStuck      RestartResult = "rollback_failed"
)

// Result is what a plan or a reconcile found and did.
type Result struct {
	Config *config.Config
	// Plan is the one that was acted on, and Final the one made after that.
	// Both are nil if the agent did not get as far.
	Plan, Final *plan.Plan
	// Findings are Final's, and those of acting.
	Findings finding.List
	Status   nodeapi.Status

	// Written holds the files that were written, and stayed.
	Written []state.File
	// Restart is "" if kubelet was not restarted.
	Restart RestartResult
	// Published says that the Node carries the pools.
	Published bool
	// Allocatable is what the Node reports, or nil if that is not known.
	Allocatable *cpupool.Millicores

	// again asks the daemon for another round soon.
	again bool
	// The files that the result depends on: the host's, and this machine's.
	hostFiles, localFiles []string
}

// Failed reports whether something was refused or went wrong.
func (r *Result) Failed() bool { return len(r.Findings.Errors()) > 0 }

func (r *Result) add(found ...finding.Finding) {
	for _, f := range found {
		if !slices.Contains(r.Findings, f) {
			r.Findings = append(r.Findings, f)
		}
	}
}

// fail records an error, if there is one.
func (r *Result) fail(err error) {
	if err == nil {
		return
	}
	r.add(finding.From(err, "restart-failed", "The files are as they were. The daemon tries again."))
	switch {
	case r.Findings.Has("rollback-failed"):
		r.Restart = RestartStuck
	case r.Findings.Has("rolled-back"):
		r.Restart = RestartRolledBack
	}
}

func (r *Result) watch(names ...string) { r.hostFiles = append(r.hostFiles, names...) }

func (r *Result) watchLocal(name string) {
	if name != "" {
		r.localFiles = append(r.localFiles, name)
	}
}

// waiting lists the errors that time alone usually clears.
var waiting = []string{
	"change-unfinished", "cordon-failed", "edit-conflict", "facts-missing", "kubelet-unsettled", "locked",
	"nova-holds-cpus", "pods-unknown", "profile-unknown", "rollout-halted", "staggered", "waiting-for-slot",
}

// conclude settles Findings and Status.
func (r *Result) conclude() {
	p := r.Final
	if p != nil {
		r.add(p.Findings...)
		r.Status.Revision = p.Revision()
	}
	errs := r.Findings.Errors()
	because := func(state nodeapi.State, matches func(finding.Finding) bool) bool {
		i := slices.IndexFunc(errs, matches)
		if i >= 0 {
			line, _, _ := strings.Cut(errs[i].Message, "\n")
			r.Status.State, r.Status.Reason = state, fmt.Sprintf("%s: %.900s", errs[i].Code, line)
		}
		return i >= 0
	}
	switch {
	case because(nodeapi.RolledBack, func(f finding.Finding) bool { return f.Code == "rolled-back" || f.Code == "rollback-failed" }):
	case because(nodeapi.Paused, func(f finding.Finding) bool { return f.Code == "paused" }):
	case because(nodeapi.Blocked, func(f finding.Finding) bool { return !slices.Contains(waiting, f.Code) }):
	case because(nodeapi.Pending, func(finding.Finding) bool { return true }):
	case p == nil || p.Running == nil && !r.Published:
		r.Status.State, r.Status.Reason = nodeapi.Pending, "kubelet-down: no kubelet runs"
	case p.Due():
		r.Status.State, r.Status.Reason = nodeapi.Pending, "restart-due: kubelet does not run with the planned values"
	case p.Findings.Has("running-unknown"):
		r.Status.State, r.Status.Reason = nodeapi.Pending, "running-unknown: kubelet's files are newer than kubelet"
	default:
		r.Status.State, r.Status.Reason = nodeapi.Applied, "allocatable CPU is "+p.Want.Allocatable.String()
	}
	r.addNotes()
}

// addNotes puts the warnings that need an operator where status shows them.
func (r *Result) addNotes() {
	if r.Findings.Has("nova-restart-due") {
		r.Status.Reason += "; nova-compute needs a restart"
	}
	if r.Findings.Has("settings-invalid") && !r.Findings.Errors().Has("settings-invalid") {
		r.Status.Reason += "; the config is invalid, so the last good one is in force"
	}
}

// observing turns the status into what the agent would do.
func (r *Result) observing() {
	p, reason := r.Final, "nothing to change"
	var paths []string
	for _, f := range r.Changes() {
		paths = append(paths, f.Path)
	}
	switch {
	case r.Failed():
		r.Status.State, r.Status.Reason = nodeapi.Observing, "would refuse: "+r.Status.Reason
		return
	case p.Restarts(r.Config):
		reason = fmt.Sprintf("would restart kubelet, taking allocatable CPU from %s to %s", p.Running.Runtime.Allocatable, p.Want.Allocatable)
		if len(paths) > 0 {
			reason += ", and write " + strings.Join(paths, ", ")
		}
	case len(paths) > 0:
		reason = "would write " + strings.Join(paths, ", ") + " without a restart"
	case p.Holding:
		reason = "would wait for kubelet to run"
	}
	r.Status.State, r.Status.Reason = nodeapi.Observing, reason
	r.addNotes()
}

// Changes returns the writes that were made, or else those that are planned.
func (r *Result) Changes() []state.File {
	if len(r.Written) > 0 || r.Plan == nil {
		return r.Written
	}
	if r.Plan.NovaFile != nil {
		return append(slices.Clone(r.Plan.Files), *r.Plan.NovaFile)
	}
	return r.Plan.Files
}
