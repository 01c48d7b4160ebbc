package irq

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"maps"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
)

// steer tells irqbalance first, or it would move the interrupts back.
func (o *Observed) steer(ctx context.Context, fence cpuset.CPUSet) error {
	record := Record{CPUs: fence.String(), Steered: o.intend(fence)}
	if err := o.tx.Save(record); err != nil {
		return err
	}
	var unbanned, unwritten error
	record.Steered.Bans, unbanned = o.ban(ctx, fence)
	record.Steered.Affinities, unwritten = o.write(fence, record.Steered.Affinities)
	if err := o.tx.Save(record); err != nil {
		return err
	}
	if err := cmp.Or(unbanned, unwritten); err != nil {
		return err
	}
	o.Log.Info("the fence is in place", "fence", config.FenceIRQ, "cpus", record.CPUs)
	return nil
}

// lift gives the interrupts back even if irqbalance cannot be told.
func (o *Observed) lift(ctx context.Context) error {
	record := Record{CPUs: o.record.CPUs, Steered: o.intend(o.Topology.Present)}
	if err := o.tx.Save(record); err != nil {
		return err
	}
	stillBanned := o.unban(ctx)
	_, unwritten := o.write(o.Topology.Present, record.Steered.Affinities)
	if err := cmp.Or(stillBanned, unwritten); err != nil {
		return err
	}
	o.Log.Info("lifted the fence", "fence", config.FenceIRQ)
	return o.tx.Save(Record{})
}

// intend returns what is about to be written. It has every setting, so that one which it lacks is known to be new.
func (o *Observed) intend(fence cpuset.CPUSet) Steered {
	intended := Steered{Affinities: map[string]Affinity{}, Bans: o.record.Steered.Bans}
	wanted := o.under(fence)
	for _, s := range o.settings {
		want := wanted[s.original]
		intended.Affinities[s.File] = Affinity{Original: s.original, Found: s.List, Written: want, IsRefused: s.refused == want}
	}
	return intended
}

// write goes on past a setting that fails, and returns what the kernel has made of each.
func (o *Observed) write(fence cpuset.CPUSet, intended map[string]Affinity) (written map[string]Affinity, failure error) {
	written = maps.Clone(intended)
	for _, s := range o.astray(fence) {
		record := intended[s.File]
		want := census.Affinity{File: s.File, List: record.Written}
		err := want.Write(o.Host)
		now, exists, unseen := census.ReadAffinity(o.Host, s.File)
		if unseen != nil {
			failure = plan.Unseen("where an interrupt runs now", unseen)
		}
		if !exists {
			continue
		}
		if err != nil && !isRefusal(err) {
			failure = failed(err.Error(), "Run the agent as root, with this version's systemd unit, which may write to /proc/irq.")
			continue
		}
		record.Found, record.IsRefused = now.List, now != want
		written[s.File] = record
	}
	return written, failure
}

// isRefusal tells the kernel's answer to a value from a file that cannot be opened. It gives EIO or EPERM for an
// interrupt that it manages itself, and ENOSPC when the CPUs have no vector left.
func isRefusal(err error) bool {
	call, ok := errors.AsType[*fs.PathError](err)
	return ok && call.Op == "write"
}

func failed(cause, remedy string) error {
	return code.FenceFailed.Error("interrupts are not where they should be: "+cause, remedy)
}
