package nova

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Plan returns the steps that bring Nova's sets to a layout.
func (o *Observed) Plan(want *layout.Layout, _ plan.Rivals) plan.Proposal {
	if want == nil {
		return o.planRevert()
	}
	p := o.planSets(want)
	if !o.Stops(p.Findings) {
		// A refusal has said what is in the way.
		p.Findings = append(p.Findings, o.checkPromise(want)...)
	}
	return p
}

func (o *Observed) planSets(want *layout.Layout) plan.Proposal {
	p := plan.Proposal{Findings: slices.Concat(o.checkPins(want), o.checkGuestsFit(want), o.checkCrowding(want))}
	if !o.isManaged() {
		if o.record.Offer != nil {
			p.Findings = append(p.Findings, code.NovaUnmanaged.Warning("Nova's CPU sets stay as the agent last gave them, and no longer follow the pools",
				"Take nova: false out of the config, or run revert."))
		}
		return p
	}
	r, faults := o.route(want), o.checkFile()
	p.Findings = slices.Concat(p.Findings, o.checkRoute(r), o.checkStall(r), o.checkSlowCPUs(r.wanted), o.checkOffline(), o.checkComputes(), o.checkFailure(r), faults)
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
	// split is that of the layout, or nil. IsWritten says that the settings ask for it.
	split     *ram.Split
	isWritten bool
	// sparesGuests says that wanted lacks the split's settings, because a restart for them would stall guests.
	sparesGuests bool
}

func (o *Observed) route(want *layout.Layout) route {
	r := route{revision: want.Record.Revision, wanted: o.usable(want.Pools).withMemory(o.memoryFor(want)), split: want.Memory, isWritten: !want.MemoryIsDerived}
	if o.sparesCells(r.wanted) {
		r.wanted.memory.ReservedCells = o.offered.memory.ReservedCells
	}
	if o.sparesRestart(r.wanted) {
		r.wanted = o.offered
	}
	if !r.isWritten && r.wanted.hasSameCPUs(o.offered) && !r.wanted.equals(o.offered) && !o.hasAlready(r.wanted) && len(o.wouldStall()) > 0 {
		// A split that nobody wrote must not hold the CPUs up.
		r.wanted, r.sparesGuests = o.offered, true
	}
	if gained := r.wanted.dedicated.Difference(o.offered.dedicated); !gained.IsEmpty() && !o.offered.isEmpty() && !o.Settings.Override.Has(code.GuestFloating) {
		confined := o.guestsThat(func(g guest) bool { return !o.isUnconfined(g) })
		r.crowded = gained.Intersection(o.heldBy(confined))
	}
	has := o.has()
	r.via = r.wanted.within(has).without(r.crowded)
	lost := has.Difference(r.via.all())
	// Nova is not given sets on the way that it cannot start with, unless someone waits for its CPUs.
	isAwaited := layout.Overlap(lost, want.Pools.CPUs(cpupool.RoleDefault, cpupool.RolePMD).Union(r.crowded))
	isUnfit := !r.via.hasSameCPUs(r.wanted) && (r.via.isEmpty() || len(o.startFaults(r.via)) > 0)
	if isUnfit && isAwaited && !o.hasOffered() {
		// Pods can run on all of the sets that Nova was found with, so it loses nothing by taking its new ones at once.
		r.via = r.wanted.without(r.crowded)
		lost = has.Difference(r.via.all())
	}
	memory := o.commonMemory(o.offered.memory, r.wanted.memory)
	givesCPUs, givesMemory := !lost.IsEmpty() && (isAwaited || !isUnfit), !has.IsEmpty() && memory != o.offered.memory
	if !givesCPUs && (isUnfit || !givesMemory) {
		r.via = o.offered
	}
	r.via, r.shrinks = r.via.withMemory(memory), givesCPUs || givesMemory
	if r.shrinks && r.via.hasMemory() && r.wanted.hasMemory() {
		// The cells' reserves only steer where guests are built, so they are worth no restart of their own.
		r.via.memory.ReservedCells = r.wanted.memory.ReservedCells
	}
	isUndelivered := !r.shrinks && (o.fileName != o.was.File || o.record.Offer == nil)
	r.grows = !r.wanted.equals(r.via) || isUndelivered && !r.wanted.isEmpty()
	return r
}

// checkRoute finds why Nova would refuse the sets. Where they are already offered, that is only a warning.
func (o *Observed) checkRoute(r route) finding.List {
	var found finding.List
	if !r.wanted.isEmpty() {
		found = slices.Concat(o.checkConfig(r.wanted), o.checkSlice(r.wanted))
	}
	if r.shrinks && !r.via.isEmpty() {
		found = code.Join(found, o.checkConfig(r.via))
	}
	if r.isWritten {
		// A split that nobody wrote must not hold the CPUs up.
		found = append(found, o.checkMemoryConfig(r.wanted)...)
	}
	found = append(found, o.checkShared(r)...)
	if !r.shrinks && !r.grows {
		return code.AsWarnings(found...)
	}
	if (o.file != nil || !o.hasOffered()) && len(o.computes) > 0 && (r.wanted.isEmpty() || r.shrinks && r.via.isEmpty()) {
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
	if o.site.switchesOff() || o.offered.dedicated.IsSubsetOf(o.Topology.Online) {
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
	if tried := parseSets(failed.Wanted); tried.equalsButForRatio(r.wanted) || r.shrinks && tried.equalsButForRatio(r.via) {
		return finding.List{failed.Finding()}
	}
	return nil
}

func (o *Observed) shrinkStep(r route) plan.Step {
	lost := o.has().Difference(r.via.all())
	step := o.offerStep("nova: shrink", r.via, &r)
	step.Restarts = o.whoRestarts(r.via)
	var losses []string
	if o.offered.isEmpty() {
		losses = append(losses, fmt.Sprintf("give Nova CPU sets (%s), and so take CPUs %s from it", r.via.withMemory(nodeapi.NovaMemory{}), lost))
	} else if !lost.IsEmpty() {
		losses = append(losses, fmt.Sprintf("take CPUs %s out of Nova's sets", lost))
	}
	if r.via.hasMemory() && r.via.memory != o.offered.memory {
		losses = append(losses, fmt.Sprintf("limit Nova to %s of ordinary memory (%s)", o.shareUnder(r.via.memory).VM, describeMemory(r.via.memory)))
	}
	step.Summary, step.Phase, step.Needs = strings.Join(losses, ", and ")+o.insteadOfFound(r.via)+o.andRestart(r.via), plan.Shrink, plan.Turn
	if o.restartsFor(r.via) || o.isAway(r.via) && (!o.annotates || o.Node != nil) {
		step.Frees, step.Keeps = o.releasable(lost.Union(o.leaving())), ram.Anywhere(o.heldUnder(r.via))
	}
	return step
}

func (o *Observed) growStep(r route) plan.Step {
	step := o.offerStep("nova: grow", r.wanted, &r)
	step.Summary, step.Phase = "give Nova its settings: "+r.wanted.String()+o.insteadOfFound(r.wanted)+o.andRestart(r.wanted), plan.Grow
	step.Takes, step.Restarts = r.wanted.all().Difference(r.via.all()), o.whoRestarts(r.wanted)
	if r.split != nil && r.wanted.hasMemory() && (r.via.isEmpty() || r.split.VM.Exceeds(o.shareUnder(r.via.memory).VM)) {
		step.Leaves = ram.Anywhere(r.split.Default)
	}
	if crowd := o.crowd(r); len(crowd) > 0 {
		// An earlier step moves them, and the plan that follows has this step without them.
		step.Do = func(context.Context) error { return o.floating(crowd, r.crowded) }
	}
	return step
}

// insteadOfFound names the sets that Nova was found with, if a first offer differs from them.
func (o *Observed) insteadOfFound(s sets) string {
	if o.hasOffered() || o.offered.isEmpty() || o.offered.hasSameCPUs(s) {
		return ""
	}
	return fmt.Sprintf(" (it now has %s)", o.offered)
}

// hasAlready reports whether nova-compute needs no restart for these sets.
func (o *Observed) hasAlready(s sets) bool {
	return len(o.computes) > 0 && !slices.ContainsFunc(o.computes, func(c compute) bool { return !c.runsWith(s) })
}

// whoRestarts returns plan.Step.Restarts for a step that offers these sets.
func (o *Observed) whoRestarts(s sets) string {
	switch {
	case o.andRestart(s) != "":
		return "nova-compute"
	case len(o.computes) > 0 && !o.hasAlready(s):
		return "nova-compute" + plan.ByHand
	}
	return ""
}

func (o *Observed) andRestart(s sets) string {
	if o.restartsFor(s) && (o.hasOffered() || !o.hasAlready(s)) {
		return "; restart nova-compute, and verify"
	}
	return ""
}
