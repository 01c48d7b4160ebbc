package rollout

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// PublisherMemory is what a process knows of its own patches from one round to the next.
type PublisherMemory struct {
	// shown is what the Node was last made to show.
	shown  string
	fights backoff.Delays
}

// Publisher writes to one Node.
type Publisher struct {
	Link   *kube.Link
	Memory *PublisherMemory
	Log    *slog.Logger
}

// News is what the Node is to show.
type News struct {
	Status  nodeapi.Status
	Details nodeapi.Details
	Turn    nodeapi.TurnReport
	// Handover is the node's step with Nova. Nil leaves the Node's as it is.
	Handover *nodeapi.Handover
	// Pools is the layout that kubelet is seen to run with. Nil leaves the Node's as it is.
	Pools *layout.Layout
	// IsReverted takes the pools off a Node that a revert could not reach.
	IsReverted bool
}

// Publish brings the Node in line with the news, in one patch, and reports whether
// it now is. A failure only delays that, so its findings are warnings.
func (p Publisher) Publish(ctx context.Context, news News) (bool, finding.List) {
	if p.Link.Node == nil {
		if p.Link.IsUnused() {
			return true, nil
		}
		return false, finding.List{kube.Behind(p.Link.Fault)}
	}
	report := nodeapi.Report{
		Status: news.Status, Details: news.Details, Turn: news.Turn,
		Handover: ptr.Deref(news.Handover, nodeapi.ParseHandover(p.Link.Node.Annotations)),
	}
	annotations := map[string]string{nodeapi.StatusAnnotation: nodeapi.Encode(report)}
	patch := kube.NewPatch(p.Link.Node)
	var found finding.List
	if l := news.Pools; l != nil {
		annotations[nodeapi.PoolsAnnotation] = nodeapi.Encode(layout.PoolsAnnotation(l.Online.Pools))
		annotations[nodeapi.ReservationAnnotation] = nodeapi.Encode(l.ReservationAnnotation())
		found = p.setLabels(ctx, &patch, l.Online.Pools)
	} else if news.IsReverted {
		found = p.withdrawPools(ctx, &patch)
	}
	for key, value := range annotations {
		patch.Annotate(key, value)
	}
	// If the same news needs a second patch, someone has undone the first.
	const what = "the agent's labels or annotations on the Node"
	wanted := fmt.Sprint(annotations, found)
	isRepair := !patch.IsEmpty() && wanted == p.Memory.shown
	if fight := p.Memory.fights.Pending(what); isRepair && fight != nil {
		return false, append(found, code.Fight.From(fight, ""))
	}
	if err := p.Link.Patch(ctx, patch); err != nil {
		return false, append(found, kube.Behind(err))
	}
	if isRepair {
		p.Memory.fights.Fought(what)
	}
	p.Memory.shown = wanted
	return true, found
}

// Amend changes a part of the Node's report in the middle of a round, and leaves the rest as it is.
func (p Publisher) Amend(ctx context.Context, change func(*nodeapi.Report)) error {
	if p.Link.Node == nil {
		return nil
	}
	patch := p.amendment(change)
	if !patch.IsEmpty() {
		// The next patch then undoes the agent's own, and is no sign of another writer.
		p.Memory.shown = ""
	}
	return p.Link.Patch(ctx, patch)
}

func (p Publisher) amendment(change func(*nodeapi.Report)) kube.Patch {
	report := nodeapi.ParseReport(p.Link.Node.Annotations)
	change(&report)
	patch := kube.NewPatch(p.Link.Node)
	patch.Annotate(nodeapi.StatusAnnotation, nodeapi.Encode(report))
	return patch
}

// SignOff marks the Node's report as that of an agent which has ended. It holds no lock,
// and so must not write over what the rollback guard reports meanwhile.
func (p Publisher) SignOff(ctx context.Context) error {
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		node := p.Link.ReadNode(ctx)
		if node == nil || nodeapi.ParseStatus(node.Annotations).State == "" {
			return p.Link.Fault
		}
		patch := p.amendment(func(report *nodeapi.Report) { report.Stopped = true })
		patch.IfUnchanged()
		return p.Link.Patch(ctx, patch)
	})
}

// setLabels keeps a label that is no longer wanted while a pod selects it,
// because kubelet would fail that pod at its next start.
func (p Publisher) setLabels(ctx context.Context, patch *kube.Patch, pools cpupool.Pools) finding.List {
	node, wanted := p.Link.Node, map[string]bool{}
	for _, pool := range pools {
		key := nodeapi.PoolLabel(string(pool.Role))
		wanted[key] = true
		patch.Label(key, "true")
	}
	stale := slices.DeleteFunc(slices.Sorted(maps.Keys(node.Labels)), func(key string) bool { return !nodeapi.IsPoolLabel(key) || wanted[key] })
	if len(stale) == 0 {
		return nil
	}
	pods, err := p.Link.Pods(ctx)
	if err != nil {
		return finding.List{kube.Behind(err)}
	}
	var found finding.List
	after := node.DeepCopy()
	for _, key := range stale {
		delete(after.Labels, key)
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
			return census.IsActive(&pod) && census.Selects(&pod, node) && !census.Selects(&pod, after)
		})
		if i < 0 {
			patch.Label(key, "")
			continue
		}
		after.Labels[key] = node.Labels[key]
		found = append(found, code.LabelKept.Warning("the label "+key+" stays, because "+census.NameOf(&pods[i])+" selects it",
			"Move the pod off the node, and the agent then removes the label."))
	}
	return found
}

func (p Publisher) withdrawPools(ctx context.Context, patch *kube.Patch) finding.List {
	for _, key := range []string{nodeapi.PoolsAnnotation, nodeapi.ReservationAnnotation} {
		patch.Annotate(key, "")
	}
	return p.setLabels(ctx, patch, nil)
}

// Withdraw removes the agent's keys from the Node. The outcome is that of the revert.
func (p Publisher) Withdraw(ctx context.Context, o *outcome.Outcome) finding.List {
	var found finding.List
	err := p.Link.Fault
	if p.Link.Node != nil {
		patch := kube.NewPatch(p.Link.Node)
		patch.Annotate(nodeapi.StatusAnnotation, "")
		found = p.withdrawPools(ctx, &patch)
		if err = p.Link.Patch(ctx, patch); err == nil && (o.Acted() || !patch.IsEmpty()) {
			p.event(ctx, corev1.EventTypeNormal, "Reverted", withChange("the agent's changes were taken away", o.Change))
		}
	}
	if err != nil && !p.Link.IsUnused() {
		found = append(found, code.PublishFailed.Error("the host is reverted, but the Node may still carry the agent's annotations and labels: "+err.Error(),
			"Run revert again when the API server is back."))
	}
	return found
}

// Admit lets pods onto a Node that has joined with the taint that keeps them off.
func (p Publisher) Admit(ctx context.Context) error {
	if !kube.HasTaint(p.Link.Node, nodeapi.JoiningTaint) {
		return nil
	}
	return p.Link.Edit(ctx, func(patch *kube.Patch) { patch.Untaint(nodeapi.JoiningTaint) })
}
