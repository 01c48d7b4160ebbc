package agent

import (
	"context"
	"sync"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// checkCanaries returns why the node may not begin the plan's work, if that is for a config which is new to it.
func (r *round) checkCanaries(ctx context.Context, v view) rollout.Canaries {
	if r.settings.Canary == nil || r.revert || r.store.Canary.Started == r.settings.ID || !v.plan.HasNewWork() {
		return rollout.Canaries{}
	}
	if r.canaryVerdict == nil {
		r.canaryVerdict = sync.OnceValue(func() rollout.Canaries { return rollout.CheckCanaries(ctx, &r.link, r.settings) })
	}
	canaries := r.canaryVerdict()
	switch isOnlyAWait := code.ClassOf(canaries.Findings...) == code.Wait; {
	case isOnlyAWait && (r.proposing || r.settings.Observe):
		// No canary runs a config that is not enforced. What matters is what would come after the wait.
		return rollout.Canaries{}
	case !r.Host.Live && r.link.IsUnused():
		canaries.Findings = code.AsWarnings(canaries.Findings...)
	}
	return canaries
}

// startOnConfig notes that the node has begun to apply its config, or already runs it. It does not
// stop halfway for a canary, and what the facts or the machine change later needs none.
func (r *round) startOnConfig() {
	r.store.Canary.Started = ""
	if r.settings.Canary != nil {
		r.store.Canary.Started = r.settings.ID
	}
}

// soak times how long a canary has been healthy under its config, and reports whether that is long enough.
func (r *round) soak(last view, o *outcome.Outcome) bool {
	canary, node, kubelet := r.settings.Canary, r.link.Node, last.snapshot.Kubelet.Running
	if node == nil {
		// Once the Node can be read again, it tells whether it was Ready meanwhile.
		return false
	}
	isHealthy := o.Status.IsDone() && o.After.Confirmed && o.Handover.Step == "" && kube.IsReady(node) && kubelet != nil
	if canary == nil || !isHealthy || !canary.Matches(node.Labels) {
		r.store.Canary.Soak = state.Soak{}
		return false
	}
	now, soak := r.Host.Now(), &r.store.Canary.Soak
	if soak.Config != r.settings.ID || soak.KubeletID != kubelet.ID || soak.Since.After(now) {
		*soak = state.Soak{Config: r.settings.ID, KubeletID: kubelet.ID, Since: now}
	}
	// The Node may have been unready between two looks.
	healthyFor := min(now.Sub(soak.Since), max(0, now.Sub(kube.ReadySince(node))))
	if left := canary.Soak - healthyFor; left > 0 {
		r.lookAgainIn(left + time.Millisecond)
		return false
	}
	return true
}
