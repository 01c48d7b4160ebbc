package fence

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
)

// origin is where a thread has its affinity from.
type origin int

const (
	ofSlice origin = iota
	ofParent
	ofItself
)

// originTest returns a function that takes a thread's affinity, and the CPUs of its slice.
func (o *Observed) originTest() func(affinity, reach cpuset.CPUSet) origin {
	inherited := sync.OnceValue(o.inherited)
	return func(affinity, reach cpuset.CPUSet) origin {
		unpinned := reach
		if checkpoint := o.Kubelet.Checkpoint(); checkpoint != nil && o.isForPods() && layout.Overlap(reach, checkpoint.Shared()) {
			unpinned = reach.Intersection(checkpoint.Shared())
		}
		switch {
		case o.spans(affinity, unpinned):
			return ofSlice
		case slices.ContainsFunc(inherited(), func(given cpuset.CPUSet) bool { return affinity.Equals(given.Intersection(reach)) }):
			return ofParent
		}
		return ofItself
	}
}

// pinTest returns a function that tells a thread which has chosen CPUs outside a fence from one that merely may run on them.
// It takes the thread, and the CPUs of its slice.
func (o *Observed) pinTest(cpus cpuset.CPUSet) func(census.Thread, census.CPUList) bool {
	originOf := o.originTest()
	judge := census.PerPair(func(affinity, reach cpuset.CPUSet) bool {
		if affinity.IsSubsetOf(cpus) {
			return false
		}
		from := originOf(affinity, reach)
		return from == ofItself || from == ofParent && !layout.Overlap(affinity, cpus)
	})
	return func(t census.Thread, reach census.CPUList) bool { return !t.IsIOWorker() && judge(t.CPUList, reach) }
}

// runtimes are the services that start pods' processes.
var runtimes = []string{"containerd.service", "crio.service", "docker.service"}

// inherited returns the affinities that a process can have without asking: that of PID 1 now, the one that PID 1 had
// before a fence narrowed it, and for pods the runtime's. With one that cannot be read, its heirs count as pinned.
func (o *Observed) inherited() []cpuset.CPUSet {
	configured, _ := systemd.ManagerAffinity(o.Host)
	all := []cpuset.CPUSet{configured}
	if first, _ := o.Census.Process(1).Get(); first != nil {
		if threads, _ := first.Threads().Get(); len(threads) > 0 {
			all = append(all, threads[0].CPUs)
		}
	}
	if !o.isForPods() {
		return all
	}
	services, _ := o.placements()
	for _, s := range services {
		if slices.Contains(runtimes, s.Unit) {
			all = append(all, s.CPUs["CPUAffinity"])
		}
	}
	return all
}

// spans reports whether an affinity has all of some CPUs, but for those that the kernel isolates from the start.
func (o *Observed) spans(affinity, cpus cpuset.CPUSet) bool {
	if ordinary := cpus.Difference(o.Topology.Isolated); !ordinary.IsEmpty() {
		cpus = ordinary
	}
	return cpus.IsSubsetOf(affinity)
}

// servicesOutside describes those of some services whose units name CPUs outside a fence.
func (o *Observed) servicesOutside(cpus cpuset.CPUSet, among func(systemd.Placement) bool) ([]string, error) {
	services, err := o.placements()
	var pinned []string
	for _, s := range services {
		if !among(s) {
			continue
		}
		for _, key := range slices.Sorted(maps.Keys(s.CPUs)) {
			if asked := s.CPUs[key].Intersection(o.Topology.Present); !asked.IsSubsetOf(cpus) && !o.spans(asked, o.Topology.Online) {
				pinned = append(pinned, fmt.Sprintf("%s (%s=%s)", s.Unit, key, s.CPUs[key]))
			}
		}
	}
	return pinned, err
}
