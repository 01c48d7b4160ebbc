package oomscore

import (
	"cmp"
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
)

// member is libvirt, a guest's QEMU, or a helper without which that ends.
type member struct {
	pid int
	id  string
}

// lives reports whether the PID is still that process's.
func (m member) lives(h *host.Host) bool { return h.Unplaced(m.pid).ID() == m.id }

// roll is what a scan of all processes has found. An idle round goes by the last one.
type roll struct {
	members []member
	guests  []census.Guest
	unseen  error

	called time.Time
	homes  []census.Home
	stamp  string
}

func (r roll) isCurrent(s *plan.Snapshot) bool {
	hasEnded := func(m member) bool { return !m.lives(s.Host) }
	return time.Since(r.called) < s.Settings.AuditInterval && r.unseen == nil &&
		r.stamp == census.GuestsStamp(s.Host, r.homes) && !slices.ContainsFunc(r.members, hasEnded)
}

// callRoll takes the homes of the last one, so that its stamp is older than all that it reads.
func callRoll(s *plan.Snapshot, homes []census.Home) roll {
	r := roll{called: time.Now(), stamp: census.GuestsStamp(s.Host, homes)}
	processes, unseen := s.Census.Processes().Get()
	for _, p := range processes {
		g, err := p.Guest().Get()
		unseen = cmp.Or(unseen, err)
		if p.IsLibvirt() || p.Owner == census.Machine || g != nil && g.IsNovas {
			r.members = append(r.members, member{p.PID, p.ID()})
		}
	}
	// Nova's part names a definition that cannot be read.
	guests, _ := s.Census.Guests().Get()
	for _, g := range guests {
		if !g.IsPods() {
			r.guests = append(r.guests, census.Guest{PID: g.PID, Memory: g.Memory})
		}
	}
	r.homes, _ = s.Census.Homes().Get()
	r.unseen = unseen
	return r
}
