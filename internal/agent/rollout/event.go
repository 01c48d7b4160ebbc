package rollout

import (
	"context"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Announce records an Event for a change, and for news since the Node was as it is
// in before. So an Event that the API server missed is made up for.
func (p Publisher) Announce(ctx context.Context, before *corev1.Node, o *outcome.Outcome) {
	was, now := nodeapi.ParseStatus(before.Annotations), o.Status
	isNews := was.State != now.State || was.Revision != now.Revision || o.Failed() && was.Code != now.Code && was.Reason != now.Reason
	hasNewPools := was.Revision != now.Revision || before.Annotations[nodeapi.PoolsAnnotation] != p.Link.Node.Annotations[nodeapi.PoolsAnnotation]
	switch {
	case now.State == nodeapi.RolledBack:
		if isNews || o.Restart != "" {
			p.event(ctx, corev1.EventTypeWarning, "RolledBack", now.Reason+attempted(o.Change, now))
		}
	case now.State == nodeapi.KubeletDown:
		if was.State != now.State {
			p.event(ctx, corev1.EventTypeWarning, "KubeletDown", now.Reason)
		}
	case now.State == nodeapi.Paused:
		if isNews {
			p.event(ctx, corev1.EventTypeNormal, "Paused", now.Reason)
		}
	case code.ClassOf(o.Findings...) == code.Wait:
		if isNews && !code.IsRoutine(o.Findings) {
			p.event(ctx, corev1.EventTypeNormal, "Waiting", now.Reason)
		}
	case o.Failed():
		if isNews {
			p.event(ctx, corev1.EventTypeWarning, "Refused", now.Reason)
		}
	case o.Acted() || now.IsDone() && isNews && hasNewPools:
		message := now.Reason
		if o.Change.Revision == now.Revision && o.Change.Result == now.State {
			message = withChange(message, o.Change)
		}
		if now.FallsShort {
			p.event(ctx, corev1.EventTypeWarning, "Incomplete", message)
		} else {
			p.event(ctx, corev1.EventTypeNormal, "Applied", message)
		}
	}
}

// withChange adds what went from what to what, or else what was done, and why.
func withChange(message string, c state.Change) string {
	switch {
	case len(c.What) > 0:
		return fmt.Sprintf("%s; changed %.700s, because %s", message, strings.Join(c.What, "; "), c.Why)
	case len(c.Steps) > 0:
		return fmt.Sprintf("%s; the agent had to %.700s, because %s", message, strings.Join(c.Steps, "; "), c.Why)
	}
	return message
}

// attempted says what a change that was rolled back was meant to do.
func attempted(c state.Change, now nodeapi.Status) string {
	if c.Revision != now.Revision || len(c.What) == 0 {
		return ""
	}
	return fmt.Sprintf("; it was to change %.700s", strings.Join(c.What, "; "))
}

func (p Publisher) event(ctx context.Context, eventType, reason, message string) {
	if err := p.Link.API.Event(ctx, eventType, reason, message); err != nil {
		p.Log.Warn("cannot record an Event", "reason", reason, "error", err)
	}
}
