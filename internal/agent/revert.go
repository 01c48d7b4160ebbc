package agent

import (
	"cmp"
	"context"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/verdict"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Revert takes away all that the agent changed. It is a plan for no layout, and so
// passes the same gates as any other change.
func (a *Agent) Revert(ctx context.Context) *outcome.Outcome {
	r := a.newRound(a.readInput())
	r.revert = true
	for _, name := range []string{state.DaemonLock, state.ChangeLock} {
		unlock, fault := a.lock(ctx, name, lockWait)
		if fault == nil {
			defer unlock()
			continue
		}
		if name == state.DaemonLock && verdict.Of(*fault) == verdict.Wait {
			fault.Message = "the daemon runs on this node, and would apply its plan again"
			fault.Remedy = "Stop it first: systemctl disable --now kubelet-cpu-agent, or delete the DaemonSet."
		}
		return r.lockedOut(*fault)
	}
	defer r.close()
	r.open(ctx)
	first, last := r.converge(ctx)
	o := r.conclude(ctx, first, last)
	if o.Failed() {
		return r.finish(ctx, last, o)
	}

	// The record of a slot is all that could free it later, so it outlives a failure to do so now.
	r.note(r.turn.Record(nil))
	if err := r.turn.End(ctx, false); err != nil {
		r.note(finding.Error("publish-failed", "the host is reverted, but the node may still hold its slot: "+err.Error(), "Run revert again when the API server is back."))
		o.Findings = verdict.Join(o.Findings, r.found)
		o.Status = o.Judge()
		return o
	}
	o.Status = nodeapi.Status{State: rollout.NoAgent, Reason: "reverted"}
	o.Findings = verdict.Join(o.Findings, r.publisher().Withdraw(ctx, o.Acted()))
	if err := cmp.Or(r.guard().Disarm(), state.Erase(a.Host)); err != nil {
		o.Findings = append(o.Findings, finding.Error("write-failed", err.Error(), "Make the directory writable, and run revert again."))
	}
	return o
}
