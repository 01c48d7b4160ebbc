package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// pollInterval is the time between looks while a step waits for another program.
const pollInterval = 2 * time.Second

// converge is the loop. It takes one step at a time and looks at everything again
// after each, so no step acts on what an earlier one has made stale.
func (r *round) converge(ctx context.Context) (opening, view) {
	v := r.look(ctx)
	first := v.opening()
	for r.standing().Open == nil && r.advance(ctx, v) {
		v = r.look(ctx)
	}
	if r.mayEndTurn() && r.turn.AwaitsPods() && !r.keepsTurn() && !r.revert {
		r.checkPods(ctx, v)
		v = r.look(ctx)
	}
	return first, v
}

// checkPods ends the turn's work. Verification has given a restart its time to settle, and any other step gets that here.
func (r *round) checkPods(ctx context.Context, v view) {
	r.found = append(r.found, code.Warnings(r.turn.Reopen(ctx))...)
	showsAt := time.Now()
	if len(r.taken) > 0 && r.taken[len(r.taken)-1].Needs != plan.Closure {
		showsAt = showsAt.Add(r.settings.Settle)
	}
	if err := r.turn.CheckPods(ctx, v.revision(), showsAt); err != nil {
		r.found, r.isBehind = append(r.found, kube.Behind(err)), true
	}
}

// advance does the next thing that a view calls for, and reports whether to look again.
func (r *round) advance(ctx context.Context, v view) bool {
	if r.mayAct() && r.keepsTurn() {
		r.turn.Resume(ctx)
		// What is verified is saved before the Node says so. If either fails, the end of the round tries again and says why.
		if r.store.Save() == nil {
			_ = r.publisher().Amend(ctx, func(report *nodeapi.Report) { report.Handover = v.handover() })
		}
	}
	step, isDue := v.plan.Next(r.tried, code.Stops(r.found...))
	if isDue && step.Awaits != nil {
		return r.await(ctx, step)
	}
	step.Needs = r.needOf(v, step)
	if isDue && r.mayBegin(ctx, v, step) {
		if !r.lacks(step.Needs) && v.hasCachedPods && step.Phase != plan.Repair {
			// The wait is over. Only the pods as they are now may open a gate.
			r.memory.isHeldUp = false
			return true
		}
		if !r.lacks(step.Needs) {
			r.take(ctx, v, step)
			return true
		}
		if r.acquire(ctx, v, step) {
			// Look again, now that no other node changes and no pod can arrive.
			return true
		}
	}
	closing, isOpen := v.plan.NextClosing(r.tried)
	if !isOpen || ctx.Err() != nil {
		return false
	}
	r.take(ctx, v, closing)
	return true
}

// needOf gives every change of the layout a turn, whatever part makes it. Without a kubelet,
// as at boot or before the node has joined, there are no pods to harm and no cluster to ask.
func (r *round) needOf(v view, step plan.Step) plan.Need {
	isChange := step.Phase != plan.Repair && (step.Summary != "" || v.changesLayout())
	isInUse := !r.booting && (v.snapshot.Kubelet.Running != nil || v.kubeletIsUnseen)
	if isChange && isInUse {
		return max(step.Needs, plan.Turn)
	}
	return step.Needs
}

// await lets a command sit out a wait, up to a limit. The daemon ends its round, so
// that it hears of new input meanwhile.
func (r *round) await(ctx context.Context, step plan.Step) bool {
	if r.awaited != step.ID {
		r.awaited, r.awaitedSince = step.ID, time.Now()
		if !r.unattended {
			r.Log.Info(step.Awaits.Message)
		}
	}
	if !r.unattended && time.Since(r.awaitedSince) < 4*(r.settings.VerifyTimeout+r.settings.Settle) {
		// The wait can be long, and the Node was closed for kubelet's restart alone.
		r.found = append(r.found, code.Warnings(r.turn.Reopen(ctx))...)
		select {
		case <-time.After(pollInterval):
			return true
		case <-ctx.Done():
		}
	}
	r.found, r.isWaiting = code.Join(r.found, finding.List{*step.Awaits}), true
	return false
}

// mayBegin makes the checks that come before the node asks for anything.
func (r *round) mayBegin(ctx context.Context, v view, step plan.Step) bool {
	var err error
	if ctx.Err() != nil {
		err = code.ChangeUnfinished.Error("the agent was stopped before it had taken every step", "Run the command again.")
	} else if step.Needs > plan.Nothing {
		err = cmp.Or(r.memory.failures.Pending(v.key(step)), r.turn.CheckNode(ctx))
	}
	if err == nil && r.mayAct() && r.lacks(step.Needs) && r.note(rollout.CheckMaintenance(r.link.Node, v.snapshot.Census)) {
		return false
	}
	checked := []plan.Step{step}
	if step.Needs == plan.Turn && r.Host.Live {
		// A part gives up no CPUs for a later step that is already known to fail.
		checked = slices.Concat(v.plan.Steps, v.plan.Stopped)
	}
	for _, s := range checked {
		if err == nil && s.Check != nil {
			err = s.Check(ctx)
		}
	}
	return !r.note(err)
}

func (r *round) lacks(need plan.Need) bool {
	return need >= plan.Turn && !r.turn.HasBegun() || need >= plan.Closure && !r.turn.IsClosed()
}

// acquire gets what a step needs. The guard comes first, so that the Node
// is never closed with nobody to open it.
func (r *round) acquire(ctx context.Context, v view, step plan.Step) bool {
	if !r.turn.HasBegun() {
		found := r.turn.Begin(ctx)
		r.found = code.Join(r.found, found)
		if code.Stops(found...) || step.Needs == plan.Turn {
			return r.turn.HasBegun()
		}
	}
	k := v.snapshot.Kubelet
	// The gates have dealt with a list that failed.
	pods, _ := v.snapshot.Census.Pods().Get()
	r.closedFor = v.key(step)
	err := r.guard().Arm(ctx, k.Unit, r.settings.VerifyTimeout)
	if !r.note(err) {
		err = r.turn.Close(ctx, pods.Active(), k.PathFlag("kubeconfig"))
	}
	if r.note(err) {
		r.memory.failures.Add(v.key(step), 0, err)
	}
	return r.turn.IsClosed()
}

// take runs a step, unless it has failed or been undone too often of late.
func (r *round) take(ctx context.Context, v view, step plan.Step) {
	r.tried[step.ID], r.awaited = true, ""
	failures, fights := &r.memory.failures, &r.memory.fights
	isContested := step.Contests != "" && !r.settings.Override.Has(code.Fight)
	delayed := failures.Pending(v.key(step))
	if delayed == nil && isContested {
		delayed = fights.Pending(step.Contests)
	}
	if delayed != nil {
		r.note(delayed)
		r.isBehind = true
		return
	}

	if step.Needs > plan.Nothing && step.Summary != "" && !r.revert && r.note(r.turn.NotePods(v.snapshot.Census)) {
		return
	}
	r.begin(ctx, v, step)
	err := step.Do(ctx)
	if step.Needs == plan.Closure && r.standing().Open == nil {
		// If this fails, the end of the round tries again and says so.
		r.found = append(r.found, code.Warnings(r.turn.Reopen(ctx))...)
	}
	if r.note(err) {
		// The state holds back a change that was rolled back, and a person may ask for it again at once.
		if code.ClassOf(r.found...) != code.Undone {
			failures.Add(v.key(step), 0, err)
		}
		return
	}
	if isContested && err == nil {
		fights.Fought(step.Contests)
	}
	// Its functions would keep the whole of their look in memory.
	step.Check, step.Do = nil, nil
	r.taken = append(r.taken, step)
	if step.Phase == plan.Restart {
		// Warnings about the change itself, such as what was overridden, will be gone from the next plan.
		r.found = code.Join(r.found, code.Warnings(v.plan.Findings))
	}
}

// begin tells of a step that is about to be taken. If that fails, the end of the round says more.
func (r *round) begin(ctx context.Context, v view, step plan.Step) {
	if step.Phase != plan.Repair {
		r.passCanaries(v)
		_ = r.store.Save()
	}
	if step.Needs == plan.Nothing || step.Summary == "" {
		return
	}
	r.noteBeginning(v, step)
	status := nodeapi.Status{State: nodeapi.Applying, Reason: fmt.Sprintf("%.900s", step.Summary), Revision: v.revision(), Isolation: v.status.Isolation.String()}
	if r.Applying != nil {
		r.Applying(status)
	}
	_ = r.publisher().Amend(ctx, func(report *nodeapi.Report) {
		report.Status, report.Details = status, r.details(v.shown, code.Warnings(v.plan.Findings), report.Proposal)
	})
}

// note adds an error to the round's findings, and reports whether it stops the change.
func (r *round) note(err error) bool {
	if err == nil {
		return false
	}
	found := r.settings.Override.Apply(code.RestartFailed.From(err, "The files are as they were. The daemon tries again."))
	r.found = code.Join(r.found, found)
	return code.Stops(found...)
}

// key tells a step for one revision from the same step for another.
func (v view) key(step plan.Step) string { return step.ID + " " + v.revision() }

// changesLayout reports whether the view's goal is another layout than the last applied one.
func (v view) changesLayout() bool { return v.goal.Want != nil && v.goal.Want.IsNew }

// revision is that of the layout which the view is about, or "".
func (v view) revision() string {
	if v.shown == nil {
		return ""
	}
	return v.shown.Record.Revision
}
