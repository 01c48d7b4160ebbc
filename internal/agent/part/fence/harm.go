package fence

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/unitfile"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// inmates is what lies beneath a fence.
type inmates struct {
	processes []process
	// services are those that name CPUs, and unreadable says why they are not known.
	services   []unitfile.Placement
	unreadable error
	// inherited is the affinity of PID 1, which others get from it without asking.
	inherited cpuset.CPUSet
}

type process struct {
	owner string
	// reach is what its slice has now.
	reach   cpuset.CPUSet
	threads []host.Thread
	// guest names the guest of Nova's that it runs, or those that it would start in its own cgroup, or is "".
	guest string
}

func (o *Observed) readInmates() *inmates {
	in := &inmates{}
	if first := o.part.Host.Process(1).Threads(); len(first) > 0 {
		in.inherited = first[0].CPUs
	}
	for _, p := range o.Workload.Processes {
		group := cgroup.Of(p)
		var owner string
		switch {
		case o.isForPods() && cgroup.Contains(cgroup.Pods, group) && !workload.IsRuntimeHelper(p):
			owner = o.Workload.PodName(p.PodUID)
		case !o.isForPods() && cgroup.IsHosts(group):
			owner = cmp.Or(p.Unit, path.Base(group))
		default:
			continue
		}
		found := process{owner: owner, reach: o.reach(group), threads: p.Threads()}
		if guest, isGuest := workload.AsGuest(p); isGuest && guest.IsNovas {
			found.guest = guest.ID()
		} else if name := p.Name(); (name == "libvirtd" || name == "virtqemud") && cgroup.IsTrapped(p) {
			found.guest = "any that " + name + " starts"
		}
		in.processes = append(in.processes, found)
	}
	if !o.isForPods() {
		in.services, in.unreadable = unitfile.Placements(o.part.Host)
	}
	return in
}

// checkHarm finds what a fence would move off the CPUs that it needs.
func (o *Observed) checkHarm(cpus cpuset.CPUSet) finding.List {
	if o.inmates == nil || !o.narrowsTo(cpus) {
		return nil
	}
	return slices.Concat(o.checkGuests(cpus), o.checkThreads(cpus), o.checkServices(cpus))
}

// checkGuests refuses any guest of Nova's, pinned or not, since its CPUs are the very ones outside the fence.
func (o *Observed) checkGuests(cpus cpuset.CPUSet) finding.List {
	var guests []string
	for _, p := range o.inmates.processes {
		if p.guest != "" && !p.reach.IsSubsetOf(cpus) {
			guests = append(guests, fmt.Sprintf("%s (in %s)", p.guest, p.owner))
		}
	}
	if len(guests) == 0 {
		return nil
	}
	return finding.List{code.FenceCoversGuest.Error(
		fmt.Sprintf("guests run among the %s, and the fence would move them onto CPUs %s: %s", o.subject(), cpus, code.Enumerate(guests)),
		"Let libvirt write to the host's cgroups, so that it starts guests in machine.slice. Then migrate or hard-reboot those guests.")}
}

func (o *Observed) checkThreads(cpus cpuset.CPUSet) finding.List {
	var pinned []string
	named := map[string]bool{}
	for _, p := range o.inmates.processes {
		if p.guest != "" || named[p.owner] || p.reach.IsSubsetOf(cpus) {
			continue
		}
		if i := slices.IndexFunc(p.threads, func(t host.Thread) bool { return o.isPinnedOutside(t.CPUs, p.reach, cpus) }); i >= 0 {
			pinned, named[p.owner] = append(pinned, fmt.Sprintf("%s (thread %q on CPUs %s)", p.owner, p.threads[i].Name, p.threads[i].CPUs)), true
		}
	}
	if len(pinned) == 0 {
		return nil
	}
	remedy := moveServiceOut
	if o.isForPods() {
		remedy = "Move those pods off the node, or have them leave their cgroup as docs/fences.md shows for a DPDK pod."
	}
	return finding.List{code.FenceMovesTask.Error(
		fmt.Sprintf("threads are pinned outside the fence around %s, which is to be CPUs %s: %s", o.subject(), cpus, code.Enumerate(pinned)), remedy)}
}

const moveServiceOut = "Give each such service a slice of its own, with Slice=pinned.slice in a drop-in, and restart it. Or pin it inside the fence."

// isPinnedOutside tells a thread that has chosen CPUs from one that merely may run on them.
func (o *Observed) isPinnedOutside(affinity, reach, cpus cpuset.CPUSet) bool {
	unpinned := reach
	if checkpoint := o.part.Kubelet.Checkpoint(); checkpoint != nil && o.isForPods() && overlap(reach, checkpoint.Shared()) {
		unpinned = reach.Intersection(checkpoint.Shared())
	}
	switch {
	case affinity.IsSubsetOf(cpus), o.spans(affinity, unpinned):
		return false
	case affinity.Equals(o.inmates.inherited.Intersection(reach)):
		return !overlap(affinity, cpus)
	}
	return true
}

// spans reports whether an affinity has all of some CPUs, but for those that the kernel isolates from the start.
func (o *Observed) spans(affinity, cpus cpuset.CPUSet) bool {
	if ordinary := cpus.Difference(o.Topology.Isolated); !ordinary.IsEmpty() {
		cpus = ordinary
	}
	return cpus.IsSubsetOf(affinity)
}

// checkServices covers stopped services too: one whose CPUAffinity lies outside the fence fails at its next start.
func (o *Observed) checkServices(cpus cpuset.CPUSet) finding.List {
	if err := o.inmates.unreadable; err != nil {
		return finding.List{code.FenceBreaksUnit.Error("cannot tell whether a service is pinned outside the fence: "+err.Error(), "Correct that file.")}
	}
	var pinned []string
	for _, s := range o.inmates.services {
		top, _, _ := strings.Cut(strings.TrimSuffix(cmp.Or(s.Slice, "system"), ".slice"), "-")
		if group := "/" + top + ".slice"; !cgroup.IsHosts(group) || o.reach(group).IsSubsetOf(cpus) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(s.CPUs)) {
			if asked := s.CPUs[key].Intersection(o.Topology.Present); !asked.IsSubsetOf(cpus) && !o.spans(asked, o.Topology.Online) {
				pinned = append(pinned, fmt.Sprintf("%s (%s=%s)", s.Unit, key, s.CPUs[key]))
			}
		}
	}
	if len(pinned) == 0 {
		return nil
	}
	return finding.List{code.FenceBreaksUnit.Error(
		fmt.Sprintf("services ask for CPUs outside the fence, which is to be CPUs %s: %s", cpus, code.Enumerate(pinned)), moveServiceOut)}
}

// checkSharing finds a static CPU manager that has pinned pods to every CPU inside the fence. It
// leaves the other containers only reserved CPUs, so the kernel gives them the whole fence instead.
func (o *Observed) checkSharing(cpus cpuset.CPUSet) finding.List {
	checkpoint := o.part.Kubelet.Checkpoint()
	if !o.isForPods() || checkpoint == nil || checkpoint.Shared().IsEmpty() {
		return nil
	}
	if pinned := cpuset.New().Union(slices.Collect(maps.Values(checkpoint.Pinned))...); !cpus.Intersection(o.ceiling).IsSubsetOf(pinned) {
		return nil
	}
	f := code.FenceSharesPins.Error(
		fmt.Sprintf("the static CPU manager has given all of CPUs %s to Guaranteed pods, so inside the fence all other pods run on their exclusive CPUs", cpus),
		"Move one of those pods off the node. Then give a DaemonSet's pod a small CPU request, which keeps one CPU shared.")
	if !o.narrowsTo(cpus) {
		return code.AsWarnings(f)
	}
	return finding.List{f}
}

func overlap(a, b cpuset.CPUSet) bool { return !a.Intersection(b).IsEmpty() }
