package rollout

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

const podPollInterval = 2 * time.Second

// NotePods remembers which pods are Ready before the turn's first step, for the store's next write.
func (t *Turn) NotePods(c *census.Census) error {
	if !t.HasSlot() || t.AwaitsPods() {
		return nil
	}
	pods, err := c.Pods().Get()
	if err != nil {
		return code.PodsUnknown.Error("the pods cannot be listed, so the agent could not tell whether the change harms them: "+err.Error(),
			"The daemon goes ahead once it can list them.")
	}
	var ready []types.UID
	for _, pod := range pods.Active() {
		// The agent's own pod is unready whenever the guard stands in for it.
		if census.IsReady(pod) && pod.Labels["app.kubernetes.io/name"] != nodeapi.AgentName {
			ready = append(ready, pod.UID)
		}
	}
	t.setReadyPods(ready)
	return nil
}

// AwaitsPods reports whether the turn has no result yet, because its pods have not been checked.
func (t *Turn) AwaitsPods() bool { return len(t.readyPods()) > 0 }

func (t *Turn) readyPods() []types.UID {
	if !t.HasSlot() {
		return nil
	}
	return t.Store.Turn.Slot.ReadyPods
}

// setReadyPods copies the slot, since a write that fails goes back to the earlier one.
func (t *Turn) setReadyPods(uids []types.UID) {
	if t.HasSlot() {
		slot := *t.Store.Turn.Slot
		slot.ReadyPods, t.Store.Turn.Slot = uids, &slot
	}
}

// CheckPods gives the turn its result. Each pod that was Ready before must be seen Ready again, or gone, once the
// change has had time to show. A restart of a kubelet before 1.35 makes pods with probes unready for a while.
// If the pods cannot be listed, the turn goes on.
func (t *Turn) CheckPods(ctx context.Context, revision string, showsAt time.Time) error {
	t.Resume(ctx)
	waiting, deadline := t.readyPods(), time.Now().Add(max(0, time.Until(showsAt))+t.Settings.VerifyTimeout)
	for delay := time.Until(showsAt); ; delay = podPollInterval {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
			return ctx.Err()
		}
		pods, err := t.Link.Pods(ctx)
		if err != nil {
			return err
		}
		unready := slices.DeleteFunc(pods, func(pod corev1.Pod) bool {
			return !slices.Contains(waiting, pod.UID) || !census.IsActive(&pod) || pod.DeletionTimestamp != nil || census.IsReady(&pod)
		})
		if len(unready) == 0 || time.Now().After(deadline) {
			t.judgePods(revision, unready)
			return t.save()
		}
		waiting = nil
		for _, pod := range unready {
			waiting = append(waiting, pod.UID)
		}
	}
}

func (t *Turn) judgePods(revision string, unready []corev1.Pod) {
	t.setReadyPods(nil)
	if len(unready) == 0 {
		return
	}
	var names []string
	for i := range unready {
		names = append(names, census.NameOf(&unready[i]))
	}
	t.Store.Turn.UnreadyUnder = revision
	t.Store.Turn.Failure = fmt.Sprintf("pods were Ready before the change to revision %s, and not for %s after it: %.500s", revision, t.Settings.VerifyTimeout, code.Enumerate(names))
}

func (t *Turn) hasCostReadiness(revision string) bool {
	return revision != "" && t.Store.Turn.UnreadyUnder == revision
}

// Unready returns the finding of a revision that has cost pods their readiness, for as long as that halts the rollout.
func (t *Turn) Unready(revision string) finding.List {
	if !t.hasCostReadiness(revision) {
		return nil
	}
	return finding.List{code.PodsUnready.Error(t.Store.Turn.Failure,
		"Undo or correct the edit. If it is not the cause, let the other nodes go on: give the Node's "+nodeapi.RetryAnnotation+" annotation a new value.")}
}
