package irq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"syscall"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
)

// steer tells irqbalance first, or it would move the interrupts back.
func (o *Observed) steer(ctx context.Context, fence cpuset.CPUSet) error {
	record := Record{CPUs: fence.String(), IsNew: !o.hasBeenAt(fence), Steered: o.intend(fence)}
	if err := o.tx.Save(record); err != nil {
		return err
	}
	var unbanned, unwritten error
	record.Steered.Bans, unbanned = o.ban(ctx, fence)
	record.Steered.Affinities, unwritten = o.write(fence, record.Steered.Affinities)
	record.IsNew = false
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
	wanted, refuge := o.under(fence), o.refuge(fence).String()
	for _, s := range o.settings {
		want := wanted(s)
		a := Affinity{Original: s.original, Found: s.List, Written: want, IsRefused: s.refused == want}
		if s.spilled == want && s.List == refuge {
			a.Written, a.Spilled = refuge, want
		}
		if want != s.original {
			a.Node = new(s.node())
		}
		intended.Affinities[s.File] = a
	}
	return intended
}

// write goes on past a setting that fails, and returns what the kernel has made of each.
func (o *Observed) write(fence cpuset.CPUSet, intended map[string]Affinity) (written map[string]Affinity, failure error) {
	written, refuge := maps.Clone(intended), o.refuge(fence).String()
	for _, s := range o.astray(fence) {
		record := intended[s.File]
		err := census.Affinity{File: s.File, List: record.Written}.Write(o.Host)
		if isKernelsAnswer(err) && !isFinal(err) && record.Written != refuge {
			record.Spilled, record.Written = record.Written, refuge
			err = census.Affinity{File: s.File, List: refuge}.Write(o.Host)
		}
		now, exists, unseen := census.ReadAffinity(o.Host, s.File)
		switch {
		case unseen != nil:
			failure = plan.Unseen("where an interrupt runs now", unseen)
		case !exists:
		case err == nil || isKernelsAnswer(err) && isFinal(err):
			record.Found, record.IsRefused = now.List, now.List != record.Written
			written[s.File] = record
		case isKernelsAnswer(err):
			failure = failed(fmt.Sprintf("the kernel does not take CPUs %s for %s now: %s", refuge, s.Name(), err),
				"Those CPUs may have no interrupt vector left. Give the host more CPUs, or its devices fewer queues. The daemon tries again.")
		default:
			failure = failed(err.Error(), "Run the agent as root, with this version's systemd unit, which may write to /proc/irq.")
		}
	}
	return written, failure
}

// isKernelsAnswer tells a value that was not taken from a file that cannot be opened.
func isKernelsAnswer(err error) bool {
	call, ok := errors.AsType[*fs.PathError](err)
	return ok && call.Op == "write"
}

// isFinal reports whether the kernel manages the interrupt itself. Its other answers, such as that the CPUs have no vector left, can change.
func isFinal(err error) bool { return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EPERM) }

func failed(cause, remedy string) error {
	return code.FenceFailed.Error("interrupts are not where they should be: "+cause, remedy)
}
