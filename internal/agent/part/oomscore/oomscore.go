// Package oomscore is the part that keeps guests from being the kernel's first choice when memory runs out, and
// measures how near that is. A guest inherits libvirt's oom_score_adj, which in a pod without requests is the highest there is.
package oomscore

import (
	"context"
	"maps"
	"strconv"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// neutral is the score of the host's own services. Below it, the kernel would kill those
// one by one, the switch among them, and free nothing by that. Kubelet gives all pods but Guaranteed ones more.
const neutral = 0

// Record holds the score that each process had before the agent lowered it, by its ID.
type Record struct {
	Originals map[string]int `json:"-"`
}

// OfThisBoot implements state.Perishable.
func (r *Record) OfThisBoot() any { return &r.Originals }

// Part is the scores of libvirt and its guests.
type Part struct {
	plan.Repeatable[Record]
	last roll
}

// Name implements plan.Part.
func (*Part) Name() string { return "oom-score" }

// Standing implements plan.Part.
func (*Part) Standing(Record) plan.Standing { return plan.Standing{} }

// Observed is the scores at one moment.
type Observed struct {
	*plan.Snapshot
	tx     plan.Tx[Record]
	record Record
	// scores holds that of each member.
	scores map[member]int
	unseen error
	use    *census.MemoryUse
}

// Observe implements plan.Part.
func (p *Part) Observe(_ context.Context, s *plan.Snapshot, tx plan.Tx[Record]) (plan.Observed, Record) {
	o := &Observed{Snapshot: s, tx: tx, record: tx.Record(), scores: map[member]int{}}
	if !isMeasured(s.Want) && !isMeasured(s.Last) && len(o.record.Originals) == 0 {
		return o, o.record
	}
	if !p.last.isCurrent(s) {
		p.last = callRoll(s, p.last.homes)
	}
	var faults host.Faults
	faults.Add(p.last.unseen)
	for _, m := range p.last.members {
		score, err := s.Host.Unplaced(m.pid).ReadOOMScore()
		faults.Add(err)
		o.scores[m] = score
	}
	o.unseen = faults.Err()
	o.use = new(s.Census.MemoryUse(s.RAM, p.last.guests, s.Kubelet.PodCgroups()))
	return o, o.record
}

func hasNova(l *layout.Layout) bool { return l != nil && l.HasNova() }

// isMeasured also holds for a split without guests, since the host can outgrow its share there too.
func isMeasured(l *layout.Layout) bool { return hasNova(l) || l != nil && l.Memory != nil }

// Holds returns nothing, since Nova's part claims the guests' memory.
func (o *Observed) Holds() plan.Claim { return plan.Claim{Tenant: layout.Guests} }

// Ongoing implements plan.Observed.
func (o *Observed) Ongoing() plan.Ongoing { return plan.Ongoing{} }

// Status implements plan.Observed.
func (o *Observed) Status() plan.Status {
	if o.use == nil {
		return plan.Status{}
	}
	return plan.Status{Memory: o.use, Watch: []string{census.RunningDir + "/"}}
}

// Plan returns the step that lowers the scores wherever memory is to be split, also if no split fits yet.
func (o *Observed) Plan(want *layout.Layout, _ plan.Rivals) plan.Proposal {
	if !hasNova(want) || want.Memory == nil && !want.MemoryIsDerived {
		if len(o.record.Originals) == 0 {
			return plan.Proposal{}
		}
		return plan.Proposal{Steps: []plan.Step{{ID: "oom: restore", Summary: "give libvirt and guests their earlier oom_score_adj", Phase: plan.Grow, Do: o.restore}}}
	}
	var p plan.Proposal
	if o.unseen != nil && !o.ReadOnly {
		p.Findings = finding.List{unprotected("the agent cannot tell whether the kernel would kill a guest first: " + o.unseen.Error())}
	}
	exposed := maps.Clone(o.scores)
	maps.DeleteFunc(exposed, func(_ member, score int) bool { return score <= neutral })
	if len(exposed) > 0 && o.Host.Live {
		p.Steps = []plan.Step{o.lowerStep(exposed, want.IsNew && len(o.record.Originals) == 0)}
	}
	return p
}

// lowerStep comes first in a new layout's turn. From then on it is a repair, which holds nothing up if it fails.
func (o *Observed) lowerStep(exposed map[member]int, isFirst bool) plan.Step {
	step := plan.Step{
		ID: "oom: repair", Summary: "have the kernel kill pods before guests: lower the oom_score_adj of libvirt and its guests to 0",
		Do: func(context.Context) error { return o.lower(exposed) },
	}
	if isFirst {
		step.ID, step.Phase = "oom: lower", plan.Shrink
	}
	for m := range exposed {
		if _, wasLowered := o.record.Originals[m.id]; wasLowered {
			step.Contests = "the oom_score_adj of libvirt and its guests"
		}
	}
	return step
}

func (o *Observed) lower(exposed map[member]int) error {
	originals, lowered := map[string]int{}, map[member]int{}
	for m, score := range o.scores {
		if original, wasLowered := o.record.Originals[m.id]; wasLowered {
			originals[m.id] = original
		} else if score > neutral {
			originals[m.id] = score
		}
	}
	if err := o.tx.Save(Record{Originals: originals}); err != nil {
		return err
	}
	for m := range exposed {
		lowered[m] = neutral
	}
	return o.write(lowered)
}

// restore leaves alone a score that someone else has changed, and a guest that has inherited the lowered one.
func (o *Observed) restore(context.Context) error {
	if o.unseen != nil {
		return plan.Unseen("which processes have an oom_score_adj of the agent's", o.unseen)
	}
	earlier := map[member]int{}
	for m, score := range o.scores {
		if original, wasLowered := o.record.Originals[m.id]; wasLowered && score == neutral {
			earlier[m] = original
		}
	}
	if err := o.write(earlier); err != nil {
		return err
	}
	return o.tx.Save(Record{})
}

// write goes on past a process that fails.
func (o *Observed) write(scores map[member]int) error {
	var faults host.Faults
	for m, score := range scores {
		if !m.lives(o.Host) {
			continue
		}
		if err := o.Host.Set(o.Host.Unplaced(m.pid).OOMScoreFile(), strconv.Itoa(score)); err != nil && m.lives(o.Host) {
			faults.Add(err)
		}
	}
	if err := faults.Err(); err != nil {
		return unprotected("cannot set the oom_score_adj of libvirt or a guest: " + err.Error())
	}
	return nil
}

func unprotected(message string) finding.Finding {
	return code.GuestsUnprotected.Warning(message, "Run the agent as root, with this version's systemd unit. The daemon tries again.")
}
