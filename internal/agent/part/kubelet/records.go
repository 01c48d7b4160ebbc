package kubelet

import (
	"context"
	"reflect"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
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
	return !reflect.DeepEqual(record, o.Applied) || runs && (o.record.Failed != nil || o.record.Unverified != nil)
}

// recordStep makes a layout the last applied one, where that takes no write.
func (o *Observed) recordStep(t *target) plan.Step {
	return plan.Step{ID: "kubelet: record", Phase: plan.Restart, Do: func(context.Context) error {
		record := o.runner.Tx.Record()
		applied, runs := o.settled(t)
		if runs {
			record.Failed, record.Unverified = nil, nil
		}
		return o.runner.Tx.Commit(record, applied)
	}}
}

// startedMeanwhile returns a kubelet that someone started between the look and the target's
// writes, or nil. Without a record of it, the agent's own write would later pass for a pending edit.
func (o *Observed) startedMeanwhile(t *target) *kubeletfacts.Instance {
	now, _ := distro.FindRunning(o.Host, o.Settings.KubeletUnit)
	before := o.Kubelet.Config
	memory := o.Kubelet.MemoryOf(before)
	onlyOwnKeysChanged := before.Digest() == t.next.Digest() || o.splitsMemory(t) && memory.Rest == t.memory.Rest
	if now == nil || o.running != nil && now.ID == o.running.ID || !onlyOwnKeysChanged {
		return nil
	}
	return &kubeletfacts.Instance{PID: now.PID, ID: now.ID, Runtime: o.Kubelet.RuntimeOf(before), Memory: &memory}
}

// undoRecord extends the record of unverified writes by those of a target.
func (o *Observed) undoRecord(t *target) *change.Unverified {
	u := change.Unverified{KubeletID: o.running.ID, Applied: o.Applied, Owned: o.record.Owned}
	if earlier := o.unverified(); earlier != nil {
		u = *earlier
		u.Files = slices.Clone(u.Files)
	}
	for _, f := range t.writes {
		i := slices.IndexFunc(u.Files, func(known state.File) bool { return known.Path == f.Path })
		if i < 0 {
			u.Files = append(u.Files, f)
		} else if before, err := change.Without(o.Kubelet.Parser, u.Files[i], f.Before); err == nil {
			u.Files[i].Before, u.Files[i].After = before, f.After
		}
	}
	return &u
}

// undoUnverified takes back the writes that were made with --restart never, so that
// the restart makes them again as part of a change that can be rolled back.
func (o *Observed) undoUnverified(u *change.Unverified) plan.Step {
	return plan.Step{
		ID: "kubelet: undo", Summary: "take back the writes that kubelet has not read, so that the restart can be rolled back", Phase: plan.Shrink,
		Do: func(ctx context.Context) error {
			return o.runner.Apply(ctx, &change.Journal{Files: o.undoing(u.Files), Applied: u.Applied, Owned: u.Owned}, nil)
		},
	}
}
