package fence

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// inmates are the processes that a fence would take CPUs from. Each finding is about the pods or services that they belong to.
type inmates struct {
	// guests are Nova's, and pinned have a thread that has chosen CPUs outside the fence.
	guests, pinned []string
	unseen         host.Faults
}

func (o *Observed) encloses(p *census.Process) bool {
	if o.isForPods() {
		return census.CgroupContains(census.PodsSlice, p.Group) && p.Owner != census.RuntimeHelper
	}
	return slices.Contains(o.hostGroups(), census.TopOf(p.Group))
}

func (o *Observed) readInmates(cpus cpuset.CPUSet) *inmates {
	in := &inmates{}
	processes, err := o.Census.Processes().Get()
	in.unseen.Add(err)
	isInside := census.PerList(func(reach cpuset.CPUSet) bool { return reach.IsSubsetOf(cpus) })
	isPinned := o.pinTest(cpus)
	named := map[string]bool{}
	for _, p := range processes {
		reach := o.reach(p.Group)
		if !o.encloses(p) || isInside(reach) {
			continue
		}
		guest, err := guestOf(p)
		in.unseen.Add(err)
		if guest != "" {
			in.guests = append(in.guests, guest)
			continue
		}
		threads, err := p.Threads().Get()
		in.unseen.Add(err)
		if i := slices.IndexFunc(threads, func(t census.Thread) bool { return isPinned(t, reach) }); i >= 0 && !named[p.OwnerName()] {
			named[p.OwnerName()] = true
			in.pinned = append(in.pinned, fmt.Sprintf("%s (thread %q on CPUs %s)", p.OwnerName(), threads[i].Name, threads[i].CPUs))
		}
	}
	return in
}

// guestOf names the guest of Nova's that a process runs, or those that it would start in its own cgroup, or is "".
func guestOf(p *census.Process) (string, error) {
	guest, err := p.Guest().Get()
	if guest != nil && guest.IsNovas {
		return guest.Describe("in " + p.OwnerName()), err
	}
	traps, unseenMounts := p.TrapsGuests().Get()
	if traps {
		return fmt.Sprintf("any that %s starts (in %s)", p.Name, p.OwnerName()), err
	}
	return "", cmp.Or(err, unseenMounts)
}

// checkHarm finds what a fence would move off the CPUs that it needs.
func (o *Observed) checkHarm(cpus cpuset.CPUSet) finding.List {
	if !o.narrowsTo(cpus) {
		return nil
	}
	in := o.readInmates(cpus)
	found := slices.Concat(o.refuseGuests(in.guests, cpus), o.refuseThreads(in.pinned, cpus), o.checkServices(cpus))
	if err := in.unseen.Err(); err != nil {
		found = append(found, plan.Unseen("whether the fence around "+o.subject()+" would move a guest or a pinned thread", err))
	}
	return found
}

// refuseGuests refuses any guest of Nova's, pinned or not, since its CPUs are the very ones outside the fence.
func (o *Observed) refuseGuests(guests []string, cpus cpuset.CPUSet) finding.List {
	if len(guests) == 0 {
		return nil
	}
	return finding.List{code.FenceCoversGuest.Error(
		fmt.Sprintf("guests run among the %s, and the fence would move them onto CPUs %s: %s", o.subject(), cpus, code.Enumerate(guests)),
		"Let libvirt write to the host's cgroups, so that it starts guests in machine.slice. Then migrate or hard-reboot those guests.")}
}

func (o *Observed) refuseThreads(pinned []string, cpus cpuset.CPUSet) finding.List {
	if len(pinned) == 0 {
		return nil
	}
	remedy := moveServiceOut
	if o.isForPods() {
		remedy = "Move those pods off the node, or have them leave their cgroup as docs/pools.md shows for a DPDK pod."
	}
	return finding.List{code.FenceMovesTask.Error(
		fmt.Sprintf("threads are pinned outside the fence around %s, which is to be CPUs %s: %s", o.subject(), cpus, code.Enumerate(pinned)), remedy)}
}

const moveServiceOut = "Give each such service a slice of its own, with Slice=pinned.slice in a drop-in, and restart it. Or pin it inside the fence."

// checkServices covers stopped services too: one whose CPUAffinity lies outside the fence fails at its next start.
func (o *Observed) checkServices(cpus cpuset.CPUSet) finding.List {
	if o.isForPods() {
		return nil
	}
	pinned, err := o.servicesOutside(cpus, func(s systemd.Placement) bool {
		return slices.Contains(o.hostGroups(), s.Top()) && !o.reach(s.Top()).CPUs.IsSubsetOf(cpus)
	})
	if err != nil {
		return finding.List{code.FenceBreaksUnit.Error("cannot tell whether a service is pinned outside the fence: "+err.Error(), "Correct that file.")}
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
	checkpoint := o.Kubelet.Checkpoint()
	if !o.isForPods() || checkpoint == nil || checkpoint.Shared().IsEmpty() {
		return nil
	}
	if !cpus.Intersection(o.ceiling).IsSubsetOf(checkpoint.PinnedCPUs()) {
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
