package agent

import (
	"context"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
)

// keepUp makes the files say what the running kubelet has, while a new plan is
// refused or before it restarts kubelet. So a restart by someone else, and the
// agent's own rollback, both land on a config that is known to work. It reports
// whether it wrote.
func (s *session) keepUp(ctx context.Context, in *plan.Input, p *plan.Plan) (bool, error) {
	if p.Running == nil || !p.Refused() && !p.Restarts(s.config) {
		return false, nil
	}
	if u := s.store.Unverified; u != nil && u.KubeletID == p.Running.ID && !p.Refused() {
		return true, s.takeBack(ctx, u)
	}
	last := *in
	last.Purpose = plan.Upkeep
	upkeep := plan.Make(&last)
	if upkeep.Refused() || upkeep.RestartRequired || len(upkeep.Files) == 0 {
		return false, nil
	}
	return true, s.carryOut(ctx, &last, upkeep)
}

// wayBack extends the record of unverified writes by those of a plan.
func (s *session) wayBack(p *plan.Plan) *state.Unverified {
	u := state.Unverified{KubeletID: p.Running.ID, Applied: s.store.Applied, Owned: s.store.Owned}
	if earlier := s.store.Unverified; earlier != nil && earlier.KubeletID == u.KubeletID {
		u = *earlier
		u.Files = slices.Clone(u.Files)
	}
	for _, f := range p.Files {
		i := slices.IndexFunc(u.Files, func(known state.File) bool { return known.Path == f.Path })
		if i < 0 {
			u.Files = append(u.Files, f)
		} else if before, err := plan.WithoutEdit(u.Files[i], f.Before); err == nil {
			u.Files[i].Before, u.Files[i].After = before, f.After
		}
	}
	return &u
}

// takeBack undoes unverified writes, so that the next plan makes them again as
// part of a change that can be rolled back.
func (s *session) takeBack(ctx context.Context, u *state.Unverified) error {
	j := &state.Journal{Applied: u.Applied, Owned: u.Owned}
	for _, f := range u.Files {
		current, err := s.Host.Read(f.Path)
		if err != nil {
			return unreadable(err)
		}
		if before, err := plan.WithoutEdit(f, current); err == nil {
			j.Files = append(j.Files, state.File{Path: f.Path, Before: current, After: before})
		}
	}
	return s.runner().Apply(ctx, j)
}
