// Package plan is the contract between the loop and the parts of a node, and the one rule that
// orders their steps: a part gets a CPU, or memory, only when no rival part still holds it.
package plan

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Goal is what a plan is for.
type Goal struct {
	// Want is the layout to reach. It is nil for a revert, and if Unknown says that
	// the input gives none that can be used.
	Want    *layout.Layout
	Unknown bool
	// Last, if it is not nil, is kept up for as long as Want is not reached.
	Last *layout.Layout
	// Findings are those of the input.
	Findings  finding.List
	Overrides code.Overrides
}

// Plan is what should happen on a node, and why it may not.
type Plan struct {
	// Steps are those that may run now, in order.
	Steps []Step
	// Stopped are those that would follow, but for the findings.
	Stopped []Step
	// Closing are taken when none of Steps can be, unless one of those is a wait.
	Closing  []Step
	Findings finding.List
}

// owned is a step with the index of its part.
type owned struct {
	Step
	part int
}

func ownedBy(part int, steps []Step) []owned {
	var all []owned
	for _, step := range steps {
		all = append(all, owned{step, part})
	}
	return all
}

// field is the parts, with their claims as those are first asked for.
type field struct {
	observed []Observed
	claims   func() []Claim
}

func newField(observed []Observed) field {
	return field{observed, sync.OnceValue(func() []Claim {
		claims := make([]Claim, len(observed))
		for i, part := range observed {
			claims[i] = part.Holds()
		}
		return claims
	})}
}

func (f field) rivalsOf(part int) Rivals {
	return func() []Claim { return rivalsOf(f.claims()[part].Tenant, f.claims()) }
}

// Make returns the plan that brings the parts to a goal.
func Make(goal Goal, observed []Observed) Plan {
	parts := newField(observed)
	p := Plan{Findings: goal.Overrides.Apply(goal.Findings...)}
	var steps []owned
	if !goal.Unknown {
		for i, part := range observed {
			proposal := part.Plan(goal.Want, parts.rivalsOf(i))
			p.Findings = code.Join(p.Findings, goal.Overrides.Apply(proposal.Findings...))
			steps = append(steps, ownedBy(i, proposal.Steps)...)
		}
	}
	despitePause := map[string]bool{}
	for i, part := range observed {
		work := part.Ongoing()
		p.Findings = code.Join(p.Findings, work.Findings)
		for _, step := range work.Steps {
			step.Phase, despitePause[step.ID] = Repair, work.KeepsTurn
			steps = append(steps, owned{step, i})
		}
		if work.Closing != nil {
			p.Closing = append(p.Closing, *work.Closing)
		}
	}
	class := code.ClassOf(p.Findings...)
	free, held, waits := order(steps, parts, goal.Overrides)
	p.Steps, p.Stopped = split(free, func(s Step) bool {
		return class == code.Note || s.Phase == Repair && (class != code.Pause || despitePause[s.ID])
	})
	p.Stopped, p.Findings = append(p.Stopped, held...), append(p.Findings, waits...)

	// New work is repaired for too: it may wait long for its turn, and a rollback must land on the last layout.
	if goal.Last != nil && class != code.Pause && (goal.Unknown || p.HasNewWork() || code.Stops(p.Findings...)) {
		repairs := upkeep(goal, parts, class >= code.Refuse)
		repairs = slices.DeleteFunc(repairs, func(repair Step) bool {
			return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.ID == repair.ID })
		})
		p.Steps = append(repairs, p.Steps...)
	}
	return p
}

// upkeep returns the steps that keep the last layout in place. CPUs go back to a
// part only once the new layout is given up: during a wait they are on their way.
func upkeep(goal Goal, parts field, givenUp bool) []Step {
	var steps []owned
	for i, part := range parts.observed {
		proposal := part.Plan(goal.Last, parts.rivalsOf(i))
		repairs, _ := split(proposal.Steps, func(s Step) bool { return s.Phase == Repair })
		if givenUp && !code.Stops(goal.Overrides.Apply(proposal.Findings...)...) {
			repairs = append(repairs, proposal.Restore...)
		}
		steps = append(steps, ownedBy(i, repairs)...)
	}
	repairs, _, _ := order(steps, parts, goal.Overrides)
	for i := range repairs {
		repairs[i].Phase = Repair
	}
	return repairs
}

// order is the rule. It sorts the steps by phase, and cuts them off at the first
// that takes a CPU or memory which a rival will still hold by then.
func order(steps []owned, parts field, overrides code.Overrides) (free, held []Step, waits finding.List) {
	if len(steps) == 0 {
		return nil, nil, nil
	}
	slices.SortStableFunc(steps, func(a, b owned) int { return cmp.Compare(a.Phase, b.Phase) })
	claims := slices.Clone(parts.claims())
	for _, step := range steps {
		if slices.ContainsFunc(free, func(s Step) bool { return s.ID == step.ID && s.Phase == Shrink }) {
			// It is the very step by which its part has made way.
			continue
		}
		var way Proposal
		claims, way = makeWay(step, claims)
		waits = code.Join(waits, way.Findings)
		own := &claims[step.part]
		for _, rival := range obstacles(step.Step, rivalsOf(own.Tenant, claims)) {
			if rival.Why == nil {
				// The rival's own findings say why it keeps what it has.
				return free, nil, waits
			}
			waits = code.Join(waits, overrides.Apply(rival.Why(own.Tenant, rival.wanted)))
		}
		if code.Stops(waits...) {
			return free, []Step{step.Step}, waits
		}
		own.CPUs = own.CPUs.Difference(step.Frees).Union(step.Takes)
		if step.Keeps != nil {
			own.Memory = step.Keeps
		}
		free = append(append(free, way.Steps...), step.Step)
	}
	return free, nil, waits
}

func split(steps []Step, test func(Step) bool) (pass, fail []Step) {
	for _, step := range steps {
		if test(step) {
			pass = append(pass, step)
		} else {
			fail = append(fail, step)
		}
	}
	return pass, fail
}

// Next returns the step to take, given those that were tried in this round, and whether one has failed.
// A repair that was tried is passed over, and any other step holds back all that follow it.
// The order counts on what a repair was to free, so until that is done, nothing may take it and no new work begins.
func (p Plan) Next(tried map[string]bool, failed bool) (Step, bool) {
	var unfreed cpuset.CPUSet
	holdsMemory := false
	for _, step := range p.Steps {
		if step.Phase != Repair && (failed || tried[step.ID] || !unfreed.IsEmpty() || holdsMemory) {
			break
		}
		mustWait := layout.Overlap(step.Takes, unfreed) || step.Leaves != nil && holdsMemory
		if !tried[step.ID] && !mustWait {
			return step, true
		}
		unfreed, holdsMemory = unfreed.Union(step.Frees), holdsMemory || step.Keeps != nil
	}
	return Step{}, false
}

// HasNewWork reports whether a step that may run now is more than a repair.
func (p Plan) HasNewWork() bool {
	return slices.ContainsFunc(p.Steps, func(s Step) bool { return s.Phase != Repair })
}

// NextClosing returns a closing step that was not yet tried.
func (p Plan) NextClosing(tried map[string]bool) (Step, bool) {
	return Plan{Steps: p.Closing}.Next(tried, false)
}

// Changes returns the steps' writes, with those to one file joined into one.
func Changes(steps []Step) []state.File {
	var files []state.File
	for _, step := range steps {
		for _, f := range step.Changes {
			if i := slices.IndexFunc(files, func(earlier state.File) bool { return earlier.Path == f.Path }); i >= 0 {
				files[i].After = f.After
			} else {
				files = append(files, f)
			}
		}
	}
	return files
}
