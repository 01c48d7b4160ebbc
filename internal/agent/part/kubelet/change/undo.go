package change

import (
	"cmp"
	"context"
	"errors"
	"path"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

var errInterrupted = errors.New("the agent died or the host went down in the middle of the change")

// Recover finishes or undoes the change that was left open. It returns nil if the
// node is on the new config, or never left the old.
func (r *Runner) Recover(ctx context.Context) error {
	j := r.Tx.Record().Journal
	if c := j.MemoryCheckpoint; c != nil && !path.IsAbs(c.Path) {
		k, _ := kubeletfacts.Discover(ctx, distro.Finder{Host: r.Host, Unit: r.Settings.KubeletUnit}, census.New(r.Host, nil), nil)
		c.Path = path.Join(k.RootDir(), c.Path)
	}
	r.Log.Warn("found a change that was left open", "revision", j.Revision)
	for _, f := range j.Files {
		// A file that is found as it should be is not written again. A failing disk must not stop the rollback.
		if err := r.Host.Flush(f.Path); err != nil {
			r.Log.Warn("a power cut may lose the last change of kubelet's config", "error", err)
		}
	}
	err := errInterrupted
	switch isWhole := j.Undoing == nil && r.isWritten(j); {
	case isWhole && j.Restart == nil:
		err = nil
	case j.Restart != nil && j.Restart.BootID != r.Host.BootID() && r.running(j.Restart.Unit) == nil:
		return r.undoAtBoot(j)
	case j.Restart != nil && errors.Is(r.Link.Fault, kube.ErrBooting):
		return code.ChangeUnfinished.Error("an earlier change of kubelet was interrupted", "The daemon finishes or undoes it next.")
	case isWhole && r.running(j.Restart.Unit) != nil && !r.isUntouched(ctx, j):
		err = r.verifyNew(ctx, j)
	}
	err = r.conclude(ctx, j, err)
	if errors.Is(err, errInterrupted) {
		return nil
	}
	return err
}

// undoAtBoot undoes a restart that an earlier boot left open, without systemd or the
// API server. The change itself may be why the host went down.
func (r *Runner) undoAtBoot(j *Journal) error {
	err := r.restore(j)
	if err == nil {
		// No container outlives a boot, so kubelet can start without one.
		err = r.setAside(r.misfits(j))
	}
	if err != nil {
		return unfinished(err)
	}
	r.Log.Warn("undid a change that was left open", "revision", j.Revision)
	return r.endInFailure(j, r.failure(j, errInterrupted))
}

func (r *Runner) endInFailure(j *Journal, failed *state.Failure) error {
	j.writeOffLost(failed)
	record := r.Tx.Record()
	record.Failed = failed
	return r.end(record, func(closed Record) error { return r.Tx.Fail(closed, failed) })
}

func (r *Runner) isWritten(j *Journal) bool {
	for _, f := range j.Files {
		if data, err := r.Host.Read(f.Path); err != nil || !host.Same(data, f.After) {
			return false
		}
	}
	return true
}

// isUntouched reports whether the kubelet from before the change still runs,
// and is not about to be left stopped.
func (r *Runner) isUntouched(ctx context.Context, j *Journal) bool {
	if old := j.Restart.Old; r.Host.Process(old.PID).ID() != old.ID {
		return false
	}
	status, err := r.Systemd.Status(ctx, j.Restart.Unit)
	if err != nil {
		return !r.touchesCheckpoint(j)
	}
	return status.MainPID == j.Restart.MainPID && status.Active == "active" && !status.Busy
}

func (r *Runner) failure(j *Journal, cause error) *state.Failure {
	if j.Undoing != nil {
		return j.Undoing
	}
	text := cause.Error()
	if f, ok := errors.AsType[finding.Finding](cause); ok {
		text = f.Message
	}
	return &state.Failure{Revision: j.Revision, Attempt: j.Attempt, Time: r.Host.Now(), Cause: text}
}

// undo returns why the change failed. It leaves the journal open only if a later
// try can do better.
func (r *Runner) undo(ctx context.Context, j *Journal, cause error) error {
	r.Log.Warn("undoing the change", "revision", j.Revision, "cause", cause)
	resumed := j.Undoing != nil
	j.Undoing = r.failure(j, cause)
	if !resumed && j.Restart != nil {
		j.StoppedByOthers = errors.Is(cause, errStopped) || r.wasStopped(ctx, j)
		j.Undoing.Log = r.Host.UnitLog(ctx, j.Restart.Unit)
	}
	// A full disk must not stop the rollback.
	_ = r.Tx.Save(r.Tx.Record())
	// Files first: from here on, a kubelet that starts for any reason is the old one.
	if err := r.restore(j); err != nil {
		return unfinished(err)
	}
	if j.Restart == nil || r.isUntouched(ctx, j) && !errors.Is(cause, systemd.ErrFailed) && !errors.Is(cause, systemd.ErrHung) {
		// Kubelet never saw the change, so that says nothing against the revision.
		record := r.Tx.Record()
		if n := len(record.Restarts); j.Restart != nil && n > 0 {
			record.Restarts = record.Restarts[:n-1]
		}
		return cmp.Or(r.end(record, r.Tx.Save), cause)
	}
	firstCause := j.Undoing.Cause
	stuck, err := r.restartOnOldConfig(ctx, j, resumed)
	failed := *j.Undoing
	switch {
	case ctx.Err() != nil:
		return interrupted()
	case errors.Is(err, errRestartHarms):
		return postponed(&failed, err)
	case err != nil && !stuck:
		return unfinished(err)
	case err != nil:
		failed.Stuck, failed.Log = err.Error(), r.Host.UnitLog(ctx, j.Restart.Unit)
	case errors.As(cause, new(calledOff)) && failed.Cause == firstCause:
		return cmp.Or(r.end(r.Tx.Record(), r.Tx.Save), cause)
	}
	return cmp.Or[error](r.endInFailure(j, &failed), failed.Finding())
}

// wasStopped must be asked before the rollback begins, because resetting a failed
// unit makes it look stopped too. So does the agent's own stop for the checkpoint.
func (r *Runner) wasStopped(ctx context.Context, j *Journal) bool {
	status, err := r.Systemd.Status(ctx, j.Restart.Unit)
	return err == nil && status.Active == "inactive" && !status.Busy && !r.touchesCheckpoint(j) && r.isWritten(j)
}

// restore puts the files back, around any edit that someone made since.
func (r *Runner) restore(j *Journal) error {
	var errs []error
	for _, f := range j.Files {
		current, err := r.Host.Read(f.Path)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		want, err := Without(&kubeletfacts.Parser{}, f, current)
		if err != nil {
			// What someone left there cannot be read, by kubelet either.
			want = f.Before
		}
		if !host.Same(current, want) && (want == nil || r.Host.RestoreSpare(f.Path, want) != nil) {
			errs = append(errs, r.Host.Swap(f.Path, current, want))
		}
	}
	return errors.Join(errs...)
}

// restartOnOldConfig brings kubelet back on the old files, and adds any pod that this costs to the
// failure's cause. Stuck says that the fault lies with kubelet, so that another try would not help.
func (r *Runner) restartOnOldConfig(ctx context.Context, j *Journal, resumed bool) (stuck bool, err error) {
	restart := j.Restart
	status, err := r.Systemd.Status(ctx, restart.Unit)
	if err != nil {
		return false, err
	}
	if j.StoppedByOthers && status.Active == "inactive" && !status.Busy {
		return false, r.restoreCheckpoints(j)
	}
	if !resumed || !r.startedOnOldFiles(j) {
		if err := r.checkSecondRestart(ctx, j, status); err != nil {
			return false, err
		}
		kills := r.describeKills(j)
		if err := r.restart(ctx, j, func() error { return r.restoreCheckpoints(j) }); err != nil {
			return errors.Is(err, systemd.ErrFailed), err
		}
		j.Undoing.Cause += kills
	}
	pods := r.watchPods(j)
	j.writeOffLost(j.Undoing)
	err = r.verify(ctx, restart, expectation{allocatable: restart.OldAllocatable, healthURL: restart.OldHealthURL, meanwhile: pods.glance})
	if err == nil {
		err = pods.await(ctx)
	}
	if err != nil && !errors.Is(err, errNodeUnread) {
		return !errors.Is(err, errBlind), err
	}
	if lost := pods.losses(); lost != nil {
		j.Undoing.Cause += "; and on the old config " + lost.Error()
	}
	// Its record is made from the files, which are older than it.
	record := r.Tx.Record()
	record.Running = nil
	r.Tx.Note(record)
	r.Log.Info("kubelet runs with the earlier config again")
	return false, nil
}

// startedOnOldFiles keeps a rollback that cannot save its end from restarting
// kubelet at each new try.
func (r *Runner) startedOnOldFiles(j *Journal) bool {
	running := r.running(j.Restart.Unit)
	if running == nil || running.Started.IsZero() {
		return false
	}
	var changed []string
	for _, f := range j.Files {
		changed = append(changed, f.Path)
		// A file that was removed shows only in its directory.
		if f.Before == nil {
			changed = append(changed, path.Dir(f.Path))
		}
	}
	// Start times and file times come from different clocks, hence the margin.
	return !r.Host.ChangedSince(running.Started.Add(-time.Second), changed...)
}
