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
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Holds returns the CPUs on which Nova has a guest, or may still put one, and likewise its memory.
func (o *Observed) Holds() plan.Claim {
	claim := plan.Claim{Side: plan.Guests, Explain: o.explain, Memory: o.heldMemory(), ExplainMemory: o.explainMemory}
	if o.hasOffered() {
		claim.CPUs = o.offered.all().Union(o.lingering()).Union(o.heldBy(o.guests))
	} else if o.isManaged() {
		claim.CPUs = o.published().all()
	}
	return claim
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

// withdrawnBy returns the CPUs that nova-compute may have beyond these sets.
func (o *Observed) withdrawnBy(s sets) cpuset.CPUSet {
	cpus := layout.CPUs(o.was.Withdrawn).Union(o.offered.all())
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

func (o *Observed) explain(wanted cpuset.CPUSet) finding.Finding {
	if !overlap(wanted, o.offered.all().Union(o.lingering())) || o.runsWithOffered() && overlap(wanted, o.heldBy(o.strays())) {
		return o.floating(o.guestsThat(func(g guest) bool { return overlap(g.floats, wanted) }), wanted)
	}
	why, remedy := "nova-compute may still use them", "The agent takes them out of Nova's sets. Then restart nova-compute, and the daemon goes ahead."
	if blind := o.blindSpot(); blind != "" {
		why, remedy = blind, "The daemon goes ahead once it can tell."
	} else if len(o.computes) == 0 {
		why, remedy = "no nova-compute has been seen to run without them", "Start nova-compute, and the daemon goes ahead."
	} else if o.isAutomatic() {
		remedy = "The daemon restarts nova-compute in the node's turn, and goes ahead."
	}
	return code.NovaHoldsCPUs.Error(fmt.Sprintf("waiting to move CPUs %s from Nova to pods: %s", wanted, why), remedy)
}

// blindSpot says what keeps the agent from telling what Nova has or would start with, or is "".
func (o *Observed) blindSpot() string {
	switch {
	case o.annotates && o.Node == nil:
		return "the Node cannot be read, so it may still offer them"
	case o.annotates && (o.Workload == nil || o.Workload.Unlisted != nil):
		return "the Node's pods cannot be listed"
	case o.annotates && !o.published().equals(o.offered):
		return "the Node does not have Nova's present sets"
	case o.fileHasDrifted():
		return o.fileName + " does not have Nova's present sets"
	case o.guestFault != nil:
		return "the guests cannot be read"
	}
	return ""
}

// isAway reports whether no nova-compute runs, and none is expected to start with these sets.
func (o *Observed) isAway(s sets) bool {
	if len(o.computes) > 0 || o.pod != nil {
		// While the controller is down, a pod would come back with its old sets.
		return false
	}
	hasGuests := slices.ContainsFunc(o.guests, func(g guest) bool { return g.IsNovas })
	return !o.part.Host.Live || s.isEmpty() || !o.isInstalled && !hasGuests && len(o.record.Computes) == 0
}

// steadyTime is how long nova-compute must stay up, with no guest in the way, before it is believed.
// It outlasts a start that Nova refuses, and the moment in which a guest that reboots has no definition.
func (o *Observed) steadyTime() time.Duration {
	if !o.part.Host.Live {
		return 0
	}
	return 3 * o.Settings.Settle
}

// settle forgets the withdrawn CPUs once Nova has provably let go of them.
func (o *Observed) settle(ctx context.Context) {
	if !o.isManaged() {
		return
	}
	memory, isClear := o.part.Memory, o.blindSpot() == "" && len(o.slipped()) == 0
	isSteady := memory.steady.exceeds(o.steadyTime(), isClear && o.runsWithOffered(), fmt.Sprint(o.offered, o.computeIDs()))
	hasLostPins := !o.restorable().dedicated.IsSubsetOf(o.offered.dedicated)
	if o.was.Unsettled && isSteady && hasLostPins && !o.Settings.Override.Has(code.GuestPinned) {
		o.complaint = o.readComplaint(ctx)
	}
	// Sets that have only grown can harm no guest.
	hasLostMemory := !o.before.isEmpty() && o.shareUnder(o.before.memory).VM.Exceeds(o.shareUnder(o.offered.memory).VM)
	hasOnlyGrown := o.was.Withdrawn == "" && !hasLostPins && !hasLostMemory && o.record.Handover == nil
	isAway := o.isAway(o.offered) && o.record.Handover == nil
	if hasOnlyGrown && (isAway || o.runsWithOffered()) || isClear && isAway || isSteady && o.isConfirmed() && o.complaint == "" {
		o.was.Withdrawn, o.was.Unsettled = "", false
	}
	o.isOverdue = memory.late.exceeds(2*o.Settings.VerifyTimeout+o.steadyTime(), o.isOnTheClock(), fmt.Sprint(o.offered, o.was.Changed))
	if failed := o.record.Failed; failed != nil && failed.Stuck != "" && !o.was.Unsettled {
		o.record.Failed = &state.NovaFailure{Wanted: failed.Wanted, Cause: failed.Cause}
	}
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
