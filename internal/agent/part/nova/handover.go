package nova

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// A handover is a change of the sets in which nova-compute is restarted, or the compute
// service is disabled, without a person. It keeps the node's turn from its first step to
// its last. The record says only what was asked for: the next step follows from that and
// from what is seen, so any agent can go on where another has stopped.

const beginID = "nova: begin"

// isAutomatic reports whether nova-compute is restarted without a person.
func (o *Observed) isAutomatic() bool { return o.replacesPod() || o.unitToRestart() != "" }

// restartsFor reports whether nova-compute is restarted with these sets. With none, it
// would not start as a pod, and use every CPU on the host.
func (o *Observed) restartsFor(s sets) bool { return o.isAutomatic() && !s.isEmpty() }

// needsHandover reports whether sets that are already offered still need a restart, or the controller's word.
func (o *Observed) needsHandover() bool {
	if o.record.Handover != nil || !o.was.Unsettled {
		return false
	}
	if o.runsWithOffered() {
		return o.usesCloud()
	}
	return o.restartsFor(o.offered)
}

// prepare returns the step that must come before the sets change in a handover, if any.
func (o *Observed) prepare(phase plan.Phase, r route) []plan.Step {
	var step plan.Step
	switch {
	case o.record.Handover == nil:
		step = o.beginStep(r)
	case o.isQuiet() || o.hasNoPod():
		return nil
	default:
		step = o.awaitController("disable the compute service")
	}
	step.Phase = phase
	return []plan.Step{step}
}

func (o *Observed) beginStep(r route) plan.Step {
	h := Handover{Revision: r.revision, Wanted: r.wanted.text(), Cloud: o.usesCloud(), Pod: o.replacesPod(), Unit: o.unitToRestart()}
	step := plan.Step{ID: beginID, Needs: plan.Turn}
	if h.Cloud {
		step.Summary = "have the controller disable the compute service, and wait for its builds and migrations"
	}
	if o.needsHandover() {
		step.Frees, step.Keeps = o.leaving(), o.keeps(o.offered)
		if !o.runsWithOffered() {
			step.Summary = strings.TrimPrefix(step.Summary+o.andRestart(o.offered), "; ")
		}
	}
	step.Check = func(ctx context.Context) error {
		return cmp.Or(o.checkBus(ctx, h.Unit), o.checkLibvirt(ctx, r.via.shared))
	}
	step.Do = func(context.Context) error {
		now := o.Host.Now()
		h.ID, h.Since = layout.Hash(fmt.Sprint(o.BootID, now.UnixNano())), now.UTC().Truncate(time.Second)
		if err := o.update(func(record *Record) { record.Handover, record.Failed = &h, nil }); err != nil {
			return err
		}
		o.Log.Info("began a handover of CPUs with Nova", "id", h.ID)
		if h.Unit != "" {
			return mayFailBuilds(h.Unit)
		}
		return nil
	}
	return step
}

// Ongoing returns what the last change of the sets has left to do.
func (o *Observed) Ongoing() plan.Ongoing {
	work := plan.Ongoing{KeepsTurn: o.record.Handover != nil}
	if strays := o.strays(); slices.ContainsFunc(strays, func(g guest) bool { return !o.mayMove(g) }) {
		work.Findings = code.AsWarnings(o.floating(strays, o.Topology.Online.Difference(o.offered.shared)))
	}
	if !work.KeepsTurn {
		work.Steps = o.outsideTurn()
		return work
	}
	stage, steps := o.insideTurn()
	work.Steps = append(o.repairs(), steps...)
	if stage == nodeapi.StepDisable || stage == nodeapi.StepMove {
		work.Closing = new(o.closeStep())
	}
	return work
}

// insideTurn returns how far the handover is, and what it must do before the plan may go on.
func (o *Observed) insideTurn() (nodeapi.HandoverStep, []plan.Step) {
	h := o.record.Handover
	only := func(stage nodeapi.HandoverStep, step plan.Step) (nodeapi.HandoverStep, []plan.Step) {
		return stage, []plan.Step{step}
	}
	switch {
	case h.IsClosing:
		return only(nodeapi.StepEnable, o.releaseStep())
	case !o.isManaged() || len(o.checkFile()) > 0:
		return only(nodeapi.StepMove, o.closeStep())
	case h.Restore != nil && *h.Restore != o.offered.text():
		return only(nodeapi.StepRestart, o.restoreStep(parseSets(*h.Restore)))
	case len(o.slipped()) > 0 && !h.HasFailed && o.isAutomatic():
		return only(nodeapi.StepVerify, o.failStep(o.describeSlip()))
	case len(o.slipped()) > 0 && !h.HasFailed:
		return only(nodeapi.StepVerify, o.restoreStep(o.restorable()))
	case o.awaitsRestart() && !h.HasFailed && len(o.wouldStall()) > 0:
		return only(nodeapi.StepVerify, o.failStep("a guest has started in the meantime, and "+o.describeStall()))
	case o.complaint != "":
		return only(nodeapi.StepVerify, o.failStep(o.complaint))
	case o.isOverdue:
		return only(nodeapi.StepVerify, o.failStep(o.describeDelay()))
	case o.was.Unsettled && o.runsWithOffered():
		return only(nodeapi.StepVerify, o.verifyStep())
	case o.was.Unsettled && o.owesRestart():
		return only(nodeapi.StepRestart, o.restartStep())
	case h.HasFailed:
		return only(nodeapi.StepMove, o.closeStep())
	case h.Restart == nil && o.usesCloud() && (!o.isQuiet() || o.was.Changed.Before(h.Since)):
		return nodeapi.StepDisable, o.moveSteps()
	}
	return nodeapi.StepMove, o.moveSteps()
}

// outsideTurn returns what is done for a change whose restart is left to a person.
func (o *Observed) outsideTurn() []plan.Step {
	switch {
	case len(o.slipped()) > 0 && len(o.checkFile()) == 0:
		return []plan.Step{o.restoreStep(o.restorable())}
	case o.complaint != "" && len(o.checkFile()) == 0:
		return []plan.Step{o.heedComplaintStep()}
	case o.was.Unsettled && o.runsWithOffered() && !o.usesCloud() && o.blindSpot() == "":
		return []plan.Step{o.verifyStep()}
	}
	return o.moveSteps()
}

// verifyStep waits until nova-compute has stayed up with the offered sets.
func (o *Observed) verifyStep() plan.Step {
	step := awaitNova("nova: verify", fmt.Sprintf("waiting for nova-compute to stay up for %s with its settings (%s)", o.steadyTime(), o.offered))
	if blind := o.blindSpot(); blind != "" {
		step = awaitNova("nova: verify", "waiting to verify Nova's CPU sets: "+blind)
	} else if !o.isConfirmed() {
		step = o.awaitController("confirm Placement's totals")
	}
	step.Summary = "verify that nova-compute stays up with its settings, and that no guest is in the way"
	step.Frees, step.Keeps = o.leaving(), o.keeps(o.offered)
	return step
}

func awaitNova(id, message string) plan.Step {
	return plan.Step{ID: id, Awaits: new(code.WaitingForNova.Error(message, "The daemon goes ahead by itself. If you ran a command, run it again."))}
}

func (o *Observed) closeStep() plan.Step {
	return plan.Step{ID: "nova: close " + o.record.Handover.ID, Do: func(context.Context) error {
		return o.update(func(record *Record) { record.Handover.IsClosing = true })
	}}
}

// releaseStep ends the handover, once the controller has enabled the service. With no pod
// to say so on, it still does, and the node does not wait for that.
func (o *Observed) releaseStep() plan.Step {
	if o.usesCloud() && o.service() != nodeapi.ServiceReleased && !o.hasNoPod() {
		return o.awaitController("enable the compute service")
	}
	return plan.Step{ID: "nova: end " + o.record.Handover.ID, Do: func(context.Context) error {
		o.Log.Info("the handover with Nova has ended", "id", o.record.Handover.ID)
		return o.update(func(record *Record) { record.Handover = nil })
	}}
}

// handover returns what the Node is to say of the handover.
func (o *Observed) handover() nodeapi.Handover {
	h := o.record.Handover
	switch {
	case h != nil:
		shown := nodeapi.Handover{ID: h.ID, Since: h.Since}
		shown.Step, _ = o.insideTurn()
		if shown.Step == nodeapi.StepRestart && o.hasRestarted() {
			shown.RestartPod = h.Restart.PodUID
		}
		return shown
	case o.hasOffered() && o.was.Unsettled:
		return nodeapi.Handover{Step: nodeapi.StepAwaitRestart}
	case len(o.strays()) > 0:
		return nodeapi.Handover{Step: nodeapi.StepAwaitGuests}
	}
	return nodeapi.Handover{}
}
