package nova

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/verdict"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Plan returns the steps that bring Nova's sets to a layout.
func (o *Observed) Plan(want *layout.Layout) plan.Proposal {
	if want == nil {
		return plan.Proposal{Steps: o.withdraw()}
	}
	wanted := setsOf(want.Pools)
	p := plan.Proposal{Findings: o.checkGuests(want), NeedsWorkload: o.was.Unsettled && o.isManaged()}
	if !o.isManaged() {
		if o.State.Nova != nil {
			p.Findings = append(p.Findings, finding.Warning("nova-unmanaged", "Nova's CPU sets stay as the agent last gave them, and no longer follow the pools",
				"Turn nova or novaConfig on again, or run revert to take them away."))
		}
		return p
	}
	if wanted.text() != o.was.Offered && !wanted.all().IsEmpty() {
		p.Findings = append(p.Findings, o.checkNeighbours()...)
	}
	faults := o.checkFile()
	p.Findings = slices.Concat(p.Findings, o.checkComputes(), faults)
	p.Steps = o.repairs(len(faults) == 0)
	if len(faults) > 0 {
		return p
	}
	moves := o.moves(wanted, want.Pools.CPUs(cpupool.RoleDefault))
	p.Steps = append(p.Steps, moves...)
	if last := len(moves) - 1; last >= 0 && moves[last].Phase == plan.Grow && o.State.Nova != nil && o.fileName == o.was.File {
		p.Restore = moves[last:]
	}
	removesFile := func(s plan.Step) bool { return len(s.Changes) > 0 && s.Changes[0].After == nil }
	if len(o.computes) > 0 && slices.ContainsFunc(moves, removesFile) {
		p.Findings = append(p.Findings, conflict("the change leaves Nova none of its CPUs, and a nova-compute without CPU sets uses every CPU",
			"Stop nova-compute first, or move the pool in two steps."))
	}
	return p
}

// checkGuests finds guests on CPUs that a layout takes from Nova, also where the agent does not set Nova's sets.
func (o *Observed) checkGuests(want *layout.Layout) finding.List {
	applied, wanted := layout.Recorded(o.State.Applied), setsOf(want.Pools)
	dedicated := o.offered.dedicated.Union(applied.CPUs(cpupool.RoleVM))
	taken := dedicated.Difference(wanted.dedicated)
	if o.State.Applied != nil {
		taken = taken.Union(want.Pools.CPUs(cpupool.RoleDefault).Difference(applied.CPUs(cpupool.RoleDefault)))
	}
	if o.isManaged() && o.State.Nova == nil && !wanted.all().IsEmpty() {
		// Sets that Nova is first given take away all that is not in them.
		taken = o.Topology.Present.Difference(wanted.all())
	}
	var guests []string
	for _, g := range o.guests {
		if lost := g.Pinned(dedicated).Intersection(taken); !lost.IsEmpty() {
			guests = append(guests, fmt.Sprintf("%q (CPUs %s)", g.Name, lost))
		}
	}
	if len(guests) == 0 {
		return nil
	}
	return finding.List{finding.Error("guest-pinned", "the pools would take CPUs from Nova that running guests are pinned to: "+verdict.List(guests),
		"Migrate or stop those guests; the daemon then goes ahead.")}
}

func (o *Observed) checkComputes() finding.List {
	var names []string
	for _, c := range o.outdatedComputes() {
		if c.PodUID != "" {
			names = append(names, o.Workload.PodName(c.PodUID))
		} else {
			names = append(names, cmp.Or(c.Unit, fmt.Sprintf("PID %d", c.PID)))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return finding.List{finding.Warning("nova-restart-due", "nova-compute runs with other CPU sets than the pools give: "+verdict.List(names),
		"Restart it when it suits you; the agent never does.")}
}

// repairs put the offered sets back where someone has changed or removed them.
func (o *Observed) repairs(mayWrite bool) []plan.Step {
	var steps []plan.Step
	if mayWrite && o.fileHasDrifted() {
		step := o.offerStep("nova: repair", plan.Repair, o.offered)
		step.Summary, step.Contests = "put Nova's CPU sets back into "+o.fileName, o.fileName
		steps = append(steps, step)
	}
	// Empty sets are published too: without the annotation, a pod keeps its old ones.
	if o.annotates && o.Node != nil && o.State.Nova != nil && o.annotation() != nodeapi.Encode(o.was.Offered) {
		steps = append(steps, plan.Step{
			ID: "nova: publish", Summary: "put Nova's CPU sets on the Node", Phase: plan.Repair,
			Contests: "the annotation " + nodeapi.NovaAnnotation, Do: o.publish,
		})
	}
	return steps
}

// moves shrink the sets to what they keep, and then grow them to what is wanted.
func (o *Observed) moves(wanted sets, forPods cpuset.CPUSet) []plan.Step {
	var steps []plan.Step
	now, kept := o.offered, wanted.within(o.offered.all())
	lost := o.offered.all().Difference(wanted.all())
	// Nova is not left without sets on the way, unless pods wait for its CPUs.
	swapsAll := kept.all().IsEmpty() && !wanted.all().IsEmpty() && lost.Intersection(forPods).IsEmpty()
	if !lost.IsEmpty() && !swapsAll {
		step := o.offerStep("nova: shrink", plan.Shrink, kept)
		step.Summary, step.Needs = fmt.Sprintf("take CPUs %s out of Nova's sets", lost), plan.Turn
		if len(o.computes) == 0 && !o.isBetweenStarts() && (!o.annotates || o.Node != nil) {
			step.Frees = lost
		}
		now, steps = kept, append(steps, step)
	}
	if wanted.text() != now.text() || o.fileName != o.was.File && !wanted.all().IsEmpty() {
		step := o.offerStep("nova: grow", plan.Grow, wanted)
		step.Summary, step.Takes = "give Nova its CPU sets: "+wanted.String(), wanted.all().Difference(now.all())
		steps = append(steps, step)
	}
	return steps
}

// offerStep returns the step that gives Nova these sets.
func (o *Observed) offerStep(id string, phase plan.Phase, s sets) plan.Step {
	writes := o.writes(s)
	return plan.Step{ID: id, Phase: phase, Changes: writes, Do: func(ctx context.Context) error {
		if err := o.record(s); err != nil {
			return err
		}
		for _, f := range writes {
			if err := o.part.Host.Swap(f.Path, f.Before, f.After); err != nil {
				return state.WriteFailed(err)
			}
			// A nova-compute that started up to now has read the old file.
			if err := o.record(s); err != nil {
				return err
			}
		}
		o.part.Log.Info("Nova's CPU sets changed", "dedicated", s.dedicated.String(), "shared", s.shared.String())
		return o.publish(ctx)
	}}
}

// record comes before any write, so that no CPU is Nova's without the state knowing.
func (o *Observed) record(s sets) error {
	store := o.part.Store
	before := store.Nova
	store.Nova = &state.Nova{
		Offered: s.text(), File: o.fileName, Changed: o.part.Host.Now(), Unsettled: true,
		Withdrawn: layout.CPUs(o.was.Withdrawn).Union(o.offered.all()).Difference(s.all()).String(),
	}
	if err := store.Save(); err != nil {
		store.Nova = before
		return state.WriteFailed(err)
	}
	return nil
}

func (o *Observed) publish(ctx context.Context) error {
	link := o.part.Link
	if !o.annotates || link.Node == nil {
		return nil
	}
	patch := kube.NewPatch(link.Node)
	patch.Annotate(nodeapi.NovaAnnotation, nodeapi.Encode(o.part.Store.Nova.Offered))
	if err := link.Patch(ctx, patch); err != nil {
		return kube.Behind(err)
	}
	return nil
}

// withdraw removes the agent's file. One that someone has since made their own stays.
func (o *Observed) withdraw() []plan.Step {
	name := o.was.File
	if name == "" || o.file == nil || o.fileIsForeign() {
		return nil
	}
	return []plan.Step{{
		ID: "nova: withdraw", Summary: "remove " + name, Phase: plan.Grow, Changes: []state.File{{Path: name, Before: o.file}},
		Do: func(context.Context) error {
			if err := o.part.Host.Swap(name, o.file, nil); err != nil {
				return state.WriteFailed(err)
			}
			return finding.Warning("nova-unmanaged", "Nova's CPU sets in "+name+" are gone, and a nova-compute without any uses every CPU",
				"Put them into nova.conf before nova-compute next starts.")
		},
	}}
}
