// Package change changes kubelet's config as a transaction: whatever fails, and even
// if the agent dies, the node ends on the whole old or the whole new config.
//
// The journal is saved first. Then the files are written, and kubelet is restarted
// and verified. Whoever next holds the lock and finds a journal, be it the agent
// or its guard, finishes or undoes the change.
package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Systemd is the part of systemd.Manager that a change uses.
type Systemd interface {
	Status(ctx context.Context, name string) (systemd.Status, error)
	ResetFailed(ctx context.Context, name string) error
	Restart(ctx context.Context, name string) error
	Stop(ctx context.Context, name string) error
}

// Runner makes changes on one host. Its user holds state.ChangeLock.
type Runner struct {
	plan.Site
	Tx      plan.Tx[Record]
	Systemd Systemd
	// Healthy asks kubelet's health check.
	Healthy func(ctx context.Context, url string) error
}

// Preflight finds out, before anything is written, whether kubelet is well and
// may be restarted. It fills in the unit's main PID and the Node's name.
func (r *Runner) Preflight(ctx context.Context, restart *Restart) error {
	status, err := r.Systemd.Status(ctx, restart.Unit)
	if err != nil {
		return distro.BusUnavailable(restart.Unit, err)
	}
	if status.Active != "active" || status.Busy {
		return code.KubeletUnsettled.Error(fmt.Sprintf("%s is %s (%s), so the agent leaves it alone", restart.Unit, status.Active, status.Sub),
			"The daemon goes ahead once kubelet runs.")
	}
	if err := r.health(ctx, restart.OldHealthURL); err != nil && !r.Settings.Override.Has(code.KubeletUnhealthy) {
		return code.KubeletUnhealthy.Error(fmt.Sprintf("kubelet is not healthy before any change: %s", err),
			"Look for the cause in journalctl -u "+restart.Unit+". The daemon goes ahead once kubelet is healthy.")
	}
	if err := r.Systemd.ResetFailed(ctx, restart.Unit); err != nil {
		return code.BusDenied.Error(fmt.Sprintf("systemd would not let the agent restart %s: %s", restart.Unit, err),
			"Run the agent as root, or grant it org.freedesktop.systemd1.manage-units. In a pod, AppArmor or SELinux may deny it.")
	}
	restart.MainPID, restart.NodeName = status.MainPID, r.Link.NodeName
	return nil
}

// Apply carries out a change. If ctx ends first, the guard takes over. If it stops kubelet
// to set a checkpoint aside, checkLast can look at that file first, and call the change off.
func (r *Runner) Apply(ctx context.Context, j *Journal, checkLast func() error) error {
	record := r.Tx.Record()
	record.Journal = j
	if j.Restart != nil {
		record.Restarts = append(state.LastHour(record.Restarts, r.Host.Now()), r.Host.Now())
	}
	if err := r.Tx.Save(record); err != nil {
		return err
	}
	return r.conclude(ctx, j, r.forward(ctx, j, checkLast))
}

// calledOff is the reason for a change to be undone that is no fault of its config.
type calledOff struct{ error }

func (c calledOff) Unwrap() error { return c.error }

func (r *Runner) forward(ctx context.Context, j *Journal, checkLast func() error) error {
	if j.Restart == nil && r.touchesCheckpoint(j) {
		// It goes first, because kubelet starts without one on the old files and on the new.
		if running, unseen := distro.FindRunning(r.Host, ""); unseen != nil {
			return plan.Unseen("whether a kubelet uses the checkpoint", unseen)
		} else if running != nil {
			return code.KubeletUnsettled.Error("kubelet started just as the agent was about to reset its checkpoint, so the agent left that file alone", "The daemon tries again by itself. If you ran a command, run it again.")
		}
		if err := r.setAside(r.checkpoints(j)); err != nil {
			return err
		}
	}
	if err := r.write(j); err != nil {
		return state.WriteFailed(err)
	}
	if j.Restart == nil {
		return nil
	}
	err := r.restart(ctx, j, func() error {
		if err := checkLast(); err != nil {
			return calledOff{err}
		}
		return r.setAside(r.checkpoints(j))
	})
	if err != nil {
		return err
	}
	return r.verifyNew(ctx, j)
}

func (r *Runner) write(j *Journal) error {
	for _, f := range j.Files {
		// Where there are no hard links, a rollback writes the file anew. That
		// takes space, so a disk that is full by now stops the change.
		if err := r.Host.KeepSpare(f.Path); errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
			return err
		}
	}
	for i, f := range j.Files {
		err := r.Host.Swap(f.Path, f.Before, f.After)
		if errors.Is(err, host.ErrEdited) {
			// Even if that edit sets the same values, it is not the agent's to undo.
			j.Files[i].After = f.Before
		}
		if err != nil {
			return err
		}
		r.Log.Info("wrote kubelet's config", "path", f.Path, "revision", j.Revision)
	}
	return nil
}

// restart restarts kubelet. If the change touches a checkpoint, which a
// running kubelet would write again, it stops kubelet for whileStopped.
func (r *Runner) restart(ctx context.Context, j *Journal, whileStopped func() error) error {
	ctx, cancel := context.WithTimeout(ctx, j.Restart.Timeout)
	defer cancel()
	name := j.Restart.Unit
	r.Log.Info("restarting kubelet", "unit", name)
	if r.touchesCheckpoint(j) {
		if err := r.Systemd.Stop(ctx, name); err != nil {
			return err
		}
		if err := whileStopped(); err != nil {
			return err
		}
	}
	// A kubelet that exits at once uses up the starts that its unit allows.
	if err := r.Systemd.ResetFailed(ctx, name); err != nil {
		return err
	}
	return r.Systemd.Restart(ctx, name)
}

// conclude commits a change, or undoes it because of err.
func (r *Runner) conclude(ctx context.Context, j *Journal, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return interrupted()
	case err != nil:
		return r.undo(ctx, j, err)
	}
	record := r.Tx.Record()
	record.Owned, record.Unverified = j.Owned, j.Unverified
	if j.Restart != nil {
		record.Failed, record.Running = nil, cmp.Or(r.verified(j), record.Running)
		if j.Applied != nil {
			j.Applied.Verified = true
		}
		r.Log.Info("kubelet runs with the new config", "revision", j.Revision, "allocatable", j.Restart.New.Allocatable.String())
	}
	return r.end(record, func(closed Record) error { return r.Tx.Commit(closed, j.Applied) })
}

// verified returns the record of the kubelet that was just verified, or nil if that is gone.
func (r *Runner) verified(j *Journal) *kubeletfacts.Instance {
	running := r.running(j.Restart.Unit)
	if running == nil {
		return nil
	}
	return &kubeletfacts.Instance{PID: running.PID, ID: running.ID, Version: j.Restart.Old.Version, Runtime: j.Restart.New, Memory: j.Memory}
}

// running returns nil also for a kubelet that cannot be seen, which then passes no verification.
func (r *Runner) running(unit string) *distro.Running {
	running, _ := distro.FindRunning(r.Host, unit)
	return running
}

// end clears away what only the journal needed, and writes the record without it. Until then the change may yet be undone.
func (r *Runner) end(record Record, write func(Record) error) error {
	for _, f := range record.Journal.Files {
		if err := r.Host.DropSpare(f.Path); err != nil {
			return unfinished(err)
		}
	}
	record.Journal = nil
	if err := write(record); err != nil {
		return unfinished(err)
	}
	return nil
}

func interrupted() finding.Finding {
	return code.ChangeUnfinished.Error("the agent was stopped in the middle of a change",
		"The rollback guard, a systemd unit on the node, finishes or undoes the change. Run status --local to see the result.")
}

func unfinished(err error) finding.Finding {
	return code.ChangeUnfinished.Error("the agent could not complete or roll back its change, and kubelet may be stopped: "+code.ChangeUnfinished.From(err, "").Message,
		"Fix that error. The daemon and the rollback guard retry by themselves, and apply retries too.")
}
