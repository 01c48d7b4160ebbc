// Package publish tells the cluster about a node: its annotations, its labels and Events.
package publish

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Memory is what a process knows of its own patches from one round to the next.
type Memory struct {
	// shown is what the Node was last made to show.
	shown  string
	fights backoff.Delays
}

// Publisher writes to one Node.
type Publisher struct {
	Link   *kube.Link
	Memory *Memory
	Log    *slog.Logger
}

// News is what the Node is to show.
type News struct {
	Status nodeapi.Status
	Turn   nodeapi.TurnReport
	// Handover is the node's step with Nova. Nil leaves the Node's as it is.
	Handover *nodeapi.Handover
	// Pools is the layout that kubelet is seen to run with. Nil leaves the Node's as it is.
	Pools *layout.Layout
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
	handover := nodeapi.ParseHandover(p.Link.Node.Annotations)
	if news.Handover != nil {
		handover = *news.Handover
	}
	annotations := map[string]string{nodeapi.StatusAnnotation: nodeapi.EncodeStatus(news.Status, news.Turn, handover)}
	patch := kube.NewPatch(p.Link.Node)
	var found finding.List
	if l := news.Pools; l != nil {
		annotations[nodeapi.PoolsAnnotation] = nodeapi.Encode(layout.PoolsAnnotation(l.Online.Pools))
		annotations[nodeapi.ReservationAnnotation] = nodeapi.Encode(l.ReservationAnnotation())
		found = p.setLabels(ctx, &patch, l.Online.Pools)
	}
	for key, value := range annotations {
		patch.Annotate(key, value)
	}
	// If the same news needs a second patch, someone has undone the first.
	const what = "the agent's labels or annotations on the Node"
	wanted := fmt.Sprint(annotations, found)
	isRepair := !patch.IsEmpty() && wanted == p.Memory.shown
	if fight := p.Memory.fights.Pending(what); isRepair && fight != nil {
		return false, append(found, finding.From(fight, "fight", ""))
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

// ShowHandover puts the node's step with Nova on the Node in the middle of a round,
// and leaves the rest of its status as it is.
func (p Publisher) ShowHandover(ctx context.Context, handover nodeapi.Handover) error {
	if p.Link.Node == nil {
		return nil
	}
	shown := p.Link.Node.Annotations
	patch := kube.NewPatch(p.Link.Node)
	patch.Annotate(nodeapi.StatusAnnotation, nodeapi.EncodeStatus(nodeapi.ParseStatus(shown), nodeapi.ParseTurnReport(shown), handover))
	if !patch.IsEmpty() {
		// The next patch then undoes the agent's own, and is no sign of another writer.
		p.Memory.shown = ""
	}
	return p.Link.Patch(ctx, patch)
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
			return workload.IsActive(&pod) && workload.Selects(&pod, node) && !workload.Selects(&pod, after)
		})
		if i < 0 {
			patch.Label(key, "")
			continue
		}
		after.Labels[key] = node.Labels[key]
		found = append(found, finding.Warning("label-kept", "the label "+key+" stays, because "+workload.Name(&pods[i])+" selects it",
			"Move the pod; the label then goes."))
	}
	return found
}

// Withdraw removes the agent's keys from the Node. Acted says that the host was changed too.
func (p Publisher) Withdraw(ctx context.Context, acted bool) finding.List {
	var found finding.List
	err := p.Link.Fault
	if p.Link.Node != nil {
		patch := kube.NewPatch(p.Link.Node)
		for _, key := range []string{nodeapi.PoolsAnnotation, nodeapi.ReservationAnnotation, nodeapi.StatusAnnotation, nodeapi.NovaAnnotation} {
			patch.Annotate(key, "")
		}
		found = p.setLabels(ctx, &patch, nil)
		if err = p.Link.Patch(ctx, patch); err == nil && (acted || !patch.IsEmpty()) {
			p.event(ctx, corev1.EventTypeNormal, "Reverted", "the agent's changes were taken away")
		}
	}
	if err != nil && !p.Link.IsUnused() {
		found = append(found, finding.Error("publish-failed", "the host is reverted, but the Node may still carry the agent's annotations and labels: "+err.Error(),
			"Run revert again when the API server is back."))
	}
	return found
}
