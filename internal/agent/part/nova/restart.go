package nova

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Systemd restarts the host's nova-compute.
type Systemd interface {
	ResetFailed(ctx context.Context, name string) error
	Restart(ctx context.Context, name string) error
}

// computeUnit matches the names of units that are nova-compute's alone. One that someone
// started by hand is in a unit such as ssh.service, which must never be restarted for it.
var computeUnit = regexp.MustCompile(`nova.*compute|n-cpu`)

// unitToRestart returns the unit that the agent may restart, or "".
func (o *Observed) unitToRestart() string {
	if h := o.record.Handover; h != nil && (o.Settings.MayRestartNova() || o.SettingsAreLost) {
		return h.Unit
	}
	if !o.Settings.MayRestartNova() || len(o.computes) == 0 || o.whyManual() != "" {
		return ""
	}
	return o.computes[0].Unit
}

// whyManual says in a sentence why the agent does not restart the nova-compute that runs,
// though the settings allow it. Otherwise it is "".
func (o *Observed) whyManual() string {
	if !o.Settings.MayRestartNova() {
		return ""
	}
	name, why := o.computes[0].Unit, ""
	holdsGuest := func(g guest) bool {
		p, _ := o.Census.Process(g.PID).Get()
		return g.PID != 0 && p != nil && p.Unit == name
	}
	switch {
	case !o.Host.Live:
		why = "this is a saved host"
	case len(o.computes) > 1:
		why = "more than one nova-compute runs"
	case !computeUnit.MatchString(name):
		why = "it does not run in a systemd unit of its own"
	case slices.ContainsFunc(o.guests(), holdsGuest):
		why = "guests run in " + name + " too, and would end with it"
	case o.guestFault() != nil:
		why = "it cannot tell whether guests run in " + name + " too"
	case len(o.checkConfig(o.offered)) > 0:
		why = "it would not come back with the sets"
	default:
		return ""
	}
	return " The agent does not, because " + why + "."
}

func mayFailBuilds(name string) finding.Finding {
	return code.NovaRestartUnguarded.Warning("the agent restarts "+name+" without disabling the compute service, so a build or a migration that is under way can fail",
		"To rule that out, disable the service before you change the pools, or set novaRestart to never.")
}

func (o *Observed) checkBus(ctx context.Context, name string) error {
	if name == "" {
		return nil
	}
	if o.systemd == nil {
		return *awaitNova("", "waiting for the host to boot").Awaits
	}
	// This takes the same permission as a restart.
	if err := o.systemd.ResetFailed(ctx, name); err != nil {
		return code.BusDenied.Error(fmt.Sprintf("systemd would not let the agent restart %s: %s", name, err),
			"Run the agent as root, or grant it org.freedesktop.systemd1.manage-units. To go on with a restart by hand, set novaRestart to never.")
	}
	return nil
}

// owesRestart reports whether the open handover restarts nova-compute with the offered
// sets. If the first sets have failed, that is with its own config alone.
func (o *Observed) owesRestart() bool {
	return o.restartsFor(o.offered) || o.isAutomatic() && o.record.Handover.HasFailed && !o.annotates
}

// awaitsRestart reports whether the open handover has offered sets, and has yet to make its restart for them.
func (o *Observed) awaitsRestart() bool {
	return o.was.Unsettled && o.owesRestart() && !o.runsWithOffered() && !o.hasRestarted()
}

// hasRestarted reports whether the restart with the offered sets was made, or asked for.
func (o *Observed) hasRestarted() bool {
	restart := o.record.Handover.Restart
	return restart != nil && restart.Sets == o.offered.text() && restart.Offered.Equal(o.was.Changed)
}

// awaitsPodsEnd reports whether the pod that is to be replaced is still there.
func (o *Observed) awaitsPodsEnd() bool {
	return o.hasRestarted() && slices.ContainsFunc(o.activePods(), func(pod *corev1.Pod) bool {
		return string(pod.UID) == o.record.Handover.Restart.PodUID
	})
}

// restartStep restarts nova-compute, or waits for it to come back.
func (o *Observed) restartStep() plan.Step {
	step := plan.Step{ID: fmt.Sprint("nova: restart ", o.offered, o.was.Changed), Do: o.restart}
	switch {
	case o.blindSpot() != "" || o.systemd == nil:
		step = awaitNova("nova: restart", "waiting to restart nova-compute: "+cmp.Or(o.blindSpot(), "the host is booting"))
	case o.awaitsPodsEnd():
		step = o.awaitController("replace the nova-compute pod")
	case o.hasRestarted():
		step = awaitNova("nova: come back", fmt.Sprintf("waiting for nova-compute to start with its settings (%s)", o.offered))
	case len(o.wouldStall()) > 0:
		step = plan.Step{ID: "nova: restart", Awaits: new(code.RestartStallsGuests.Error("waiting to restart nova-compute: "+o.describeStall(), avoidStall))}
	}
	step.Summary = "restart " + cmp.Or(o.unitToRestart(), "nova-compute's pod")
	step.Frees, step.Keeps = o.leaving(), o.keeps(o.offered)
	return step
}

func (o *Observed) restart(ctx context.Context) error {
	made := Restart{Sets: o.offered.text(), Offered: o.was.Changed}
	if name := o.unitToRestart(); name != "" {
		if err := o.checkBus(ctx, name); err != nil {
			return err
		}
		o.Log.Info("restarting nova-compute", "unit", name)
		limited, cancel := context.WithTimeout(ctx, 3*o.Settings.VerifyTimeout)
		defer cancel()
		err := o.systemd.Restart(limited, name)
		if hasFailed := errors.Is(err, systemd.ErrFailed) || errors.Is(err, systemd.ErrHung); hasFailed && ctx.Err() == nil {
			return o.fail("nova-compute did not restart: " + err.Error())
		} else if err != nil {
			return code.RestartFailed.Error(err.Error(), "The daemon tries again.")
		}
	} else if o.pod() != nil {
		made.PodUID = string(o.pod().UID)
	}
	// If the agent dies before this, the next one finds nova-compute with its sets, or restarts it again.
	return o.update(func(record *Record) { record.Handover.Restart = &made })
}

// isOnTheClock reports whether the handover waits for nova-compute itself, and not for the
// controller, OpenStack or the API server. Only that wait has a limit.
func (o *Observed) isOnTheClock() bool {
	h := o.record.Handover
	if h == nil || h.IsClosing || !o.was.Unsettled || o.blindSpot() != "" {
		return false
	}
	if o.runsWithOffered() {
		return o.isQuiet() || o.hasNoPod()
	}
	// A new pod has its sets once the controller has answered on it. That the host is not quiet
	// is then no excuse, since a nova-compute that is down finishes no work.
	hasItsSets := !o.usesCloud() || o.service() != "" || o.hasNoPod()
	return o.owesRestart() && o.hasRestarted() && !o.awaitsPodsEnd() && hasItsSets
}

func (o *Observed) describeDelay() string {
	if o.runsWithOffered() && !o.isConfirmed() {
		return strings.TrimSuffix(fmt.Sprintf("Placement did not confirm the sets (%s): %.300s", o.offered, o.answer().Message), ": ")
	}
	return fmt.Sprintf("nova-compute did not start and stay up with the sets (%s)", o.offered)
}

func (o *Observed) failStep(cause string) plan.Step {
	return plan.Step{ID: fmt.Sprint("nova: fail ", o.record.Handover.ID, o.record.Handover.HasFailed), Do: func(context.Context) error { return o.fail(cause) }}
}

// fail halts the rollout, and has the handover restore the earlier sets. If it was doing
// so already, there is nothing left to try.
func (o *Observed) fail(cause string) error {
	h := o.record.Handover
	failure := Failure{Wanted: h.Wanted, Cause: cause}
	if h.HasFailed {
		failure.Cause, failure.Stuck = ptr.Deref(o.record.Failed, failure).Cause, cause
	}
	o.Log.Error("the handover with Nova has failed", "cause", cause)
	failed := o.changed(func(record *Record) {
		record.Failed, record.Handover.IsClosing = &failure, h.HasFailed
		record.Handover.HasFailed, record.Handover.Restore = true, new(o.restorable().text())
	})
	return o.tx.Fail(failed, &state.Failure{Revision: h.Revision, Cause: failure.Cause})
}
