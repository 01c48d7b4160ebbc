// Package change carries out a plan as a transaction: whatever fails, and even
// if the agent dies, the node ends on the whole old or the whole new config.
//
// The journal is saved first. Then a guard is armed in the host's systemd, the
// files are written, and kubelet is restarted and verified. Whoever next holds
// the lock and finds a journal finishes or undoes the change.
package change

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/unit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Systemd is the part of unit.Manager that a change uses.
type Systemd interface {
	Status(ctx context.Context, name string) (unit.Status, error)
	ResetFailed(ctx context.Context, name string) error
	Restart(ctx context.Context, name string) error
	Stop(ctx context.Context, name string) error
	Launch(ctx context.Context, name, description string, argv []string) error
}

// Runner makes changes on one host. Its user holds state.ChangeLock.
type Runner struct {
	Host    *host.Host
	Store   *state.Store
	Systemd Systemd
	// Node returns nil while the Node cannot be read.
	Node func(context.Context) *corev1.Node
	// Healthy asks kubelet's health check.
	Healthy func(ctx context.Context, url string) error
	// Program is the file that the guard is a copy of.
	Program string
	// Unguarded and DespiteHealth override guard-failed and kubelet-unhealthy.
	Unguarded, DespiteHealth bool
	Log                      *slog.Logger
}

// Preflight finds out, before anything is written, whether kubelet is well and
// may be restarted. It fills in the unit's main PID.
func (r *Runner) Preflight(ctx context.Context, restart *state.Restart) error {
	status, err := r.Systemd.Status(ctx, restart.Unit)
	if err != nil {
		return finding.Error("bus-unavailable", fmt.Sprintf("cannot ask systemd about %s: %s", restart.Unit, err),
			"Check that D-Bus runs, and in a pod that the host's /run/dbus is mounted under the host root. Or use --restart never.")
	}
	if status.Active != "active" || status.Busy {
		return finding.Error("kubelet-unsettled", fmt.Sprintf("%s is %s (%s), so the agent leaves it alone", restart.Unit, status.Active, status.Sub),
			"The daemon goes ahead once it runs.")
	}
	if err := r.health(ctx, restart.OldHealthURL); err != nil && !r.DespiteHealth {
		return finding.Error("kubelet-unhealthy", fmt.Sprintf("kubelet is not healthy before any change: %s", err),
			"See journalctl -u "+restart.Unit+". The daemon goes ahead once it is.")
	}
	if err := r.Systemd.ResetFailed(ctx, restart.Unit); err != nil {
		return finding.Error("bus-denied", fmt.Sprintf("systemd would not let the agent restart %s: %s", restart.Unit, err),
			"Run the agent as root, or grant it org.freedesktop.systemd1.manage-units. In a pod, AppArmor or SELinux may deny it.")
	}
	restart.MainPID = status.MainPID
	return nil
}

// Apply carries out a change. If ctx ends first, the guard takes over.
func (r *Runner) Apply(ctx context.Context, j *state.Journal) error {
	before := r.Store.State
	if r.Store.Journal = j; j.Restart != nil {
		r.Store.Restarts = append(state.LastHour(r.Store.Restarts, time.Now()), time.Now())
	}
	if err := r.Store.Save(); err != nil {
		r.Store.State = before
		return writeFailed(err)
	}
	return r.conclude(ctx, j, r.forward(ctx, j))
}

func (r *Runner) forward(ctx context.Context, j *state.Journal) error {
	if j.Restart != nil {
		if err := r.arm(ctx, j.Restart); err != nil && !r.Unguarded {
			return err
		}
	}
	if err := r.write(j); err != nil {
		return writeFailed(err)
	}
	setAside := func() error { return r.setAside(j.Checkpoint) }
	if j.Restart == nil {
		return setAside()
	}
	if err := r.restart(ctx, j, setAside); err != nil {
		return err
	}
	return r.verify(ctx, j.Restart, j.Restart.New.Allocatable, j.Restart.NewHealthURL)
}

func (r *Runner) write(j *state.Journal) error {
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

// setAside keeps a copy of the checkpoint, for people to read.
func (r *Runner) setAside(checkpoint *state.File) error {
	if checkpoint == nil {
		return nil
	}
	if data, _ := r.Host.Read(checkpoint.Path); data != nil {
		_ = r.Host.Write(state.OldCheckpoint, bytes.NewReader(data), 0o600)
	}
	if err := r.Host.Remove(checkpoint.Path); err != nil {
		return writeFailed(err)
	}
	return nil
}

// restart restarts kubelet. If the change touches the checkpoint, which a
// running kubelet would write again, it stops kubelet for whileStopped.
func (r *Runner) restart(ctx context.Context, j *state.Journal, whileStopped func() error) error {
	ctx, cancel := context.WithTimeout(ctx, j.Restart.Timeout)
	defer cancel()
	name := j.Restart.Unit
	r.Log.Info("restarting kubelet", "unit", name)
	if j.Checkpoint != nil {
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
func (r *Runner) conclude(ctx context.Context, j *state.Journal, err error) error {
	switch {
	case err != nil && ctx.Err() != nil:
		return interrupted()
	case err != nil:
		return r.undo(ctx, j, err)
	}
	open := r.Store.State
	r.Store.Applied, r.Store.Owned, r.Store.Unverified = j.Applied, j.Owned, j.Unverified
	if j.Restart != nil {
		r.Store.Failed = nil
		r.remember(j.Restart)
		if j.Applied != nil {
			j.Applied.Verified = true
		}
		r.Log.Info("kubelet runs with the new config", "revision", j.Revision, "allocatable", j.Restart.New.Allocatable.String())
	}
	if err := r.end(j); err != nil {
		// While the journal is open, the change may yet be undone.
		r.Store.State = open
		return err
	}
	return nil
}

// remember records what the kubelet that was just verified runs with.
func (r *Runner) remember(restart *state.Restart) {
	if running := r.running(restart); running != nil {
		r.Store.Kubelet = &state.Kubelet{PID: running.PID, ID: running.ID, Version: restart.Old.Version, Runtime: restart.New}
	}
}

func (r *Runner) running(restart *state.Restart) *distro.Running {
	k, _ := distro.Discover(r.Host, r.Host.Processes(), restart.Unit)
	return k.Running
}

// end closes the journal, and clears away what only it needed.
func (r *Runner) end(j *state.Journal) error {
	for _, f := range j.Files {
		if err := r.Host.DropSpare(f.Path); err != nil {
			return unfinished(err)
		}
	}
	r.Store.Journal = nil
	if err := r.Store.Save(); err != nil {
		r.Store.Journal = j
		return unfinished(err)
	}
	r.disarm()
	return nil
}

func writeFailed(err error) finding.Finding {
	if errors.Is(err, host.ErrEdited) {
		return finding.Error("edit-conflict", err.Error(), "That edit was kept. Plan again; the daemon does so by itself.")
	}
	return finding.Error("write-failed", err.Error(), "Free some space, or make the directory writable for the agent.")
}

func interrupted() finding.Finding {
	return finding.Error("change-unfinished", "the agent was stopped in the middle of a change",
		"The rollback guard finishes or undoes it; see status --local.")
}

func unfinished(err error) finding.Finding {
	return finding.Error("change-unfinished", "a change can be neither finished nor undone yet: "+err.Error(),
		"Remove that cause. The daemon and the rollback guard keep trying, and so does apply.")
}
