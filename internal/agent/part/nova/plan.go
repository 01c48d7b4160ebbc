package nova

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Plan returns the steps that bring Nova's sets to a layout.
func (o *Observed) Plan(want *layout.Layout, _ plan.Rivals) plan.Proposal {
	if want == nil {
		return plan.Proposal{Steps: o.withdraw()}
	}
	p := plan.Proposal{Findings: slices.Concat(o.checkPins(want), o.checkMemory(want))}
	if !o.isManaged() {
		if o.record.Offer != nil {
			p.Findings = append(p.Findings, code.NovaUnmanaged.Warning("Nova's CPU sets stay as the agent last gave them, and no longer follow the pools",
				"Put the setting nova or novaConfig back, or run revert to take them away."))
		}
		return p
	}
	r, faults := o.route(want), o.checkFile()
	p.Findings = slices.Concat(p.Findings, o.checkRoute(r), o.checkOffline(), o.checkComputes(), o.checkFailure(r), faults)
	if o.record.Handover == nil {
		p.Steps = o.repairs()
	}
	if len(faults) > 0 {
		return p
	}

	// A handover is begun once, before the first step that needs it.
	switch {
	case r.shrinks && (o.usesCloud() || o.isAutomatic()) || o.needsHandover():
		p.Steps = append(p.Steps, o.prepare(plan.Shrink, r)...)
	case r.grows && o.isAutomatic():
		p.Steps = append(p.Steps, o.prepare(plan.Grow, r)...)
	}
	if slices.ContainsFunc(p.Steps, func(s plan.Step) bool { return s.ID == beginID }) && o.unitToRestart() != "" {
		p.Findings = append(p.Findings, mayFailBuilds(o.unitToRestart()))
	}
	if r.shrinks {
		p.Steps = append(p.Steps, o.shrinkStep(r))
	}
	if r.grows {
		grow := o.growStep(r)
		p.Steps = append(p.Steps, grow)
		// For a guest that has slipped in, the handover itself restores the sets.
		if o.record.Offer != nil && o.fileName == o.was.File && len(o.slipped()) == 0 {
			p.Restore = []plan.Step{grow}
		}
	}
	return p
}

// route is the way from the offered sets to the wanted ones. If it shrinks, Nova first
// gets the sets in via, which take no CPU and no memory from anyone. If it grows, it ends with wanted.
type route struct {
	revision       string
	via, wanted    sets
	shrinks, grows bool
	// crowded are CPUs that are to become dedicated while guests float over them.
	crowded cpuset.CPUSet
	// split is that of the layout, or nil.
	split *ram.Split
}

func (o *Observed) route(want *layout.Layout) route {
	r := route{revision: want.Record.Revision, wanted: o.usable(want.Pools).withMemory(memoryFor(want)), split: want.Memory}
	if gained := r.wanted.dedicated.Difference(o.offered.dedicated); !gained.IsEmpty() && !o.offered.isEmpty() && !o.Settings.Override.Has(code.GuestFloating) {
		confined := o.guestsThat(func(g guest) bool { return !o.isUnconfined(g) })
		r.crowded = gained.Intersection(o.heldBy(confined))
	}
	r.via = r.wanted.within(o.offered.all()).without(r.crowded)
	lost := o.offered.all().Difference(r.via.all())
	// Nova is not given sets on the way that it cannot start with, unless someone waits for its CPUs.
	isAwaited := overlap(lost, want.Pools.CPUs(cpupool.RoleDefault).Union(r.crowded))
	isUnfit := !r.via.hasSameCPUs(r.wanted) && (r.via.isEmpty() || len(o.startFaults(r.via)) > 0)
	memory := o.commonMemory(o.offered.memory, r.wanted.memory)
	givesCPUs, givesMemory := !lost.IsEmpty() && (isAwaited || !isUnfit), !o.offered.isEmpty() && memory != o.offered.memory
	if !givesCPUs && (isUnfit || !givesMemory) {
		r.via = o.offered
	}
	r.via, r.shrinks = r.via.withMemory(memory), givesCPUs || givesMemory
	r.grows = !r.wanted.equals(r.via) || o.fileName != o.was.File && !r.wanted.isEmpty()
	return r
}

// checkRoute finds why Nova would refuse the sets. Where they are already offered, that is only a warning.
func (o *Observed) checkRoute(r route) finding.List {
	var found finding.List
	if !r.wanted.isEmpty() {
		found = slices.Concat(o.checkConfig(), o.checkMemoryConfig(r.wanted))
	}
	if guests := o.startFaults(r.wanted); len(guests) > 0 {
		found = append(found, needsPool(guests, "", "Add a pool with the role vm-shared, or migrate, shelve or delete those guests."))
	} else if guests := o.startFaults(r.via); r.shrinks && len(guests) > 0 {
		found = append(found, needsPool(guests, "halfway through the change ",
			"Make the change in two edits: first add the new CPUs to the vm-shared pool, and then take the old ones away."))
	}
	if !r.shrinks && !r.grows {
		return code.AsWarnings(found...)
	}
	if o.file != nil && len(o.computes) > 0 && (r.wanted.isEmpty() || r.shrinks && r.via.isEmpty()) {
		found = append(found, conflict("the change leaves Nova none of its CPUs, and a nova-compute without CPU sets uses every CPU",
			"Stop nova-compute first, or move the pool in two steps."))
	}
	if crowd := o.crowd(r); !r.shrinks && slices.ContainsFunc(crowd, func(g guest) bool { return !o.mayMove(g) }) {
		found = append(found, o.floating(crowd, r.crowded))
	}
	return found
}

// crowd returns the guests that must leave before the wanted sets can be offered.
func (o *Observed) crowd(r route) []guest {
	return slices.DeleteFunc(o.floatingOver(r.crowded), o.isUnconfined)
}

// checkOffline finds pinned guests that keep an offline CPU in the dedicated set.
func (o *Observed) checkOffline() finding.List {
	if ptr.Deref(o.record.PowersDown, false) || o.offered.dedicated.IsSubsetOf(o.Topology.Online) {
		return nil
	}
	offline := func(g guest) cpuset.CPUSet {
		return g.pins.Intersection(o.offered.dedicated).Difference(o.Topology.Online)
	}
	guests := o.guestsThat(func(g guest) bool { return !offline(g).IsEmpty() })
	if len(guests) == 0 {
		return nil
	}
	return finding.List{code.GuestPinned.Warning("guests are pinned to offline CPUs, so Nova's resource updates fail: "+describe(guests, offline),
		"Bring the CPUs online, or migrate, shelve or delete those guests.")}
}

// checkFailure keeps sets that were rolled back from being tried again.
func (o *Observed) checkFailure(r route) finding.List {
	failed := o.record.Failed
	if failed == nil || r.wanted.equals(o.offered) && !o.was.Unsettled {
		return nil
	}
	if failed.Wanted == r.wanted.text() || r.shrinks && failed.Wanted == r.via.text() {
		return finding.List{failed.Finding()}
	}
	return nil
}

func (o *Observed) shrinkStep(r route) plan.Step {
	lost := o.offered.all().Difference(r.via.all())
	step := o.offerStep("nova: shrink", r.via, &r)
	var losses []string
	if !lost.IsEmpty() {
		losses = append(losses, fmt.Sprintf("take CPUs %s out of Nova's sets", lost))
	}
	if r.via.hasMemory() && r.via.memory != o.offered.memory {
		losses = append(losses, fmt.Sprintf("limit Nova to %s of ordinary memory (%s)", o.shareUnder(r.via.memory).VM, describeMemory(r.via.memory)))
	}
	step.Summary, step.Phase, step.Needs = strings.Join(losses, ", and ")+o.andRestart(r.via), plan.Shrink, plan.Turn
	if o.restartsFor(r.via) || o.isAway(r.via) && (!o.annotates || o.Node != nil) {
		step.Frees, step.Keeps = o.releasable(lost.Union(o.leaving())), ram.Anywhere(o.heldUnder(r.via))
	}
	return step
}

func (o *Observed) growStep(r route) plan.Step {
	step := o.offerStep("nova: grow", r.wanted, &r)
	step.Summary, step.Phase = "give Nova its settings: "+r.wanted.String()+o.andRestart(r.wanted), plan.Grow
	step.Takes = r.wanted.all().Difference(r.via.all())
	if r.wanted.hasMemory() && (r.via.isEmpty() || r.split.VM.Exceeds(o.shareUnder(r.via.memory).VM)) {
		step.Leaves = ram.Anywhere(r.split.Default)
	}
	if crowd := o.crowd(r); len(crowd) > 0 {
		// An earlier step moves them, and the plan that follows has this step without them.
		step.Do = func(context.Context) error { return o.floating(crowd, r.crowded) }
	}
	return step
}

func (o *Observed) andRestart(s sets) string {
	if o.restartsFor(s) {
		return "; restart nova-compute, and verify"
	}
	return ""
}
