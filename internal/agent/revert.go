package agent

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Revert takes away all that the agent changed, through the same gates as any
// other change.
func (a *Agent) Revert(ctx context.Context) *Result {
	s := a.begin(plan.Revert)
	r := s.result
	// Broken settings are a common reason to revert, and the state has what it takes.
	for i := range s.faults {
		s.faults[i].Severity = finding.SeverityWarning
	}
	for _, name := range []string{state.DaemonLock, state.ChangeLock} {
		unlock, ok := s.lock(ctx, name, lockWait)
		if !ok {
			if name == state.DaemonLock && r.Findings.Has("locked") {
				r.Findings = finding.List{finding.Error("locked", "the daemon runs on this node, and would apply its plan again",
					"Stop it first: systemctl disable --now kubelet-cpu-agent, or delete the DaemonSet.")}
			}
			return r
		}
		defer unlock()
	}
	defer s.Systemd.Close()

	usable := s.open() && s.recoverChange(ctx)
	in, p := s.plan(ctx)
	r.Plan, r.Final = p, p
	// Where the agent has changed nothing, no fault of kubelet's config is its business.
	if len(s.store.Owned) == 0 && usable && !p.Findings.Has("paused") {
		r.Plan, r.Final = nil, nil
	} else if usable && !p.Refused() && (len(p.Files) > 0 || p.Checkpoint != nil || p.Restarts(s.config)) {
		s.remember(p)
		if err := s.carryOut(ctx, in, p); err != nil {
			r.fail(err)
		}
		s.readNode(ctx)
	}
	if r.conclude(); r.Failed() {
		s.finish(ctx, usable)
		return r
	}
	s.store.Failed, r.Status = nil, nodeapi.Status{State: fleet.NoAgent, Reason: "reverted"}
	s.settleSlot(ctx)
	s.withdraw(ctx)
	if err := s.erase(); err != nil {
		r.add(finding.Error("write-failed", err.Error(), "Make the directory writable, and run revert again."))
	}
	return r
}

// withdraw removes the agent's keys from the Node.
func (s *session) withdraw(ctx context.Context) {
	err := s.apiFault
	if s.node != nil {
		patch := kube.NewPatch(s.node)
		for _, key := range []string{nodeapi.PoolsAnnotation, nodeapi.ReservationAnnotation, nodeapi.StatusAnnotation, nodeapi.NovaAnnotation} {
			patch.Annotate(key, "")
		}
		s.setLabels(ctx, &patch, nil)
		patch.Cordon(false)
		if err = s.patch(ctx, patch); err == nil && (!patch.IsEmpty() || len(s.result.Written) > 0) {
			s.event(ctx, corev1.EventTypeNormal, "Reverted", "the agent's changes were taken away")
		}
	}
	if err != nil && !errors.Is(err, errNoCredentials) {
		s.result.add(finding.Error("publish-failed", "the host is reverted, but the Node may still carry the agent's annotations and labels: "+err.Error(),
			"Run revert again when the API server is back."))
	}
}

// erase removes Nova's file and the state directory.
func (s *session) erase() error {
	if nova := s.store.Nova; nova != nil && nova.File != "" {
		// A file that someone has since made their own stays.
		if data, _ := s.Host.Read(nova.File); plan.IsNovaFile(data) {
			if err := s.Host.Swap(nova.File, data, nil); err != nil {
				return err
			}
			s.result.Written = append(s.result.Written, state.File{Path: nova.File, Before: data})
			s.result.add(finding.Warning("nova-unmanaged", "Nova's CPU sets in "+nova.File+" are gone, and a nova-compute without any uses every CPU",
				"Put them into nova.conf before nova-compute next starts."))
		}
	}
	return s.store.Erase()
}
