package agent

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

func (r *round) appliedTerms() outcome.Terms {
	return outcome.TermsOf(r.store.Applied, r.standing().Isolation)
}

// differences says what goes from what to what between some terms and the view's goal.
func (v view) differences(from outcome.Terms) []string {
	var to outcome.Terms
	if want := v.goal.Want; want != nil {
		to = outcome.TermsFor(want)
	}
	lines := from.Until(to)
	if k := v.describe(); k.RestartRequired && k.Allocatable != k.Want {
		lines = slices.Insert(lines, 0, fmt.Sprintf("allocatable CPU from %s to %s", k.Allocatable, k.Want))
	}
	return lines
}

// updateHistory notes the change that describe gives, and returns the node's last one.
// A history that cannot be kept stops nothing.
func (r *round) updateHistory(describe func(previous state.Change) state.Change) (state.Change, finding.List) {
	history, err := state.OpenHistory(r.Host)
	if err == nil {
		history.Note(describe(history.Last()))
		// An agent that was killed in the middle of this has left a file that no later write need replace.
		err = cmp.Or(history.Save(), r.Host.DropSpare(state.HistoryPath))
	}
	if err != nil {
		return state.Change{}, finding.List{code.HistoryFailed.Warning("the node's list of changes is not kept: "+finding.From(err, "", "").Message,
			"Remove "+state.HistoryPath+" if it is damaged, or make its directory writable.")}
	}
	return history.Last(), nil
}

// noteBeginning puts a step that disrupts the node into the history before it is taken, as the agent may not outlive it.
func (r *round) noteBeginning(v view, step plan.Step) {
	// If this fails, so does noteResult, which says why.
	_, _ = r.updateHistory(func(previous state.Change) state.Change {
		c := r.newChange(v, previous, true)
		c.Result, c.Steps = nodeapi.Applying, []string{step.Summary}
		if !v.goal.Unknown {
			c.What = v.differences(r.terms)
		}
		return c
	})
}

// noteResult puts what the round has done into the history, and gives the outcome the node's last change.
func (r *round) noteResult(last view, o *outcome.Outcome, result nodeapi.State) {
	terms := r.appliedTerms()
	if result == state.Reverted {
		terms = nil
	}
	what := r.terms.Until(terms)
	isNewWork := len(what) > 0 || slices.ContainsFunc(r.taken, func(s plan.Step) bool { return s.Phase != plan.Repair })
	change, found := r.updateHistory(func(previous state.Change) state.Change {
		c := r.newChange(last, previous, isNewWork)
		c.What, c.Result, c.Reason = what, result, failureOf(o.Status)
		for _, step := range o.Steps {
			c.Steps = append(c.Steps, step.Summary)
		}
		return c
	})
	o.Change, o.Findings = change, append(o.Findings, found...)
}

// noteGuardsResult ends the change of an agent that has died.
func (r *round) noteGuardsResult(o *outcome.Outcome) {
	o.Change, _ = r.updateHistory(func(open state.Change) state.Change {
		return state.Change{Config: open.Config, Revision: open.Revision, Result: o.Status.State, Reason: failureOf(o.Status)}
	})
}

func failureOf(status nodeapi.Status) string {
	if status.State == nodeapi.RolledBack || status.State == nodeapi.Blocked {
		return status.Reason
	}
	return ""
}

// newChange gives the time, the input and the reason of a change. IsNewWork says that it is more than a repair.
func (r *round) newChange(v view, previous state.Change, isNewWork bool) state.Change {
	if r.revert {
		return state.Change{Time: r.Host.Now(), Revision: "revert", Why: "someone ran revert"}
	}
	c, pools := state.Change{Time: r.Host.Now(), Config: r.settings.ID, Revision: v.revision()}, "the pools"
	if v.shown != nil {
		pools += " from " + v.shown.Record.Source
	}
	switch {
	case !isNewWork:
		c.Why = "the node had drifted from what was applied"
	case !r.unattended:
		c.Why = "someone ran apply with " + pools
	case previous.Result == "" || previous.Result == state.Reverted:
		c.Why = "the node did not yet run with " + pools
	case previous.Config != c.Config:
		c.Why = fmt.Sprintf("the config changed from %s to %s", cmp.Or(previous.Config, "none"), cmp.Or(c.Config, "none"))
	case previous.Revision != c.Revision:
		c.Why = pools + " changed"
	case previous.Result != nodeapi.Applied:
		c.Why = "the change was taken up again"
	default:
		c.Why = "kubelet or the machine no longer matched " + pools
	}
	return c
}
