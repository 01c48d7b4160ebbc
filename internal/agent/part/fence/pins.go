package fence

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
)

// Before Linux 6.2, a change of a cpuset gives each of its threads all of its CPUs, whatever the
// thread had chosen. So does enabling the controller, which also reaches the cgroups beside the
// fenced ones, such as the guests'. The agent therefore saves the pins of the whole host first.

// pinned is a process with the CPUs that its threads have chosen, by their IDs.
type pinned struct {
	pid       int
	id, group string
	threads   map[int]cpuset.CPUSet
}

func (o *Observed) erasesPins() bool { return o.kernel.erasesPins && o.systemd != nil }

// readPins takes a census of its own, since a thread may have pinned itself since the look.
func (o *Observed) readPins() ([]pinned, error) {
	if !o.erasesPins() {
		return nil, nil
	}
	known := map[int]Pin{}
	for _, pin := range o.record.Kept.Pins {
		known[pin.TID] = pin
	}
	now := o.Census.Again()
	processes, unseen := now.Processes().Get()
	var all []pinned
	for _, process := range processes {
		p, err := o.pinsOf(now, process, known)
		if len(p.threads) > 0 {
			all = append(all, p)
		}
		unseen = cmp.Or(unseen, err)
	}
	if unseen != nil && !o.Settings.Override.Has(code.TasksUnknown) {
		return nil, plan.Unseen("which threads are pinned, and this kernel erases their pinning when a fence moves", unseen)
	}
	if len(all) > 0 && !o.kernel.mayPin {
		return nil, o.failed("this kernel erases the pinning of threads when a fence moves, and the agent lacks CAP_SYS_NICE to put that back",
			"Run the agent as root, with this version's systemd unit. The fence was not changed.")
	}
	return all, nil
}

// keep returns the pins for the record.
func (o *Observed) keep(all []pinned) KeptPins {
	if !o.erasesPins() {
		return o.record.Kept
	}
	kept := KeptPins{MayBeErased: len(all) > 0}
	for _, p := range all {
		for _, tid := range slices.Sorted(maps.Keys(p.threads)) {
			kept.Pins = append(kept.Pins, Pin{PID: p.pid, ProcessID: p.id, TID: tid, CPUs: p.threads[tid].String()})
		}
	}
	return kept
}

// pinsOf takes a known pin over what it sees, as long as the two agree: the fence may have
// cut a pin, or be just as narrow, and an agent that was killed may have left it erased.
func (o *Observed) pinsOf(c *census.Census, process *census.Process, known map[int]Pin) (pinned, error) {
	p := pinned{pid: process.PID, group: process.Group, threads: map[int]cpuset.CPUSet{}}
	whole, err := c.Effective(p.group).Get()
	if p.group == "/" || !whole.Exists {
		return p, err
	}
	id := sync.OnceValue(process.ID)
	threads, err := process.Threads().Get()
	for _, t := range threads {
		if t.IsIOWorker() {
			continue
		}
		was, isKnown := known[t.ID]
		hasAll := t.List == whole.List || t.CPUs.Equals(whole.CPUs)
		isErased := o.record.Kept.MayBeErased && hasAll
		if isKnown && was.ProcessID == id() && (isErased || t.CPUs.Equals(within(layout.CPUs(was.CPUs), whole.CPUs))) {
			p.id, p.threads[t.ID] = id(), layout.CPUs(was.CPUs)
		} else if !hasAll {
			p.id, p.threads[t.ID] = id(), t.CPUs
		}
	}
	if len(p.threads) == 0 {
		return p, err
	}
	// A container that is being started or resized differs from the cpuset that was read before it, and is not pinned.
	later := c.Again()
	if again, _ := later.Process(p.pid).Get(); again != nil {
		if now, _ := later.Effective(again.Group).Get(); now.Exists && !now.CPUs.Equals(whole.CPUs) {
			return o.pinsOf(later, again, known)
		}
	}
	return p, err
}

// within returns where a pinned thread runs in a cpuset, as a later kernel works that out.
func within(pin, whole cpuset.CPUSet) cpuset.CPUSet {
	if layout.Overlap(pin, whole) {
		return pin.Intersection(whole)
	}
	return whole
}

// restorePins pins the threads beneath a cgroup again that have all of their cpuset's CPUs.
func (o *Observed) restorePins(all []pinned, top string) error {
	now := o.Census.Again()
	var failure error
	for _, p := range all {
		if top == "/" || census.CgroupContains(top, p.group) {
			failure = cmp.Or(o.pinAgain(now, p), failure)
		}
	}
	return failure
}

func (o *Observed) pinAgain(now *census.Census, p pinned) error {
	const remedy = "Pin it with taskset, or restart its program. The daemon tries again."
	process, _ := now.Process(p.pid).Get()
	if process == nil || process.ID() != p.id {
		return nil
	}
	whole, unseenCpuset := now.Effective(process.Group).Get()
	threads, unseenThreads := process.Threads().Get()
	var failure error
	if unseen := cmp.Or(unseenCpuset, unseenThreads); unseen != nil {
		failure = o.failed(fmt.Sprintf("cannot tell whether PID %d is still pinned: %s", p.pid, unseen), remedy)
	}
	for _, t := range threads {
		want := within(p.threads[t.ID], whole.CPUs)
		if !t.CPUs.Equals(whole.CPUs) || want.Equals(whole.CPUs) {
			continue
		}
		if err := o.Host.Scheduler.Pin(t.ID, want); err != nil && !errors.Is(err, syscall.ESRCH) {
			failure = o.failed(fmt.Sprintf("cannot pin thread %q of PID %d to CPUs %s again: %s", t.Name, p.pid, want, err), remedy)
		}
	}
	return failure
}
