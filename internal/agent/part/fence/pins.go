package fence

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// Before Linux 6.2, a change of a cpuset gives each of its threads all of its CPUs, whatever the
// thread had chosen. So does enabling the controller, which also reaches the cgroups beside the
// fenced ones, such as the guests'. The agent therefore saves the pins of the whole host first.

// pinned is a process with the CPUs that its threads have chosen, by their IDs.
type pinned struct {
	process host.Process
	id      string
	threads map[int]cpuset.CPUSet
}

// notePins puts every thread's pin into the record, for its caller to save.
func (o *Observed) notePins() ([]pinned, error) {
	if !o.kernel.erasesPins || o.part.Systemd == nil {
		return nil, nil
	}
	store := o.part.Store
	known := map[int]state.Pin{}
	for _, pin := range store.Pins {
		known[pin.TID] = pin
	}
	var all []pinned
	var pins []state.Pin
	for _, process := range o.part.Host.Processes() {
		p := o.readPins(process, known)
		for _, tid := range slices.Sorted(maps.Keys(p.threads)) {
			pins = append(pins, state.Pin{PID: process.PID, ProcessID: p.id, TID: tid, CPUs: p.threads[tid].String()})
		}
		if len(p.threads) > 0 {
			all = append(all, p)
		}
	}
	if len(all) > 0 && !o.kernel.mayPin {
		return nil, o.failed("this kernel erases the pinning of threads when a fence moves, and the agent lacks CAP_SYS_NICE to put that back",
			"Run the agent as root, with this version's systemd unit. The fence was not changed.")
	}
	store.Pins, store.MayBeErased = pins, len(pins) > 0
	return all, nil
}

// readPins takes a known pin over what it sees, as long as the two agree: the fence may have
// cut a pin, or be just as narrow, and an agent that was killed may have left it erased.
func (o *Observed) readPins(process host.Process, known map[int]state.Pin) pinned {
	p, group := pinned{process: process, threads: map[int]cpuset.CPUSet{}}, cgroup.Of(process)
	whole, exists := cgroup.Effective(o.part.Host, group)
	if group == "/" || !exists {
		return p
	}
	id := sync.OnceValue(process.ID)
	for _, t := range process.Threads() {
		was, isKnown := known[t.ID]
		isErased := o.part.Store.MayBeErased && t.CPUs.Equals(whole)
		if isKnown && was.ProcessID == id() && (isErased || t.CPUs.Equals(within(layout.CPUs(was.CPUs), whole))) {
			p.id, p.threads[t.ID] = id(), layout.CPUs(was.CPUs)
		} else if !t.CPUs.Equals(whole) {
			p.id, p.threads[t.ID] = id(), t.CPUs
		}
	}
	if len(p.threads) == 0 {
		return p
	}
	// A container that is being started or resized differs from the cpuset that was read before it, and is not pinned.
	again := o.part.Host.Process(process.PID)
	if now, exists := cgroup.Effective(o.part.Host, cgroup.Of(again)); exists && !now.Equals(whole) {
		return o.readPins(again, known)
	}
	return p
}

// within returns where a pinned thread runs in a cpuset, as a later kernel works that out.
func within(pin, whole cpuset.CPUSet) cpuset.CPUSet {
	if overlap(pin, whole) {
		return pin.Intersection(whole)
	}
	return whole
}

// restorePins pins the threads beneath a cgroup again that have all of their cpuset's CPUs.
func (o *Observed) restorePins(all []pinned, top string) error {
	h := o.part.Host
	var failure error
	for _, p := range all {
		group := cgroup.Of(p.process)
		if top != "/" && !cgroup.Contains(top, group) || p.process.ID() != p.id {
			continue
		}
		whole, _ := cgroup.Effective(h, group)
		for _, t := range p.process.Threads() {
			want := within(p.threads[t.ID], whole)
			if !t.CPUs.Equals(whole) || want.Equals(whole) {
				continue
			}
			if err := h.Scheduler.Pin(t.ID, want); err != nil && !errors.Is(err, syscall.ESRCH) {
				failure = o.failed(fmt.Sprintf("cannot pin thread %q of PID %d to CPUs %s again: %s", t.Name, p.process.PID, want, err),
					"Pin it with taskset, or restart its program. The daemon tries again.")
			}
		}
	}
	return failure
}
