package agent

import (
	"context"
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// lockWait outlasts another agent's look at the node, but not its restart.
const lockWait = 5 * time.Second

// Apply brings the node to its plan once. Retry forgets the last failure.
func (a *Agent) Apply(ctx context.Context, retry bool) *Result {
	if !a.Host.Exists(state.Dir) {
		// A refusal leaves no trace on a host that the agent has never changed.
		s := a.begin(plan.Once)
		if s.lookOnly(ctx); s.result.Failed() && !s.config.Observe {
			s.publish(ctx)
			return s.result
		}
	}
	s := a.begin(plan.Once)
	s.reconcile(ctx, retry)
	return s.result
}

// reconcile is the whole of the agent's work.
func (s *session) reconcile(ctx context.Context, retry bool) {
	if s.config.Observe {
		s.lookOnly(ctx)
		s.result.observing()
		s.publish(ctx)
		return
	}
	unlock, ok := s.lock(ctx, state.ChangeLock, lockWait)
	if !ok {
		return
	}
	defer unlock()
	defer s.Systemd.Close()

	writable := s.open()
	if writable && s.recoverChange(ctx) && retry {
		s.store.Failed = nil
	}
	// Each step changes what the next plan sees: upkeep, Nova shrinks, kubelet
	// changes, Nova grows. A plan that is still due after all that is being undone
	// by someone.
	for range 8 {
		in, p := s.plan(ctx)
		if s.result.Final = p; s.result.Plan == nil || p.Due() && len(s.result.Written) == 0 {
			s.result.Plan = p
		}
		if !writable || s.result.Failed() || !s.step(ctx, in, p) {
			break
		}
	}
	s.finish(ctx, writable)
}

func (s *session) lock(ctx context.Context, name string, wait time.Duration) (unlock func(), ok bool) {
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	unlock, err := state.Lock(ctx, s.Host, name)
	if err != nil {
		s.result.fail(err)
		s.result.conclude()
	}
	return unlock, err == nil
}

// step takes the next action of a plan, and reports whether to plan again.
func (s *session) step(ctx context.Context, in *plan.Input, p *plan.Plan) bool {
	if s.remember(p) {
		return true
	}
	if acted, err := s.keepUp(ctx, in, p); err != nil || acted {
		s.result.fail(err)
		return err == nil
	}
	blocking := slices.DeleteFunc(p.Findings.Errors(), func(f finding.Finding) bool { return f.Code == "nova-holds-cpus" })
	if len(blocking) > 0 {
		return false
	}
	if moved, err := s.tellNova(ctx, p); err != nil {
		s.result.fail(err)
		return false
	} else if moved || p.Refused() {
		return moved
	}
	if len(p.Files) == 0 && p.Checkpoint == nil && !p.Restarts(s.config) {
		s.accept(p)
		return false
	}
	if s.result.Restart != "" {
		// One restart a round: a second would come before anyone saw the first.
		s.result.again = true
		return false
	}
	if err := s.carryOut(ctx, in, p); err != nil {
		s.result.fail(err)
		s.readNode(ctx)
		return false
	}
	return true
}

// remember notes what the plan saw, and reports whether someone asked for a retry.
func (s *session) remember(p *plan.Plan) (retry bool) {
	st := s.store
	retry = st.Failed != nil && p.Node != nil && p.Node.Retry != "" && (st.Node == nil || st.Node.Retry != p.Node.Retry)
	if st.Node, st.Machine = p.Node, p.Machine; p.Running != nil {
		st.Kubelet = p.Running
	}
	if retry {
		st.Failed = nil
	}
	return retry
}

// accept records a plan that leaves nothing to write.
func (s *session) accept(p *plan.Plan) {
	if p.Holding {
		return
	}
	s.turn, s.setback = turn{}, setback{}
	if s.store.Applied = p.Applied; p.Running != nil && !p.RestartRequired {
		s.store.Failed, s.store.Unverified = nil, nil
		if p.Applied != nil && !p.Running.Assumed {
			p.Applied.Verified = true
		}
	}
}

// tellNova gives Nova the plan's sets, and reports whether they changed.
func (s *session) tellNova(ctx context.Context, p *plan.Plan) (bool, error) {
	was := s.store.Nova
	moved := p.NovaFile != nil || p.Nova != nil && (was == nil || was.Offered != p.Nova.Offered)
	if s.store.Nova = p.Nova; moved {
		// Saved first, so that no CPU is Nova's without the state knowing.
		err := s.store.Save()
		if f := p.NovaFile; f != nil && err == nil {
			if err = s.Host.Swap(f.Path, f.Before, f.After); err == nil {
				s.result.Written = append(s.result.Written, *f)
				// A nova-compute that started up to now has read the old file.
				s.store.Nova.Changed, s.store.Nova.Unsettled = time.Now(), true
			}
		}
		if err != nil {
			s.store.Nova = was
			return false, finding.Error("write-failed", err.Error(), "Make the file's directory writable for the agent.")
		}
		s.Log.Info("Nova's CPU sets changed", "dedicated", p.Nova.Offered.Dedicated, "shared", p.Nova.Offered.Shared)
	}
	return s.publishNova(ctx) || moved, nil
}

// finish publishes the result and records it.
func (s *session) finish(ctx context.Context, writable bool) {
	r := s.result
	if failed := s.store.Failed; failed != nil && failed.Stuck != "" && r.Final != nil && r.Final.Running == nil {
		r.add(plan.RolledBack(failed))
	}
	r.Published = s.confirmed()
	r.conclude()
	s.publish(ctx)
	if !writable {
		return
	}
	s.settleSlot(ctx)
	outcome := state.Outcome{Status: r.Status, Since: time.Now(), Findings: r.Findings.Errors()}
	if last := s.store.Outcome; last != nil && last.Status == r.Status {
		outcome.Since = last.Since
	}
	s.store.Outcome = &outcome
	if err := s.store.Save(); err != nil && !r.Failed() {
		r.add(finding.Warning("write-failed", err.Error(), "Free some space, or make the directory writable for the agent."))
	}
	r.again = r.again || r.Status.State == nodeapi.Pending && !r.Findings.Has("restart-due") || r.Status.State == nodeapi.Blocked
}
