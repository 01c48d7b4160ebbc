package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// checkCanaries returns why the node may not begin the plan's work, if that is for a config or a layout which is new to it.
func (r *round) checkCanaries(ctx context.Context, v view) rollout.Canaries {
	if r.settings.Canary == nil || r.revert || !v.plan.HasNewWork() {
		return rollout.Canaries{}
	}
	hasNewConfig := r.store.Canary.Started != r.settings.ID
	if hasNewLayout := v.changesLayout() && r.store.Canary.Revision != v.revision(); !hasNewConfig && !hasNewLayout {
		return rollout.Canaries{}
	}
	if r.canaryVerdict == nil {
		r.canaryVerdict = sync.OnceValue(func() rollout.Canaries { return rollout.CheckCanaries(ctx, &r.link, r.settings) })
	}
	canaries := r.canaryVerdict()
	if !hasNewConfig && r.givesHeadStart(v.revision(), canaries) && len(canaries.Findings) == 0 {
		// No canary has anything to try yet, so a halt of this node's is in nobody's way, and stays.
		canaries = rollout.Canaries{Findings: rollout.WaitForCanaries(r.settings)}
	}
	switch isOnlyAWait := code.ClassOf(canaries.Findings...) == code.Wait; {
	case isOnlyAWait && (r.proposing || r.settings.Observe):
		// No canary runs a config that is not enforced. What matters is what would come after the wait.
		return rollout.Canaries{}
	case !r.Host.Live && r.link.IsUnused():
		canaries.Findings = code.AsWarnings(canaries.Findings...)
	}
	return canaries
}

// givesHeadStart is for a layout that the facts, a label or an upgrade has brought. Unless a canary has that very layout,
// nothing shows whether its own share of the change is still on its way. So it gets the time of one soak to begin.
func (r *round) givesHeadStart(revision string, canaries rollout.Canaries) bool {
	now, noticed := r.Host.Now(), &r.store.Canary.Noticed
	if noticed.Revision != revision || noticed.Since.After(now) {
		*noticed = state.Notice{Revision: revision, Since: now}
	}
	return len(canaries.Revisions) > 0 && !slices.Contains(canaries.Revisions, revision) && now.Sub(noticed.Since) < r.settings.Canary.Soak
}

// passCanaries notes that the node has begun to apply its config and its layout, or already runs them. It does not stop halfway for a canary.
func (r *round) passCanaries(v view) {
	r.store.Canary = state.Canary{Soak: r.store.Canary.Soak}
	if r.settings.Canary != nil {
		r.store.Canary.Started, r.store.Canary.Revision = r.settings.ID, v.revision()
	}
}

// soak times how long a canary has been healthy under its config and its layout, and reports whether that is long enough.
func (r *round) soak(last view, o *outcome.Outcome) bool {
	canary, node, kubelet := r.settings.Canary, r.link.Node, last.snapshot.Kubelet.Running
	if node == nil {
		// Once the Node can be read again, it tells whether it was Ready meanwhile.
		return false
	}
	isHealthy := o.Status.IsDone() && o.After.Confirmed && o.Handover.Step == "" && kube.IsReady(node) && kubelet != nil && !r.turn.AwaitsPods()
	if canary == nil || !isHealthy || !canary.Matches(node.Labels) {
		r.store.Canary.Soak = state.Soak{}
		return false
	}
	now, soak := r.Host.Now(), &r.store.Canary.Soak
	if soak.Config != r.settings.ID || soak.Revision != o.Revision || soak.KubeletID != kubelet.ID || soak.Since.After(now) {
		*soak = state.Soak{Config: r.settings.ID, Revision: o.Revision, KubeletID: kubelet.ID, Since: now}
	}
	// The Node may have been unready between two looks.
	healthyFor := min(now.Sub(soak.Since), max(0, now.Sub(kube.ReadySince(node))))
	if left := canary.Soak - healthyFor; left > 0 {
		r.lookAgainIn(left + time.Millisecond)
		return false
	}
	return true
}
