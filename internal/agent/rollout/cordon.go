package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// IsCordoned reports whether Cordon has succeeded in this round, and Uncordon has not followed.
func (t *Turn) IsCordoned() bool { return t.cordoned }

// Cordon keeps pods from slipping in between the last check and a restart, or
// before its rollback. Pods are those that the node has, and kubeconfig is kubelet's.
func (t *Turn) Cordon(ctx context.Context, pods []*corev1.Pod, kubeconfig string) error {
	if t.Link.Node == nil {
		// CheckNode has let the change go on without it.
		t.cordoned = true
		return nil
	}
	t.Store.Turn.NodeName, t.Store.Turn.Kubeconfig = t.Link.NodeName, kubeconfig
	t.Store.Turn.Cordon, t.readyPods = &state.Cordon{}, map[types.UID]bool{}
	for _, pod := range pods {
		if isEvictable(pod) {
			t.Store.Turn.Cordon.Pods = append(t.Store.Turn.Cordon.Pods, pod.UID)
		}
		if census.IsReady(pod) {
			t.readyPods[pod.UID] = true
		}
	}
	if err := t.save(); err != nil {
		return err
	}
	// Kubelet writes to its Node at any time. The caller makes all checks again afterwards.
	err := retry.RetryOnConflict(conflicts, func() error {
		if t.Link.ReadNode(ctx) == nil {
			return t.Link.Fault
		}
		patch := kube.NewPatch(t.Link.Node)
		patch.Cordon()
		return t.Link.Patch(ctx, patch)
	})
	if err != nil {
		return code.CordonFailed.Error("cannot cordon the Node for the length of the change: "+err.Error(),
			"The daemon tries again. The credential needs to patch its Node.")
	}
	t.cordoned = true
	if kube.HasOurCordon(t.Link.Node) {
		t.Log.Info("cordoned the Node for kubelet's restart")
	}
	return nil
}

// Uncordon lifts the agent's own cordon, in a patch that holds nothing else. It also
// finds one that has no record, as an earlier agent may have left.
func (t *Turn) Uncordon(ctx context.Context) finding.List {
	t.cordoned = false
	if t.Store.Turn.Cordon == nil && !kube.HasOurCordon(t.Link.Node) {
		return nil
	}
	found, err := t.lift(ctx)
	if err != nil {
		return finding.List{code.CordonLeft.Error("the agent cordoned the Node for the change, and could not uncordon it: "+err.Error(),
			"The daemon or the rollback guard uncordons it once it reaches the API server. To do it by hand, run kubectl uncordon, and remove the annotation "+nodeapi.CordonAnnotation+".")}
	}
	// If this is not saved, the next round finds nothing to lift.
	t.Store.Turn.Cordon = nil
	return found
}

// OwesUncordon reports whether the Node may still have the agent's cordon.
func (t *Turn) OwesUncordon() bool { return t.Store.Turn.Cordon != nil }

func (t *Turn) lift(ctx context.Context) (finding.List, error) {
	node := t.Link.ReadNode(ctx)
	if node == nil && !apierrors.IsNotFound(t.Link.Fault) {
		return nil, t.Link.Fault
	}
	if !kube.HasOurCordon(node) {
		return nil, nil
	}
	drained, err := t.wasDrained(ctx)
	if err != nil {
		return nil, err
	}
	patch := kube.NewPatch(node)
	patch.Annotate(nodeapi.CordonAnnotation, "")
	if !drained {
		patch.Spec.Unschedulable = new(false)
	}
	if err := t.Link.Patch(ctx, patch); err != nil {
		return nil, err
	}
	if !drained {
		t.Log.Info("lifted the cordon")
		return nil, nil
	}
	kept := code.CordonKept.Warning("pods were evicted while the agent had the Node cordoned, so someone is draining it, and the cordon stays",
		"When the Node should take pods again, run: kubectl uncordon "+t.Link.NodeName)
	t.Log.Warn(kept.Message)
	// The log and the finding say it too.
	_ = t.Link.API.Event(ctx, corev1.EventTypeWarning, "CordonKept", kept.Error())
	return finding.List{kept}, nil
}

// wasDrained looks for the only trace that a drain of a cordoned Node leaves: a pod
// that is being evicted, or the loss of most pods that a drain evicts. One pod that is
// gone tells nothing, since its own controller may have replaced it.
func (t *Turn) wasDrained(ctx context.Context) (bool, error) {
	if t.Store.Turn.Cordon == nil || len(t.Store.Turn.Cordon.Pods) == 0 {
		return false, nil
	}
	pods, err := t.Link.Pods(ctx)
	if err != nil {
		return false, err
	}
	left := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !slices.Contains(t.Store.Turn.Cordon.Pods, pod.UID) })
	gone := len(t.Store.Turn.Cordon.Pods) - len(left)
	return gone >= 2 && gone > len(left) || slices.ContainsFunc(left, isEvicted), nil
}

// isEvictable leaves out the pods that a drain spares, and those that end by themselves.
func isEvictable(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOf(pod)
	endsByItself := pod.Spec.RestartPolicy == corev1.RestartPolicyNever || pod.Spec.RestartPolicy == corev1.RestartPolicyOnFailure
	return !census.IsMirror(pod) && pod.DeletionTimestamp == nil && !endsByItself && (owner == nil || owner.Kind != "DaemonSet")
}

func isEvicted(pod corev1.Pod) bool {
	return pod.DeletionTimestamp != nil && slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.DisruptionTarget && c.Reason == "EvictionByEvictionAPI"
	})
}
