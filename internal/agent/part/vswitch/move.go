package vswitch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

const betweenLooks = 200 * time.Millisecond

var errNoAnswer = errors.New("it does not answer")

// Ongoing ends a move that the agent has died in, or that it could not undo.
func (o *Observed) Ongoing() plan.Ongoing {
	m := o.record.Move
	if m == nil || o.Booting || m.HasFailed && o.silence != nil {
		return plan.Ongoing{}
	}
	if cause := o.whyDown(); cause != nil && !m.HasFailed {
		return plan.Ongoing{KeepsTurn: true, Findings: finding.List{code.SwitchSilent.Error(
			"waiting to verify the poll threads: Open vSwitch does not answer: "+cause.Error(), startIt)}}
	}
	step := plan.Step{
		ID: "switch: verify " + m.To, Summary: "verify Open vSwitch's poll threads",
		Frees: o.Topology.Present.Difference(ovs.ParseMask(m.To)), Do: func(ctx context.Context) error { return o.finish(ctx, *m) },
	}
	if m.HasFailed {
		step = plan.Step{ID: "switch: restore " + m.From, Summary: "restore Open vSwitch's pmd-cpu-mask", Do: func(ctx context.Context) error { return o.restore(ctx, *m) }}
	}
	return plan.Ongoing{Steps: []plan.Step{step}, KeepsTurn: true}
}

// whyDown is for a switch that cannot show whether a mask works, as after a boot. One that runs and hangs may do so because of the mask.
func (o *Observed) whyDown() error {
	if processes, unseen := o.part.findSwitch(o.Census); o.silence == nil && unseen == nil && len(processes) == 0 {
		return errors.New(program + " does not run")
	}
	return o.silence
}

func (o *Observed) update(change func(*Record)) error {
	record := o.tx.Record()
	change(&record)
	return o.tx.Save(record)
}

// move swaps the mask in one write, since each change of the number of threads restarts the ports.
func (o *Observed) move(ctx context.Context, to, revision string) error {
	threads, _ := o.threads()
	m := Move{From: o.settings.Mask, To: to, Revision: revision, HadThreads: len(threads) > 0, Queues: queuesOf(threads)}
	if err := o.update(func(r *Record) { r.Move = &m }); err != nil {
		return err
	}
	if err := o.write(ctx, m.From, m.To); err != nil {
		// The next look finds whether it got through.
		return err
	}
	return o.finish(ctx, m)
}

func cpusOf(threads []ovs.Thread) cpuset.CPUSet {
	var cpus []int
	for _, t := range threads {
		cpus = append(cpus, t.CPU)
	}
	return cpuset.New(cpus...)
}

func queuesOf(threads []ovs.Thread) []ovs.Queue {
	var queues []ovs.Queue
	for _, t := range threads {
		queues = append(queues, t.Queues...)
	}
	return queues
}

func (o *Observed) write(ctx context.Context, from, to string) error {
	dir, err := o.Host.Path(ovs.RunDir)
	if err == nil {
		err = o.part.Switch.SwapMask(ctx, dir, from, to)
	}
	switch {
	case errors.Is(err, ovs.ErrChanged):
		return code.EditConflict.Error(err.Error(), "The daemon tries again.")
	case err != nil:
		return code.SwitchSilent.Error("cannot write pmd-cpu-mask: "+err.Error(), "Look for the cause in ovsdb-server's log. The daemon tries again.")
	}
	return nil
}

// finish keeps a mask that works, and undoes any other.
func (o *Observed) finish(ctx context.Context, m Move) error {
	fault := o.await(ctx, m, m.To)
	if ctx.Err() != nil {
		return code.ChangeUnfinished.Error("the agent was stopped before it had verified the poll threads", "Run the command again.")
	}
	cpus := ovs.ParseMask(m.To)
	// A mask that has worked before is better than what it has replaced, unless the switch shows otherwise.
	if isRepair := cpus.Equals(o.tx.Record().keptCPUs()); fault == nil || isRepair && errors.Is(fault, errNoAnswer) {
		o.Log.Info("the poll threads have their mask", "cpus", cpus.String())
		return o.tx.Save(o.tx.Record().keeping(m.From, cpus))
	}
	m.HasFailed = true
	record, failure := o.tx.Record(), Failure{CPUs: cpus.String(), Cause: fault.Error()}
	record.Move, record.Failed = &m, append([]Failure{failure}, record.Failed...)
	unrecorded := o.tx.Fail(record, &state.Failure{Revision: m.Revision, Time: o.Host.Now(), Cause: "Open vSwitch: " + fault.Error()})
	// The node's traffic does not wait for room on the disk.
	if err := o.restore(ctx, m); err != nil {
		o.Log.Error("cannot restore pmd-cpu-mask", "error", err)
	}
	return cmp.Or(unrecorded, error(failure.finding()))
}

func (o *Observed) restore(ctx context.Context, m Move) error {
	if err := o.write(ctx, m.To, m.From); err != nil {
		return err
	}
	if err := o.await(ctx, m, m.From); err != nil {
		o.Log.Error("pmd-cpu-mask is restored, and the switch does not poll as it did", "error", err)
	}
	return o.update(func(r *Record) { r.Move = nil })
}

// await returns why the switch does not work under a mask, if that lasts.
func (o *Observed) await(ctx context.Context, m Move, mask string) error {
	for deadline := time.Now().Add(o.Settings.VerifyTimeout); ; {
		err := o.verify(ctx, m, mask)
		if err == nil || time.Now().After(deadline) {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(betweenLooks):
		}
	}
}

// verify takes the kernel's word for where the threads run, and the switch's for what they poll.
func (o *Observed) verify(ctx context.Context, m Move, mask string) error {
	dir, err := o.Host.Path(ovs.RunDir)
	if err != nil {
		return err
	}
	threads, err := o.part.Switch.Threads(ctx, dir)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	polled, err := o.part.readPolled(o.Census.Again())
	if err != nil {
		return err
	}
	wanted := ovs.ParseMask(mask).Intersection(o.Topology.Online)
	switch listed := cpusOf(threads); {
	case mask == "" || !m.HadThreads && len(threads) == 0:
	case !polled.Equals(wanted):
		return fmt.Errorf("its poll threads are pinned to CPUs %q, and not to %s", polled, wanted)
	case !listed.Equals(wanted):
		// The queues are then still those of the threads before.
		return fmt.Errorf("it lists poll threads on CPUs %q, and not on %s", listed, wanted)
	}
	now := queuesOf(threads)
	lost := slices.DeleteFunc(slices.Clone(m.Queues), func(q ovs.Queue) bool { return slices.Contains(now, q) })
	if len(lost) == 0 {
		return nil
	}
	ports, err := o.part.Switch.Ports(ctx, dir)
	if err != nil {
		return fmt.Errorf("%w: %w", errNoAnswer, err)
	}
	for _, queue := range lost {
		// A guest's port may have been deleted meanwhile.
		if slices.ContainsFunc(ports, func(p ovs.Port) bool { return p.Name == queue.Port }) {
			return fmt.Errorf("no thread polls %s", queue)
		}
	}
	return nil
}
