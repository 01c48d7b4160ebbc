package kubelet

import (
	"context"
	"reflect"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/edit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// settled returns the target's record for a node whose files need no change, and
// reports whether kubelet runs with them.
func (o *Observed) settled(t *target) (record *state.Applied, runs bool) {
	record, runs = new(*t.record), o.running != nil && !t.restartRequired
	record.Verified = record.Verified || runs && !o.isUnproven(t.runtime)
	return record, runs
}

func (o *Observed) needsRecord(t *target) bool {
	record, runs := o.settled(t)
	return !reflect.DeepEqual(record, o.State.Applied) || runs && (o.State.Failed != nil || o.State.Unverified != nil)
}

// recordStep makes a layout the last applied one, where that takes no write.
func (o *Observed) recordStep(t *target) plan.Step {
	return plan.Step{ID: "kubelet: record", Phase: plan.Restart, Do: func(context.Context) error {
		if err := o.rememberSplit(t); err != nil {
			return err
		}
		store := o.part.Runner.Store
		record, runs := o.settled(t)
		store.Applied = record
		if runs {
			store.Failed, store.Unverified = nil, nil
		}
		if err := store.Save(); err != nil {
			return state.WriteFailed(err)
		}
		return nil
	}}
}

// noteStartMeanwhile records a kubelet that someone started between the look and the
// target's writes. The agent's own write would later pass for a pending edit.
func (o *Observed) noteStartMeanwhile(t *target) {
	now, runner := distro.FindRunning(o.part.Host, o.Settings.KubeletUnit), o.part.Runner
	memory := o.memoryOf(o.current)
	onlyOwnKeysChanged := o.current.Digest() == t.next.Digest() || o.splitsMemory(t) && memory.Rest == t.memory.Rest
	if now == nil || o.running != nil && now.ID == o.running.ID || !onlyOwnKeysChanged {
		return
	}
	runner.Store.Kubelet = &state.Kubelet{PID: now.PID, ID: now.ID, Runtime: o.runtime(o.current)}
	if o.splitsMemory(t) {
		memory.ID = now.ID
		runner.Memory.Kubelet = &memory
	}
}

// undoRecord extends the record of unverified writes by those of a target.
func (o *Observed) undoRecord(t *target) *state.Unverified {
	u := state.Unverified{KubeletID: o.running.ID, Applied: o.State.Applied, Owned: o.State.Owned}
	if earlier := o.unverified(); earlier != nil {
		u = *earlier
		u.Files = slices.Clone(u.Files)
	}
	for _, f := range t.writes {
		i := slices.IndexFunc(u.Files, func(known state.File) bool { return known.Path == f.Path })
		if i < 0 {
			u.Files = append(u.Files, f)
		} else if before, err := edit.Without(u.Files[i], f.Before); err == nil {
			u.Files[i].Before, u.Files[i].After = before, f.After
		}
	}
	return &u
}

// undoUnverified takes back the writes that were made with --restart never, so that
// the restart makes them again as part of a change that can be rolled back.
func (o *Observed) undoUnverified(u *state.Unverified) plan.Step {
	return plan.Step{
		ID: "kubelet: undo", Summary: "take back the writes that kubelet has not read, so that the restart can be rolled back", Phase: plan.Shrink,
		Do: func(ctx context.Context) error {
			return o.part.Runner.Apply(ctx, &state.Journal{Files: o.undoing(u.Files), Applied: u.Applied, Owned: u.Owned}, nil)
		},
	}
}
