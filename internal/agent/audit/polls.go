package audit

import (
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// poll is a thread that needs a CPU of its own.
type poll struct {
	census.Thread
	process process
}

func (p poll) isPinned() bool { return p.CPUs.Size() == 1 }

func (p poll) String() string {
	return fmt.Sprintf("the poll thread %q of %s", p.Name, p.process.owner.name)
}

func (s *sighting) polledCPUs() cpuset.CPUSet {
	var pins []census.CPUList
	for _, p := range s.polls {
		if p.isPinned() {
			pins = append(pins, p.CPUList)
		}
	}
	return census.Union(pins...)
}

// checkPollThreads finds those that spin on a CPU of the guests, of the pods, or of another poll thread.
func (a *auditor) checkPollThreads() {
	const remedy = "Move the thread, for Open vSwitch with a pmd pool or else its pmd-cpu-mask, or put its CPU into a pool with the role dpdk."
	first, isNoted := map[string]poll{}, map[int]bool{}
	for _, p := range a.polls {
		if !p.isPinned() {
			continue
		}
		owner := p.process.owner
		i := slices.IndexFunc(a.pools, func(pool cpupool.Pool) bool {
			isOthers := pool.Role == cpupool.RoleVM || pool.Role == cpupool.RoleVMShared || pool.Role == cpupool.RoleDefault && owner.class != Pod
			return isOthers && p.CPUs.IsSubsetOf(pool.CPUs)
		})
		other, isTaken := first[p.List]
		switch {
		case i >= 0:
			a.breach(Breach{PollThreadMisplaced, a.pools[i].Name, p.List, owner.name, fmt.Sprintf("%s spins on CPU %s of pool %q", p, p.List, a.pools[i].Name), remedy})
		case isTaken:
			a.breach(Breach{PollThreadMisplaced, "", p.List, owner.name, fmt.Sprintf("%s spins on CPU %s, and so does %s", p, p.List, other), remedy})
		case !isNoted[p.process.PID]:
			isNoted[p.process.PID] = a.noteSiblings(p)
		}
		first[p.List] = p
	}
}

// noteSiblings reports whether the ordinary threads of a poll thread's own program can run on its CPU.
func (a *auditor) noteSiblings(p poll) bool {
	// Their error has been noted.
	threads, _ := p.process.Threads().Get()
	i := slices.IndexFunc(threads, func(t census.Thread) bool { return !census.IsPollThread(t) && p.CPUs.IsSubsetOf(t.CPUs) })
	if i >= 0 {
		a.note(Breach{PollThreadShares, "", p.List, p.process.owner.name, fmt.Sprintf("%s shares CPU %s with its thread %q", p, p.List, threads[i].Name),
			"For Open vSwitch, set both dpdk-lcore-mask and pmd-cpu-mask, with no CPU in common."})
	}
	return i >= 0
}

// checkOverruled finds what started inside a fence and asked for CPUs outside it. The kernel
// gives it the whole fence instead, and many programs run on like that.
func (a *auditor) checkOverruled() {
	if len(a.fences) == 0 {
		return
	}
	areApart := census.PerPair(func(a, b cpuset.CPUSet) bool { return a.Intersection(b).IsEmpty() })
	hostFence := a.Layout.Inside(config.FenceHost, a.Topology)
	isInside := census.PerList(func(cpus cpuset.CPUSet) bool { return cpus.IsSubsetOf(hostFence) })
	isFenced := func(p process, cpus census.CPUList) bool {
		if p.owner.class == Pod {
			return a.fences.Has(config.FencePods)
		}
		return a.fences.Has(config.FenceHost) && isInside(cpus) && census.TopOf(p.Group) != census.PinnedSlice
	}
	isReported := map[subject]bool{}
	report := func(who subject, cpus, message string) {
		if !isReported[who] {
			a.breach(Breach{PinOverruled, "", cpus, who.name, message,
				"Run it outside the fence, as docs/pools.md shows for a DPDK pod and for a service. Under the static CPU manager, keep one CPU free of Guaranteed pods."})
		}
		isReported[who] = true
	}
	for _, p := range a.processes {
		threads, _ := p.Threads().Get()
		if has := threads[0].CPUList; isFenced(p, has) {
			asked, err := a.Census.Asked(p.Group).Get()
			a.unseen.cgroups.Add(err)
			if asked.List != "" && areApart(asked, has) {
				report(p.owner, has.List, fmt.Sprintf("%s is set to CPUs %s, and the fence runs it on %s", p.owner.name, asked.List, has.List))
			}
		}
	}
	for _, p := range a.polls {
		if !p.isPinned() && isFenced(p.process, p.CPUList) {
			report(p.process.owner, p.List, fmt.Sprintf("%s has no CPU of its own, and floats over %s inside the fence", p, p.List))
		}
	}
}
