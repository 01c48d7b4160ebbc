package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// describe compares kubelet with the view's goal.
func (v view) describe() outcome.Kubelet {
	if v.kubelet == nil {
		k := outcome.Kubelet{Unit: v.snapshot.Kubelet.Unit}
		if running := v.snapshot.Kubelet.Running; running != nil {
			k.PID = running.PID
		}
		return k
	}
	if v.goal.Unknown {
		return v.kubelet.Describe()
	}
	return v.kubelet.Compare(v.goal.Want)
}

// opening is what a round keeps of its first look. The look itself holds a census, which is large.
type opening struct {
	kubelet outcome.Kubelet
	planned []state.File
}

func (v view) opening() opening {
	return opening{v.describe(), plan.Changes(slices.Concat(v.plan.Steps, v.plan.Stopped))}
}

// summarize returns the outcome of the steps given, all but its status.
func (r *round) summarize(first opening, last view, steps []plan.Step) *outcome.Outcome {
	o := &outcome.Outcome{
		Settings: r.settings, Observed: true, Topology: last.snapshot.Topology, Layout: last.shown, Revision: last.revision(),
		Before: first.kubelet, After: last.describe(), Planned: first.planned,
		Handover: last.handover(), Isolation: last.status.Isolation, Memory: last.status.Memory, Restart: r.restart, Unfinished: r.standing().Open != nil,
		Steps: inWords(steps), Findings: r.Settings.Spell(code.Join(r.found, last.plan.Findings)),
	}
	if left := inWords(last.plan.Steps); len(left) > 0 {
		o.NextStep = left[0].Summary
	}
	if failed := r.standing().Rollback; failed != nil && code.RolledBack.IsIn(o.Findings) {
		// A layout that was never applied has no recorded revision but this one, and another version may name it otherwise.
		o.Revision = failed.Revision
	}
	if r.link.Node != nil {
		o.Allocatable = new(kube.Allocatable(r.link.Node))
	}
	o.Warnings, o.KubeletDown = code.Warnings(last.plan.Findings), r.whyKubeletIsDown(last)
	r.watch = last.status.Watch
	r.takeStock(last, o)
	return o
}

// inWords leaves out the steps that only update the agent's records.
func inWords(steps []plan.Step) []outcome.Step {
	var all []outcome.Step
	for _, step := range steps {
		var files []string
		for _, f := range step.Changes {
			files = append(files, f.Path)
		}
		if step.Summary != "" {
			all = append(all, outcome.Step{
				Phase: step.Phase.String(), Summary: step.Summary, Writes: strings.Join(files, ", "), RestartsKubelet: step.Needs == plan.Closure,
			})
		}
	}
	return all
}

// forecast returns the outcome of a round that only plans.
func (r *round) forecast(v view) *outcome.Outcome {
	o := r.summarize(v.opening(), v, v.plan.Steps)
	o.Status = o.Judge()
	return o
}

// conclude opens the Node again, and returns the outcome of a round that has acted.
func (r *round) conclude(ctx context.Context, first opening, last view) *outcome.Outcome {
	if stops := code.Join(r.found, last.plan.Findings).Errors(); r.mayEndTurn() && r.turn.IsClosed() && len(stops) > 0 {
		// What shows only once the Node is closed must not have it closed at every round.
		r.memory.failures.Add(r.closedFor, 2, stops[0])
	}
	if r.mayEndTurn() {
		r.found = code.Join(r.found, r.turn.Reopen(ctx), r.turn.Unready(last.revision()))
	}
	if step, isDue := last.plan.Next(nil, code.Stops(r.found...)); isDue && slices.ContainsFunc(r.taken, func(s plan.Step) bool { return s.ID == step.ID }) {
		r.found = append(r.found, code.NoProgress.Warning("the agent has just taken this step, and the node already needs it again: "+cmp.Or(step.Summary, step.ID),
			"The daemon repeats the step by itself. If you ran a command, run it again."))
		r.isBehind = true
	}
	if !r.revert {
		r.found = code.Join(r.found, last.status.Outage)
	}
	o := r.summarize(first, last, r.taken)
	o.Written = plan.Changes(r.taken)
	if r.turn != nil {
		o.HaltedBy = r.turn.HaltedBy()
	}
	o.Status = o.Judge()
	return o
}

// mayEndTurn reports whether the turn and its result are known, and the API server may be told.
func (r *round) mayEndTurn() bool {
	return r.turn != nil && !r.store.HasLostTurn && r.standing().Open == nil && !r.booting
}

// finish publishes the result, ends the node's turn, and records both.
func (r *round) finish(ctx context.Context, last view, o *outcome.Outcome) *outcome.Outcome {
	if r.mayAct() {
		r.noteResult(last, o, o.Status.State)
	}
	news := r.news(ctx, o)
	news.Pools, news.IsReverted = confirmedPools(last, o), o.Change.Result == state.Reverted && r.store.Applied == nil && !r.standing().IsPublished
	if r.mayAct() && r.settingsFault == nil && !r.revert {
		if !o.Failed() && !last.goal.Unknown && len(last.plan.Steps) == 0 {
			r.passCanaries(last)
		}
		news.Details.Soaked = r.soak(last, o)
	}
	if last.status.Handover != nil {
		news.Handover = &o.Handover
	}
	if r.mayEndTurn() {
		if r.turn.HasFailed() && !r.rescue && isMended(last, o) {
			r.turn.Mend(last.revision())
		}
		news.Turn = r.turn.Report(r.isTurnOpen())
	}
	if !r.mayAct() {
		r.announce(ctx, o, news)
		if r.mayEndTurn() {
			o.Findings = code.Join(o.Findings, r.endTurn(ctx))
		}
		return o
	}
	// Status --local must not lag behind the Node. If this fails, so does the save below, which says why.
	_ = r.saveOutcome(o)
	r.announce(ctx, o, news)
	if r.mayEndTurn() {
		o.Findings = code.Join(o.Findings, r.endTurn(ctx))
	}
	r.tidyNode(ctx, last, o, news)
	if err := r.saveOutcome(o); err != nil && !o.Failed() {
		o.Findings = append(o.Findings, code.AsWarnings(state.WriteFailed(err))...)
	}
	r.memory.isHeldUp = o.Failed() && !r.keepsTurn()
	// A restart that is left to a person is worth no retries.
	isLeft := o.After.RestartRequired && !r.settings.MayRestart() && !o.Failed()
	r.isBehind = r.isBehind || o.Status.State == nodeapi.Blocked || o.Status.State == nodeapi.Pending && !isLeft && !o.Status.FallsShort ||
		o.Status.IsDone() && news.Pools == nil && r.link.Node != nil
	return o
}

// tidyNode takes away what others have put on the Node for a change that is now over.
func (r *round) tidyNode(ctx context.Context, last view, o *outcome.Outcome, news rollout.News) {
	if r.link.Node == nil || last.goal.Unknown {
		return
	}
	isOver := !o.Failed() && len(last.plan.Steps) == 0 && !r.keepsTurn()
	err := r.spendAllowance(ctx, last.revision(), isOver, o.Warnings)
	if err == nil && isOver && news.Pools != nil {
		err = r.publisher().Admit(ctx)
	}
	if err != nil {
		o.Findings, r.isBehind = code.Join(o.Findings, finding.List{kube.Behind(err)}), true
	}
}

// isMended reports whether the input was changed so that the node's halt may end without a turn of its own.
// Either nothing is left to do, or the canaries are to try the new config first, which the halt would prevent.
func isMended(v view, o *outcome.Outcome) bool {
	return o.After.IsRunning() && (v.followsCanaries || !o.Failed() && !v.goal.Unknown && !o.After.Due)
}

// confirmedPools returns the layout that kubelet is seen to run with, or nil. While a
// new one is held up that is the last, so that a Node which registers anew gets it back.
func confirmedPools(v view, o *outcome.Outcome) *layout.Layout {
	switch class := code.ClassOf(v.plan.Findings...); {
	case o.Unfinished || class == code.Pause || v.awaitsKubelet:
	case class == code.Note && v.goal.Want != nil && !v.changesLayout() && o.After.Confirmed:
		return v.goal.Want
	case v.goal.Last != nil && v.kubelet.Compare(v.goal.Last).Confirmed:
		return v.goal.Last
	}
	return nil
}

// endTurn frees the slot or halts the rollout. The guard stays until nothing is left for it to do.
func (r *round) endTurn(ctx context.Context) finding.List {
	if err := r.turn.End(ctx, r.isTurnOpen()); err != nil {
		r.isBehind = true
		return finding.List{kube.Behind(err)}
	}
	if !r.turn.OwesReopening() {
		r.disarm()
	}
	return nil
}

func (r *round) disarm() {
	if err := r.guard().Disarm(); err != nil {
		r.Log.Warn("cannot remove the rollback guard", "error", err)
	}
}

// saveOutcome keeps the result for status --local.
func (r *round) saveOutcome(o *outcome.Outcome) error {
	record := state.Outcome{Status: o.Status, Since: r.Host.Now(), Findings: o.Findings.Errors(), Handover: o.Handover.Step}
	if last := r.store.Outcome; last != nil && last.Status == o.Status {
		record.Since = last.Since
	}
	r.store.Outcome = &record
	return r.store.Save()
}
