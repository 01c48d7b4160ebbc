package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Guard is the rollback guard's work. It waits until the agent that armed it has let
// go of the lock, finishes or undoes what that left open, and ends its turn. It needs
// no settings. At boot it only puts the files back. An error means that it should be
// run again.
func (a *Agent) Guard(ctx context.Context, atBoot bool) error {
	unlock, err := state.Lock(ctx, a.Host, state.ChangeLock, false)
	if errors.Is(err, fs.ErrNotExist) {
		if !a.Host.Exists(state.Path) {
			// The change was a revert, which removes the lock last.
			return nil
		}
		unlock, err = state.Lock(ctx, a.Host, state.ChangeLock, true)
	}
	if err != nil {
		return fmt.Errorf("cannot take %s: %w", state.ChangeLock, err)
	}
	defer unlock()

	settings, _ := a.Settings.Load()
	r := a.newRound(input{settings: settings, unattended: true, booting: atBoot})
	defer r.close()
	r.open(ctx)
	switch {
	case r.turn == nil || r.store.HasLostTurn:
		return r.stateFaults[len(r.stateFaults)-1]
	case r.standing().Open != nil:
		return r.found[0]
	case atBoot || r.restart == "" && !r.guard().IsArmed():
		return nil
	}
	return r.standIn(ctx)
}

// standIn ends the turn of an agent that has died. The rest is for that agent to publish when it is back.
func (r *round) standIn(ctx context.Context) error {
	r.connectAsRecorded(ctx)
	if r.link.ReadNode(ctx); r.link.IsUnused() {
		r.disarm()
		return nil
	}
	// A taint that the guard may not remove must not keep it from reporting a rollback.
	closed := r.turn.Reopen(ctx).Errors()
	if len(closed) > 0 && r.link.Node == nil {
		return closed[0]
	}
	if r.turn.AwaitsPods() && !r.keepsTurn() && r.link.Node != nil {
		if err := r.turn.CheckPods(ctx, r.appliedRevision(), time.Now()); err != nil {
			return err
		}
	}
	if err := r.reportTurn(ctx); err != nil {
		return err
	}
	if left := slices.Concat(closed, r.endTurn(ctx)); len(left) > 0 {
		return left[0]
	}
	return nil
}

// reportTurn puts the turn's result on the Node, for a guard that may not write to the slot.
func (r *round) reportTurn(ctx context.Context) error {
	o := &outcome.Outcome{Settings: r.settings, Restart: r.restart, Handover: nodeapi.Handover{Step: ptr.Deref(r.store.Outcome, state.Outcome{}).Handover}}
	shown := nodeapi.ParseReport(ptr.Deref(r.link.Node, corev1.Node{}).Annotations)
	news, isShown := rollout.News{Status: shown.Status, Details: shown.Details, Turn: r.turn.Report(r.isTurnOpen())}, true
	news.Details.Stopped = !state.IsHeld(r.Host, state.DaemonLock)
	unready := r.turn.Unready(r.appliedRevision())
	switch failed := r.standing().Rollback; {
	case failed != nil && (r.turn.HasFailed() || r.restart != ""):
		o.Findings, o.Revision = finding.List{failed.Finding()}, failed.Revision
		o.Status = o.Judge()
		if err := r.saveOutcome(o); err != nil {
			r.Log.Warn("cannot record the rollback for status --local", "error", err)
		}
		r.noteGuardsResult(o)
		news.Status = o.Status
		isShown = r.announce(ctx, o, news)
	case len(unready) > 0:
		o.Findings, o.Revision = unready, r.appliedRevision()
		o.Status = o.Judge()
		r.noteGuardsResult(o)
		news.Status = o.Status
		isShown = r.announce(ctx, o, news)
	case shown.State == nodeapi.Applying:
		news.Status = code.ChangeUnfinished.Explains(news.Status, "the agent stopped during a change, and the rollback guard has ended kubelet's part of it")
		news.Status.State = nodeapi.Pending
		o.Status = news.Status
		r.noteGuardsResult(o)
		isShown = r.publish(ctx, o, news)
	case news.Turn.ID != "" && r.link.Node != nil:
		isShown = r.publish(ctx, o, news)
	case news.Turn.ID != "":
		return r.link.Fault
	}
	if !isShown && !apierrors.IsNotFound(r.link.Fault) {
		return o.Findings[len(o.Findings)-1]
	}
	return nil
}
