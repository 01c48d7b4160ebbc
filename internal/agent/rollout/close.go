package rollout

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// IsClosed reports whether Close has succeeded in this round, and Reopen has not followed.
func (t *Turn) IsClosed() bool { return t.closed }

// Close keeps pods from slipping in between the last check and a restart, or
// before its rollback. Pods are those that the node has, and kubeconfig is kubelet's.
// The caller makes all checks again afterwards.
func (t *Turn) Close(ctx context.Context, pods []*corev1.Pod, kubeconfig string) error {
	if t.Link.Node == nil {
		// CheckNode has let the change go on without it.
		t.closed = true
		return nil
	}
	closure := &state.Closure{Namespace: t.Settings.LeaseNamespace}
	for _, pod := range pods {
		if isEvictable(pod) {
			closure.Pods = append(closure.Pods, pod.UID)
		}
	}
	t.Store.Turn.NodeName, t.Store.Turn.Kubeconfig, t.Store.Turn.Closure = t.Link.NodeName, kubeconfig, closure
	if err := t.save(); err != nil {
		return err
	}
	how := "taint"
	err := t.Link.Edit(ctx, func(p *kube.Patch) { p.Taint(nodeapi.ChangingTaint) })
	// An admission policy denies with Invalid. A credential that could take a slot has only just lost the pod that it borrows from.
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) && !t.HasSlot() {
		how = "cordon"
		err = t.Link.Edit(ctx, (*kube.Patch).Cordon)
	}
	if err != nil {
		return code.CordonFailed.Error("cannot keep new pods off the Node for the length of the change: "+err.Error(),
			"The daemon tries again. The credential needs to patch its Node.")
	}
	t.closed = true
	t.Log.Info("closed the Node for kubelet's restart", "with", how)
	return nil
}

// Reopen takes the agent's own taint or cordon away. It also finds one that has no record.
func (t *Turn) Reopen(ctx context.Context) finding.List {
	t.closed = false
	if !t.OwesReopening() && !kube.HasOurCordon(t.Link.Node) && !kube.HasTaint(t.Link.Node, nodeapi.ChangingTaint) {
		return nil
	}
	var found finding.List
	err := t.Link.Edit(ctx, func(p *kube.Patch) { p.Untaint(nodeapi.ChangingTaint) })
	if err == nil && kube.HasOurCordon(t.Link.Node) {
		found, err = t.uncordon(ctx)
	}
	if isDeleted := apierrors.IsNotFound(t.Link.Fault); err != nil && !isDeleted {
		return finding.List{code.CordonLeft.Error("the agent closed the Node for the change, and could not open it again: "+err.Error(),
			"The daemon or the rollback guard keeps trying. To do it by hand, remove the taint "+nodeapi.ChangingTaint+
				". If the Node has the annotation "+nodeapi.CordonAnnotation+" instead, remove that and run kubectl uncordon.")}
	}
	// If this is not saved, the next round finds nothing to take away.
	t.Store.Turn.Closure = nil
	return found
}

// OwesReopening reports whether the Node may still have the agent's taint or cordon.
func (t *Turn) OwesReopening() bool { return t.Store.Turn.Closure != nil }
