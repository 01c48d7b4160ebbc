package agent

import (
	"context"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Revert takes away all that the agent changed. It is a plan for no layout, and so
// passes the same gates as any other change. On a host where a daemon would apply its
// plan again, it is a rescue, which leaves the node paused.
func (a *Agent) Revert(ctx context.Context) *outcome.Outcome {
	r := a.newRound(a.readInput())
	r.revert, r.rescue = true, !a.Host.InPod && daemonMayAct(a.Host)
	revert := r.uninstall
	if r.rescue {
		revert = r.revertBesideDaemon
	}
	o := revert(ctx)
	o.Findings = nameOverrides(o.Findings, r.settings.Override)
	return o
}

// nameOverrides adds the flags that would let a revert go ahead to each finding that needs one.
func nameOverrides(found finding.List, given code.Overrides) finding.List {
	found, needed := slices.Clone(found), code.Overriding(found)
	for i, f := range found {
		if code.Stops(f) && slices.Contains(needed, f.Code) {
			found[i].Remedy += " To go ahead regardless, run revert again with --override " + strings.Join(slices.Concat(given, needed), ",")
		}
	}
	return found
}

// uninstall leaves nothing of the agent's on the host.
func (r *round) uninstall(ctx context.Context) *outcome.Outcome {
	if state.DaemonRuns(r.Host) {
		return r.lockedOut(code.Locked.Error("the daemon runs on this node, and would apply its plan again",
			"Stop it first, or run "+state.ProgramCopy+" revert on the host, which leaves the node paused."))
	}
	unlock, fault := r.lock(ctx, state.ChangeLock, lockWait)
	if fault != nil {
		return r.lockedOut(*fault)
	}
	defer unlock()
	defer r.close()
	r.open(ctx)
	// A person on the host cannot be made to wait for an API server that is away.
	if r.connectAsRecorded(ctx); !r.Host.InPod && r.link.ReadNode(ctx) == nil && !kube.IsAnswer(r.link.Fault) {
		r.takeNoSlot()
	}
	o, isDone := r.takeAway(ctx)
	if !isDone {
		return o
	}

	// The record of a slot is all that could free it later, so it outlives a failure to do so now.
	r.turn.Forgive()
	if err := r.turn.End(ctx, false); err != nil {
		r.note(code.PublishFailed.Error("the host is reverted, but the node may still hold the Lease that keeps other nodes waiting: "+err.Error(), "Run revert again when the API server is back."))
		o.Findings = code.Join(o.Findings, r.found)
		o.Status = o.Judge()
		return o
	}
	o.Status = nodeapi.Status{State: rollout.NoAgent, Reason: "reverted"}
	if err := r.spendAllowance(ctx, "", true, nil); err != nil {
		o.Findings = append(o.Findings, kube.Behind(err))
	}
	o.Findings = code.Join(o.Findings, r.publisher().Withdraw(ctx, o), r.erase(r.store.Erase))
	return o
}

// revertBesideDaemon pauses the daemon first, and leaves it what it needs to bring the Node and
// the rollout up to date. So a halt that this node has caused stays.
func (r *round) revertBesideDaemon(ctx context.Context) *outcome.Outcome {
	wasPaused := r.Host.Exists(config.PauseFile)
	if err := r.writePause("revert"); err != nil {
		return r.lockedOut(code.WriteFailed.From(err, ""))
	}
	unlock, fault := r.lockAfterDaemon(ctx)
	if fault != nil {
		return r.lockedOut(*fault)
	}
	defer unlock()
	defer r.close()
	r.open(ctx)
	r.takeNoSlot()
	o, isDone := r.takeAway(ctx)
	if !isDone {
		if isAsItWas := len(r.tried) == 0 && o.Restart == ""; isAsItWas && !wasPaused {
			r.note(r.removePause())
			o.Findings = code.Join(o.Findings, r.found)
		}
		return o
	}

	paused := code.Paused.Warning("the node stays paused, or the daemon would apply its config again",
		"Once the config is right, run resume. If the agent is gone for good, remove "+config.PauseFile+" and "+state.Dir+".")
	o.Status = code.Paused.Explains(nodeapi.Status{State: nodeapi.Paused}, "the agent's changes were reverted")
	if r.link.Node != nil {
		// Where this fails, or the Node cannot be reached, the daemon makes up for it.
		o.Findings = code.Join(o.Findings, code.AsWarnings(r.publisher().Withdraw(ctx, o)...))
	}
	o.Findings = code.Join(o.Findings, code.AsWarnings(r.endTurn(ctx)...), r.erase(r.store.Forget), finding.List{paused})
	return o
}

// takeNoSlot lets the round go ahead whatever the other nodes are doing.
func (r *round) takeNoSlot() {
	if r.turn == nil {
		return
	}
	alone := *r.settings
	alone.MaxConcurrentRestarts = 0
	r.turn.Settings = &alone
}

// takeAway brings the parts to no layout, and reports whether that has worked. If not, the round is finished.
func (r *round) takeAway(ctx context.Context) (o *outcome.Outcome, isDone bool) {
	first, last := r.converge(ctx)
	if o = r.conclude(ctx, first, last); o.Failed() {
		return r.finish(ctx, last, o), false
	}
	r.noteResult(last, o, state.Reverted)
	return o, true
}

func (r *round) erase(records func() error) finding.List {
	err := r.guard().Disarm()
	if err == nil {
		err = records()
	}
	if err != nil {
		return finding.List{code.WriteFailed.Error(err.Error(), "Make the directory writable, and run revert again.")}
	}
	return nil
}
