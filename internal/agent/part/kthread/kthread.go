// Package kthread is the part that keeps the kernel's own movable threads, such as ksmd and kswapd,
// inside the host fence. They are in the root cgroup, where no slice reaches them.
package kthread

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"syscall"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Record says where the agent keeps the threads.
type Record struct {
	// CPUs are those inside the fence, and "" while it is off.
	CPUs string `json:"cpus,omitempty"`
	// IsNew says that the fence has yet to get there for the first time. The rest of that move is no repair, and needs a turn.
	IsNew bool `json:"isNew,omitempty"`
	// Originals holds the CPUs that each thread had before the agent moved it, by its ID.
	Originals map[string]string `json:"-"`
}

// OfThisBoot implements state.Perishable.
func (r *Record) OfThisBoot() any { return &r.Originals }

// Part is the kernel's threads.
type Part struct {
	plan.Repeatable[Record]
	// immovable holds the PIDs that need no second look. A large machine has thousands of them.
	immovable map[int]bool
}

// Name implements plan.Part.
func (*Part) Name() string { return "kernel-threads" }

// Standing implements plan.Part.
func (*Part) Standing(Record) plan.Standing { return plan.Standing{} }

// Observed is the threads at one moment.
type Observed struct {
	*plan.Snapshot
	tx      plan.Tx[Record]
	record  Record
	threads []thread
	unseen  error
}

type thread struct {
	census.Thread
	id       string
	original cpuset.CPUSet
}

// Observe implements plan.Part.
func (p *Part) Observe(_ context.Context, s *plan.Snapshot, tx plan.Tx[Record]) (plan.Observed, Record) {
	o := &Observed{Snapshot: s, tx: tx, record: tx.Record()}
	if !o.isOn() && !o.isWantedBy(s.Want) {
		return o, o.record
	}
	var faults host.Faults
	pids, err := s.Census.RootPIDs().Get()
	faults.Add(err)
	immovable := map[int]bool{}
	for _, pid := range pids {
		if p.immovable[pid] {
			immovable[pid] = true
			continue
		}
		t, err := o.readThread(pid)
		faults.Add(err)
		immovable[pid] = t == nil && err == nil
		if t != nil {
			o.threads = append(o.threads, *t)
		}
	}
	p.immovable, o.unseen = immovable, faults.Err()
	o.record.IsNew = o.record.IsNew && (o.unseen != nil || len(o.astray(layout.CPUs(o.record.CPUs))) > 0)
	return o, o.record
}

// readThread returns nil for a process that is not the agent's to move.
func (o *Observed) readThread(pid int) (*thread, error) {
	p, err := o.Census.Process(pid).Get()
	if p == nil || err != nil {
		return nil, err
	}
	mobility, err := p.Mobility().Get()
	original, wasMoved := o.record.Originals[p.ID()]
	// One that the agent has left a single CPU looks bound.
	if err != nil || mobility != census.Movable && !wasMoved {
		return nil, err
	}
	threads, err := p.Threads().Get()
	if len(threads) == 0 {
		return nil, err
	}
	t := &thread{Thread: threads[0], id: p.ID(), original: threads[0].CPUs}
	if wasMoved {
		t.original = layout.CPUs(original)
	}
	return t, nil
}

func (o *Observed) isOn() bool { return o.record.CPUs != "" }

// hasBeenAt reports whether to set the fence to these CPUs would be a repair.
func (o *Observed) hasBeenAt(fence cpuset.CPUSet) bool {
	return !o.record.IsNew && o.record.CPUs == fence.String()
}

func (o *Observed) isWantedBy(l *layout.Layout) bool {
	return l != nil && l.Fences.Has(config.FenceHost) && o.Host.Live
}

// under returns where a thread is to run: on what a fence leaves of its CPUs, or else anywhere inside.
func (o *Observed) under(fence cpuset.CPUSet, t thread) cpuset.CPUSet {
	if rest := t.original.Intersection(fence); !rest.Intersection(o.Topology.Online).IsEmpty() {
		return rest
	}
	return fence
}

// astray returns the threads that can run on an online CPU outside a fence.
func (o *Observed) astray(fence cpuset.CPUSet) []thread {
	outside := o.Topology.Online.Difference(fence)
	return slices.DeleteFunc(slices.Clone(o.threads), func(t thread) bool { return t.CPUs.Intersection(outside).IsEmpty() })
}

// Holds implements plan.Observed.
func (o *Observed) Holds() plan.Claim {
	claim := plan.Claim{Tenant: layout.Pods, Why: o.explain}
	if !o.isOn() {
		return claim
	}
	claim.CPUs, claim.Unseen = layout.CPUs(o.record.CPUs), o.unseen
	for _, t := range o.astray(claim.CPUs) {
		claim.CPUs = claim.CPUs.Union(t.CPUs)
	}
	claim.Vacate = func(cpus cpuset.CPUSet) plan.Proposal {
		return plan.Proposal{Steps: []plan.Step{o.moveStep(layout.CPUs(o.record.CPUs).Difference(cpus))}}
	}
	return claim
}

func (o *Observed) explain(to layout.Tenant, wanted plan.Share) finding.Finding {
	if o.unseen != nil {
		return o.cannotSee()
	}
	return code.FenceHoldsCPUs.Error(fmt.Sprintf("waiting to give CPUs %s to %s: the kernel's threads can still run there", wanted.CPUs, to),
		"The daemon goes ahead once they have moved.")
}

func (o *Observed) cannotSee() finding.Finding {
	return plan.Unseen("where the kernel's threads run", o.unseen)
}

// Plan implements plan.Observed.
func (o *Observed) Plan(want *layout.Layout, rivals plan.Rivals) plan.Proposal {
	var p plan.Proposal
	switch {
	case o.unseen != nil:
		p.Findings = finding.List{o.cannotSee()}
	case o.isWantedBy(want):
		p.Steps = o.planFence(want, rivals)
	case o.isOn():
		p.Steps = []plan.Step{{ID: "kthread: lift", Summary: "give the kernel's threads their earlier CPUs", Phase: plan.Grow, Frees: o.Topology.Present, Do: o.lift}}
	}
	p.Restore = plan.NewWork(p.Steps)
	return p
}

func (o *Observed) planFence(want *layout.Layout, rivals plan.Rivals) []plan.Step {
	fence, has := want.Inside(config.FenceHost, o.Topology), layout.CPUs(o.record.CPUs)
	if o.isOn() {
		fence = want.Available(fence, rivals.Busy(fence.Difference(has)))
	}
	// A fence without an online CPU is a finding of the slices' part.
	isIdle := fence.Intersection(o.Topology.Online).IsEmpty() || !o.isOn() && len(o.threads) == 0
	if isIdle || fence.Equals(has) && len(o.astray(fence)) == 0 {
		return nil
	}
	step := o.moveStep(fence)
	switch {
	case o.hasBeenAt(fence):
		// The kernel starts each new thread on all CPUs, which is no fight.
		step.Phase = plan.Repair
	case o.isOn():
		step.Takes = fence.Difference(has)
	}
	return []plan.Step{step}
}

func (o *Observed) moveStep(fence cpuset.CPUSet) plan.Step {
	return plan.Step{
		ID: "kthread: to " + fence.String(), Summary: "move the kernel's movable threads to CPUs " + fence.String(), Phase: plan.Grow,
		Frees: o.Topology.Present.Difference(fence), Do: func(context.Context) error { return o.move(fence) },
	}
}

func (o *Observed) move(fence cpuset.CPUSet) error {
	record := Record{CPUs: fence.String(), IsNew: !o.hasBeenAt(fence), Originals: map[string]string{}}
	for _, t := range o.threads {
		record.Originals[t.id] = t.original.String()
	}
	if err := o.tx.Save(record); err != nil {
		return err
	}
	record.IsNew = false
	defer o.tx.Note(record)
	return o.pinAll(func(t thread) cpuset.CPUSet { return o.under(fence, t) })
}

func (o *Observed) lift(context.Context) error {
	if err := o.pinAll(func(t thread) cpuset.CPUSet { return t.original }); err != nil {
		return err
	}
	return o.tx.Save(Record{})
}

// pinAll goes on past a thread that fails.
func (o *Observed) pinAll(cpusOf func(thread) cpuset.CPUSet) error {
	var failure error
	for _, t := range o.threads {
		cpus := cpusOf(t)
		if cpus.Equals(t.CPUs) {
			continue
		}
		if err := o.Host.Scheduler.Pin(t.ID, cpus); err != nil && !errors.Is(err, syscall.ESRCH) {
			failure = code.FenceFailed.Error(fmt.Sprintf("cannot move the kernel's thread %q to CPUs %s: %s", t.Name, cpus, err),
				"Run the agent as root, with this version's systemd unit. The daemon tries again.")
		}
	}
	return failure
}

// Ongoing implements plan.Observed.
func (o *Observed) Ongoing() plan.Ongoing { return plan.Ongoing{} }

// Status implements plan.Observed.
func (o *Observed) Status() plan.Status { return plan.Status{} }
