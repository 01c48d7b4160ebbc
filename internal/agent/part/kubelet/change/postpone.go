package change

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/admission"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

var errRestartHarms = errors.New("kubelet stays on the new config for now")

// checkSecondRestart keeps a rollback from failing the pods that have outlived the first restart, and
// from killing what has outgrown the old limits on memory. Only a kubelet that works is worth keeping.
// Any other is restarted at once: without one the node loses all of its pods, while the old limits
// kill only what they would have killed without the change.
func (r *Runner) checkSecondRestart(ctx context.Context, j *Journal, status systemd.Status) error {
	w, outgrown := r.watchPods(j), r.checkLimits(j)
	if w.isIdle() && outgrown == nil {
		return nil
	}
	switch age, isHealthy := r.healthyAge(ctx, j.Restart, status); {
	case !isHealthy:
		return nil
	case age < j.Restart.Settle:
		// It may yet prove to work, and a kill cannot be undone. The next try will tell.
		return outgrown
	}
	node := r.Link.ReadNode(ctx)
	if node != nil && j.Restart.WasReady && !kube.IsReady(node) {
		return nil
	}
	if outgrown != nil {
		return outgrown
	}
	var listed census.Pods
	unlisted := r.Link.Fault
	if node != nil {
		listed, unlisted = w.list(ctx)
	}
	switch {
	case unlisted != nil && w.losses() != nil:
		return fmt.Errorf("%w, because the agent cannot see whether a second restart would fail more pods: %w", errRestartHarms, unlisted)
	case unlisted != nil:
		return nil
	}
	pods := slices.DeleteFunc(listed.Active(), func(pod *corev1.Pod) bool {
		before := w.find(pod)
		return before != nil && before.Lost
	})
	// Kubelet may admit pods before it has corrected the Node, so the new allocatable still counts.
	for _, objection := range slices.Concat(admission.CheckMoment(node, census.ReadDevices(r.Host), pods),
		admission.CheckSelectors(node, pods), admission.CheckFit(node.Status.Allocatable, pods)) {
		if slices.ContainsFunc(objection.Pods, func(pod *corev1.Pod) bool { return w.find(pod) != nil }) {
			return fmt.Errorf("%w: %s", errRestartHarms, objection.Finding.Message)
		}
	}
	return nil
}

// healthyAge reports whether a healthy kubelet runs, and how long ago it started.
func (r *Runner) healthyAge(ctx context.Context, restart *Restart, status systemd.Status) (time.Duration, bool) {
	if status.Active != "active" || status.Busy {
		return 0, false
	}
	running := r.running(restart.Unit)
	if running == nil {
		return 0, false
	}
	return r.Host.Now().Sub(running.Started), r.health(ctx, restart.NewHealthURL) == nil
}

// postponed describes a rollback whose journal stays open, so that the guard and the daemon try again.
func postponed(failed *state.Failure, why error) finding.Finding {
	return code.RollbackWaits.Error(fmt.Sprintf("the change to revision %s failed: %s. The previous files are restored, but %s", failed.Revision, failed.Cause, why),
		"The Node stays closed to new pods, and the agent restarts kubelet once that is safe. To go ahead regardless, restart kubelet yourself.")
}
