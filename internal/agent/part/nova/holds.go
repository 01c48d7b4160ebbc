package nova

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Holds returns the CPUs on which Nova has a guest, or may still put one, and likewise its memory.
func (o *Observed) Holds() plan.Claim {
	cpus := o.offered.all().Union(o.lingering())
	if !o.hasOffered() {
		cpus = o.reach()
	}
	return plan.Claim{
		Tenant: layout.Guests, CPUs: cpus.Union(o.pinnedCPUs(), o.heldBy(o.guests())), Memory: ram.Anywhere(o.heldMemory()),
		Unseen: o.guestFault(), Why: o.explain,
	}
}

// reach returns the CPUs on which Nova may put a guest by settings that are not the agent's last offer.
func (o *Observed) reach() cpuset.CPUSet {
	cpus := o.published().all()
	for _, c := range o.computes {
		// With nova: false and no sets, the site has chosen to share all CPUs.
		if hasAnySet(c.Config) || o.isManaged() || !o.Settings.LeavesNovaAlone() {
			cpus = cpus.Union(c.cpus)
		}
	}
	switch {
	case len(o.computes) > 0:
	case o.config != nil && hasAnySet(*o.config) && o.isPresent():
		cpus = cpus.Union(o.reachOf(*o.config))
	case o.config == nil && o.Want != nil && o.Want.HasNova() && !o.Settings.LeavesNovaAlone():
		// A container or a pod that is down comes back with what it had.
		for _, last := range o.record.Computes {
			cpus = cpus.Union(layout.CPUs(last.CPUs))
		}
	}
	return cpus
}

// lingering returns the CPUs that nova-compute may have though the agent no longer offers them.
func (o *Observed) lingering() cpuset.CPUSet {
	return layout.CPUs(o.was.Withdrawn).Union(o.published().all()).Difference(o.offered.all())
}

// published returns what a new nova-compute pod would get, whatever the agent meant.
func (o *Observed) published() sets {
	var text nodeapi.NovaSettings
	if o.annotates {
		// An annotation that cannot be read gives the pod nothing.
		_ = json.Unmarshal([]byte(o.annotation()), &text)
	}
	return parseSets(text)
}

// has returns the CPUs that a change of the sets starts from.
func (o *Observed) has() cpuset.CPUSet {
	if o.hasOffered() || o.Want == nil || !o.Want.HasNova() {
		return o.offered.all()
	}
	return o.offered.all().Union(o.reach())
}

// withdrawnBy returns the CPUs that nova-compute may have beyond these sets.
func (o *Observed) withdrawnBy(s sets) cpuset.CPUSet {
	cpus := layout.CPUs(o.was.Withdrawn).Union(o.has())
	for _, c := range o.computes {
		cpus = cpus.Union(c.cpus)
	}
	return cpus.Difference(s.all())
}

// releasable returns those of some CPUs that Nova lets go of with nobody's help, once it runs without them.
func (o *Observed) releasable(cpus cpuset.CPUSet) cpuset.CPUSet {
	return cpus.Difference(o.heldBy(o.guestsThat(func(g guest) bool { return !o.mayMove(g) })))
}

// leaving returns the CPUs that Nova lets go of when the present change has run its course.
func (o *Observed) leaving() cpuset.CPUSet {
	return o.releasable(o.Holds().CPUs.Difference(o.offered.all()))
}

func (o *Observed) explain(to layout.Tenant, wanted plan.Share) finding.Finding {
	switch {
	case wanted.MemoryLimit != nil:
		return o.explainMemory(to, wanted.MemoryLimit.Total())
	case o.guestFault() != nil:
		return o.guestsUnknown("which CPUs")
	}
	return o.explainCPUs(to, wanted.CPUs)
}

func (o *Observed) explainCPUs(to layout.Tenant, wanted cpuset.CPUSet) finding.Finding {
	if pinned := o.pinnedTo(wanted); len(pinned) > 0 && (!o.hasOffered() || !layout.Overlap(wanted, o.offered.all().Union(o.lingering()))) {
		return code.GuestPinned.Error(fmt.Sprintf("CPUs %s are to go to %s, and guests are pinned there: %s", wanted, to, describePins(pinned, wanted)), movePinned)
	}
	if !o.hasOffered() && layout.Overlap(wanted, o.reach()) {
		return code.NovaHoldsCPUs.Error(fmt.Sprintf("waiting to move CPUs %s from Nova to %s: %s", wanted, to, o.describeReach()), o.howToDeliver(o.Want))
	}
	if !layout.Overlap(wanted, o.offered.all().Union(o.lingering())) || o.runsWithOffered() && layout.Overlap(wanted, o.heldBy(o.strays())) {
		return o.floating(o.floatingOver(wanted), wanted)
	}
	why, remedy := "nova-compute may still use them", "The agent takes them out of Nova's sets. Then restart nova-compute, and the daemon goes ahead."
	if blind := o.blindSpot(); blind != "" {
		why, remedy = blind, "The daemon goes ahead once it can tell."
	} else if len(o.computes) == 0 {
		why, remedy = "no nova-compute has been seen to run without them", "Start nova-compute, and the daemon goes ahead."
	} else if o.isAutomatic() {
		remedy = "The daemon restarts nova-compute in the node's turn, and goes ahead."
	}
	return code.NovaHoldsCPUs.Error(fmt.Sprintf("waiting to move CPUs %s from Nova to %s: %s", wanted, to, why), remedy)
}

// blindSpot says what keeps the agent from telling what Nova has or would start with, or is "".
func (o *Observed) blindSpot() string {
	switch {
	case o.annotates && o.Node == nil:
		return "the Node cannot be read, so it may still offer them"
	case o.annotates && o.areUnlisted():
		return "the Node's pods cannot be listed"
	case o.annotates && o.hasOffered() && !o.published().equals(o.offered):
		return "the Node does not have Nova's present sets"
	case o.fileHasDrifted():
		return o.fileName + " does not have Nova's present sets"
	case o.guestFault() != nil:
		return "the guests cannot be read"
	case o.computeFault != nil && !o.Settings.Override.Has(code.TasksUnknown):
		return "the node's processes cannot be read"
	}
	return ""
}

// isAway reports whether no nova-compute runs, and none is expected to start with these sets.
func (o *Observed) isAway(s sets) bool {
	if len(o.computes) > 0 || o.pod() != nil {
		// While the controller is down, a pod would come back with its old sets.
		return false
	}
	hasGuests := slices.ContainsFunc(o.guests(), func(g guest) bool { return g.IsNovas })
	hasNeverRun := !hasGuests && len(o.record.Computes) == 0 && len(novafacts.InstalledUnit(o.Host).Files) == 0
	return !o.Host.Live || s.isEmpty() || hasNeverRun
}

// steadyTime is how long nova-compute must stay up, with no guest in the way, before it is believed.
// It outlasts a start that Nova refuses, and the moment in which a guest that reboots has no definition.
func (o *Observed) steadyTime() time.Duration {
	if !o.Host.Live {
		return 0
	}
	return 3 * o.Settings.Settle
}

// settle forgets the withdrawn CPUs once Nova has provably let go of them.
func (o *Observed) settle(ctx context.Context) {
	isClear := o.blindSpot() == "" && len(o.slipped()) == 0
	isSteady := o.part.steady.exceeds(o.steadyTime(), isClear && o.runsWithOffered(), fmt.Sprint(o.offered, o.computeIDs()))
	hasLostPins := !o.restorable().dedicated.IsSubsetOf(o.offered.dedicated)
	if o.was.Unsettled && isSteady && hasLostPins && !o.Settings.Override.Has(code.GuestPinned) {
		o.complaint = o.readComplaint(ctx)
	}
	hasLostMemory := !o.before.isEmpty() && o.shareUnder(o.before.memory).VM.Exceeds(o.shareUnder(o.offered.memory).VM)
	seen := evidence{
		hasOnlyGrown:  o.was.Withdrawn == "" && !hasLostPins && !hasLostMemory && o.record.Handover == nil,
		isAway:        o.isAway(o.offered) && o.record.Handover == nil,
		runsWithOffer: o.runsWithOffered(), isClear: isClear, isSteady: isSteady,
		isConfirmed: o.isConfirmed(), hasComplained: o.complaint != "",
	}
	if seen.hasLetGo() {
		o.was.Withdrawn, o.was.Unsettled = "", false
	}
	o.isOverdue = o.part.late.exceeds(2*o.Settings.VerifyTimeout+o.steadyTime(), o.isOnTheClock(), fmt.Sprint(o.offered, o.was.Changed))
	if failed := o.record.Failed; failed != nil && failed.Stuck != "" && !o.was.Unsettled {
		o.record.Failed = &Failure{Wanted: failed.Wanted, Cause: failed.Cause}
	}
}

// evidence is what a look shows of whether Nova still has what was taken out of its settings.
type evidence struct {
	// hasOnlyGrown says that nothing was taken out, and isClear that no guest is in the way.
	hasOnlyGrown, isClear bool
	// isAway says that no nova-compute runs or is expected, and isSteady that one has stayed up with the offer.
	isAway, runsWithOffer, isSteady bool
	isConfirmed, hasComplained      bool
}

func (e evidence) hasLetGo() bool {
	switch {
	case e.hasOnlyGrown && (e.isAway || e.runsWithOffer):
		// Sets that have only grown can harm no guest.
		return true
	case e.isAway && e.isClear:
		return true
	}
	return e.isSteady && e.isConfirmed && !e.hasComplained
}

// stopwatch measures for how long this process has seen one thing hold without a break.
type stopwatch struct {
	of    string
	since time.Time
}

func (w *stopwatch) exceeds(limit time.Duration, holds bool, of string) bool {
	if !holds {
		*w = stopwatch{}
		return false
	}
	if w.of != of {
		*w = stopwatch{of, time.Now()}
	}
	return time.Since(w.since) >= limit
}
