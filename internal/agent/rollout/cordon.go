package rollout

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Only a credential that may not taint its Node cordons it. Others act on a cordon, as CloudNativePG
// does by switching its primary over, and someone else's cordon leaves no mark on a Node that has one.

// uncordon lifts the agent's own cordon, in a patch that holds nothing else.
func (t *Turn) uncordon(ctx context.Context) (finding.List, error) {
	drained, err := t.wasDrained(ctx)
	if err != nil {
		return nil, err
	}
	patch := kube.NewPatch(t.Link.Node)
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
	if t.Store.Turn.Closure == nil || len(t.Store.Turn.Closure.Pods) == 0 {
		return false, nil
	}
	pods, err := t.Link.Pods(ctx)
	if err != nil {
		return false, err
	}
	left := slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return !slices.Contains(t.Store.Turn.Closure.Pods, pod.UID) })
	gone := len(t.Store.Turn.Closure.Pods) - len(left)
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
