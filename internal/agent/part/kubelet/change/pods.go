package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/admission"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

const (
	// listInterval is how long a rejected pod shows at the least: kubelet's housekeeping, which
	// kills it, runs that often. Its controller may delete it at any time after that.
	listInterval = 2 * time.Second
	// admissionLag covers the 5 seconds for which kubelet's main loop may sleep on after the Node is Ready.
	admissionLag = 6 * time.Second
)

// Expect notes those of the pods that run, for the verification to look for.
func (j *Journal) Expect(pods []*corev1.Pod) {
	for _, pod := range pods {
		if pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil {
			j.Pods = append(j.Pods, admission.Note(pod))
		}
	}
}

// writeOffLost moves the pods that are known to be lost from the journal to a failure.
func (j *Journal) writeOffLost(failed *state.Failure) {
	j.Pods = slices.DeleteFunc(j.Pods, func(p admission.Pod) bool {
		if p.Lost {
			failed.LostPods = append(failed.LostPods, p.UID)
		}
		return p.Lost
	})
}

// podWatch follows the pods that must outlive a restart.
type podWatch struct {
	*Runner
	journal *Journal
	// listed is the time of the last try, and wasted is what the failed ones have taken.
	listed time.Time
	wasted time.Duration
}

func (r *Runner) watchPods(j *Journal) *podWatch { return &podWatch{Runner: r, journal: j} }

func (w *podWatch) isIdle() bool { return len(w.journal.Pods) == 0 || w.Link.API == nil }

// list lists the pods, and records which of them are lost.
func (w *podWatch) list(ctx context.Context) ([]corev1.Pod, error) {
	w.listed = time.Now()
	pods, err := w.Link.API.Pods(ctx)
	if err != nil {
		return nil, err
	}
	for i := range pods {
		before := w.find(&pods[i])
		if before == nil || before.Why != "" {
			continue
		}
		if isLost, why := admission.Fate(*before, &pods[i]); isLost {
			before.Lost, before.Why = true, fmt.Sprintf("%.300s", why)
		}
	}
	// A full disk must not hide a loss from this process too.
	_ = w.Tx.Save(w.Tx.Record())
	return pods, nil
}

func (w *podWatch) find(pod *corev1.Pod) *admission.Pod {
	if i := slices.IndexFunc(w.journal.Pods, func(p admission.Pod) bool { return p.UID == pod.UID }); i >= 0 {
		return &w.journal.Pods[i]
	}
	return nil
}

// glance lists the pods while kubelet settles. An API server that hangs must not use
// up the time of kubelet's own verification, so failures get a quarter of it.
func (w *podWatch) glance(ctx context.Context) {
	left := w.journal.Restart.Timeout/4 - w.wasted
	if w.isIdle() || left <= 0 || time.Since(w.listed) < listInterval {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, left)
	defer cancel()
	if _, err := w.list(ctx); err != nil {
		w.wasted += time.Since(w.listed)
	}
}

// await lists the pods once a verified kubelet has had time to admit them. It does not wait for the reason
// of a loss, since a rollback within a pod's grace period can still save it. A list that fails for the whole
// of the timeout is an outage, and no fault of the change.
func (w *podWatch) await(parent context.Context) error {
	if w.isIdle() {
		return nil
	}
	lag := min(admissionLag, w.journal.Restart.Settle)
	if node := w.Link.Node; node != nil {
		lag -= max(0, w.Host.Now().Sub(kube.LastReport(node)))
	}
	ctx, cancel := context.WithTimeout(parent, max(0, lag)+w.journal.Restart.Timeout)
	defer cancel()
	var err error
	select {
	case <-ctx.Done():
	case <-time.After(lag):
		_ = wait.PollUntilContextCancel(ctx, listInterval, true, func(ctx context.Context) (bool, error) {
			_, err = w.list(ctx)
			return err == nil || w.losses() != nil, nil
		})
	}
	if err != nil {
		w.Log.Warn("cannot list the pods to see whether all have outlived the restart", "error", err)
	}
	return parent.Err()
}

// losses names the pods that the new kubelet has failed, or returns nil.
func (w *podWatch) losses() error {
	unexplained := "rejected; its Events say why"
	if node := w.Link.Node; node != nil && len(admission.Pressure(node)) > 0 {
		unexplained = "rejected while the Node has " + code.Enumerate(admission.Pressure(node))
	}
	var lost []string
	for _, pod := range w.journal.Pods {
		if pod.Lost {
			lost = append(lost, fmt.Sprintf("%s (%s)", pod.Name, cmp.Or(pod.Why, unexplained)))
		}
	}
	if len(lost) == 0 {
		return nil
	}
	return errors.New("the restarted kubelet failed pods that were running: " + code.Enumerate(lost))
}
