package agent

import (
	"context"
	"math"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
)

// Guard is the rollback guard's work. It waits until the agent that armed it has
// let go of the lock, and finishes or undoes what that left open. It needs no
// settings. An error means that it should be run again.
func (a *Agent) Guard(ctx context.Context, atBoot bool) error {
	if !a.Host.Exists(state.Path) {
		return nil
	}
	s := a.begin(plan.Daemon)
	s.faults, s.offline = nil, atBoot
	unlock, ok := s.lock(ctx, state.ChangeLock, math.MaxInt64)
	if !ok {
		if !a.Host.Exists(state.Path) {
			// The change was a revert, which removes the lock too.
			return nil
		}
		return s.result.Findings[0]
	}
	defer unlock()
	defer s.Systemd.Close()
	if !s.open() {
		return s.faults[0]
	}
	j := s.store.Journal
	s.recoverChange(ctx)
	switch {
	case s.store.Journal != nil:
		return s.result.Findings[0]
	case j == nil:
		return nil
	case s.store.Failed != nil && s.store.Failed.Attempt == j.Attempt:
		s.result.add(plan.RolledBack(s.store.Failed))
		s.result.Status.Revision = j.Revision
		s.readNode(ctx)
		s.finish(ctx, true)
	case s.readNode(ctx) != nil:
		// The rest is for the agent to publish when it is back.
		patch := kube.NewPatch(s.node)
		patch.Cordon(false)
		if err := s.patch(ctx, patch); err != nil {
			s.Log.Warn("cannot lift the cordon", "error", err)
		}
	}
	return nil
}
