package agent

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// confirmed reports whether kubelet is seen to run with the final plan.
func (s *session) confirmed() bool {
	p := s.result.Final
	return p != nil && p.Layout != nil && !s.result.Failed() && !p.Refused() && !p.Due() && !p.Holding && p.Reported
}

// publish brings the Node in line with the result, in one patch. A failure
// only delays it.
func (s *session) publish(ctx context.Context) {
	r := s.result
	if s.node == nil {
		if !s.offline && s.apiFault != nil && !errors.Is(s.apiFault, errNoCredentials) {
			s.unpublished(s.apiFault)
		}
		return
	}
	r.Allocatable = new(kube.Allocatable(s.node))
	patch, was := kube.NewPatch(s.node), nodeapi.ParseStatus(s.node.Annotations)
	patch.Annotate(nodeapi.StatusAnnotation, encode(r.Status))
	if r.Published {
		layout := r.Final.Layout
		patch.Annotate(nodeapi.PoolsAnnotation, encode(plan.ToAnnotation(layout.Pools)))
		patch.Annotate(nodeapi.ReservationAnnotation, encode(plan.ReservationAnnotation(layout.Reservation)))
		var labels []string
		for _, pool := range layout.Pools {
			labels = append(labels, nodeapi.PoolLabel(string(pool.Role)))
		}
		s.setLabels(ctx, &patch, labels)
	} else if r.Status.State == nodeapi.Applied {
		// Kubelet has yet to report.
		r.again = true
	}
	if s.store.Journal == nil {
		patch.Cordon(false)
	}
	if err := s.patch(ctx, patch); err != nil {
		s.unpublished(err)
		return
	}
	_, newPools := patch.Metadata.Annotations[nodeapi.PoolsAnnotation]
	s.announce(ctx, was, newPools)
}

func (s *session) unpublished(cause error) {
	r := s.result
	r.add(publishFailed(cause))
	if r.Published, r.again = false, true; s.cordoned {
		r.add(finding.Error("cordon-left", "the agent cordoned the Node for the change, and could not lift that",
			"The daemon does once it reaches the API server, and so does apply. By hand: uncordon, and remove the annotation "+nodeapi.CordonAnnotation+"."))
	}
}

// publishNova reports whether it changed the annotation.
func (s *session) publishNova(ctx context.Context) bool {
	if s.node == nil || !s.config.Nova || s.store.Nova == nil {
		return false
	}
	// Empty sets are published too: without the annotation, a pod keeps its old ones.
	patch := kube.NewPatch(s.node)
	patch.Annotate(nodeapi.NovaAnnotation, encode(s.store.Nova.Offered))
	err := s.patch(ctx, patch)
	if err != nil {
		s.result.add(publishFailed(err))
		s.result.again = true
	}
	return err == nil && !patch.IsEmpty()
}

// setLabels keeps a label that is no longer wanted while a pod selects it,
// because kubelet would fail that pod at its next start.
func (s *session) setLabels(ctx context.Context, patch *kube.Patch, want []string) {
	after := s.node.DeepCopy()
	for _, key := range want {
		patch.Label(key, "true")
	}
	for _, key := range slices.Sorted(maps.Keys(s.node.Labels)) {
		if !nodeapi.IsPoolLabel(key) || slices.Contains(want, key) {
			continue
		}
		pods, err := s.cluster.Pods(ctx)
		delete(after.Labels, key)
		i := slices.IndexFunc(pods, func(pod corev1.Pod) bool {
			return plan.IsActive(&pod) && plan.Selects(&pod, s.node) && !plan.Selects(&pod, after)
		})
		switch {
		case err != nil:
			s.result.add(publishFailed(err))
		case i >= 0:
			s.result.add(finding.Warning("label-kept", "the label "+key+" stays, because "+plan.Name(&pods[i])+" selects it",
				"Move the pod; the label then goes."))
		default:
			patch.Label(key, "")
			continue
		}
		after.Labels[key] = s.node.Labels[key]
	}
}

// announce records an Event for a change, and for news since the status that
// the Node had. So one that the API server missed is made up for.
func (s *session) announce(ctx context.Context, was nodeapi.Status, newPools bool) {
	r := s.result
	code := func(status nodeapi.Status) string { code, _, _ := strings.Cut(status.Reason, ":"); return code }
	news := was.State != r.Status.State || was.Revision != r.Status.Revision || r.Failed() && code(was) != code(r.Status)
	eventType, reason := corev1.EventTypeWarning, string(r.Status.State)
	switch {
	case s.config.Observe:
		return
	case r.Status.State == nodeapi.RolledBack && (news || r.Restart != ""):
	case r.Status.State == nodeapi.Paused && news:
		eventType = corev1.EventTypeNormal
	case r.Failed() && news && !r.Findings.Has("waiting-for-slot") && !r.Findings.Has("staggered"):
		reason = "Refused"
	case !r.Failed() && (len(r.Written) > 0 || r.Restart != "" || r.Status.State == nodeapi.Applied && news && (newPools || was.Revision != r.Status.Revision)):
		eventType, reason = corev1.EventTypeNormal, "Applied"
	default:
		return
	}
	s.event(ctx, eventType, reason, r.Status.Reason)
}

func (s *session) event(ctx context.Context, eventType, reason, message string) {
	if err := s.cluster.Event(ctx, eventType, reason, message); err != nil {
		s.Log.Warn("cannot record an Event", "reason", reason, "error", err)
	}
}

func publishFailed(err error) finding.Finding {
	return finding.Warning("publish-failed", "cannot reach the Node or write to the API server: "+err.Error(),
		"The daemon catches up by itself; otherwise run the command again.")
}

func encode[T nodeapi.Status | nodeapi.Pools | nodeapi.Reservation | nodeapi.NovaCPUs](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}
