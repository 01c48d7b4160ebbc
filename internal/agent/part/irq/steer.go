package irq

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/interrupt"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// steer tells irqbalance first, or it would move the interrupts back.
func (o *Observed) steer(ctx context.Context, fence cpuset.CPUSet) error {
	store := o.part.Store
	store.CPUs = fence.String()
	if err := o.note(fence); err != nil {
		return err
	}
	failure := cmp.Or(o.ban(ctx, fence), o.write(fence))
	if err := store.Save(); err != nil {
		return state.WriteFailed(err)
	}
	if failure == nil {
		o.part.Log.Info("the fence is in place", "fence", config.FenceIRQ, "cpus", store.CPUs)
	}
	return failure
}

func (o *Observed) lift(ctx context.Context) error {
	if err := o.note(o.Topology.Present); err != nil {
		return err
	}
	if err := cmp.Or(o.unban(ctx), o.write(o.Topology.Present)); err != nil {
		return err
	}
	o.part.Log.Info("lifted the fence", "fence", config.FenceIRQ)
	store := o.part.Store
	store.IRQRecord = state.IRQRecord{Version: store.Version}
	if err := store.Save(); err != nil {
		return state.WriteFailed(err)
	}
	return nil
}

// note saves what is about to be written. It has every setting, so that one which it lacks is known to be new.
func (o *Observed) note(fence cpuset.CPUSet) error {
	store := o.part.Store
	store.BootID, store.Affinities = o.BootID, map[string]state.Affinity{}
	wanted := o.under(fence)
	for _, s := range o.settings {
		want := wanted[s.original]
		store.Affinities[s.File] = state.Affinity{Original: s.original, Found: s.List, Written: want, IsRefused: s.refused == want}
	}
	if err := store.Save(); err != nil {
		store.IRQRecord = o.record
		return state.WriteFailed(err)
	}
	return nil
}

// write follows note. It goes on past a setting that fails, and records what the kernel has made of each.
func (o *Observed) write(fence cpuset.CPUSet) error {
	h, store := o.part.Host, o.part.Store
	var failure error
	for _, s := range o.astray(fence) {
		want := interrupt.Affinity{File: s.File, List: store.Affinities[s.File].Written}
		err := want.Write(h)
		now, exists := interrupt.Read(h, s.File)
		if !exists {
			continue
		}
		if err != nil && !isRefusal(err) {
			failure = failed(err.Error(), "Run the agent as root, with this version's systemd unit, which may write to /proc/irq.")
			continue
		}
		record := store.Affinities[s.File]
		record.Found, record.IsRefused = now.List, now != want
		store.Affinities[s.File] = record
	}
	return failure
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
