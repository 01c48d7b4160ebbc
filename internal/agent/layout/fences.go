package layout

import (
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Inside returns the CPUs that a fence leaves to what it encloses. Offline ones are
// among them, so that a fence need not move when a CPU comes or goes.
func (l *Layout) Inside(fence config.Fence, t *cpupool.Topology) cpuset.CPUSet {
	if fence == config.FencePods {
		return l.CPUsOf(Pods).Intersection(t.Present)
	}
	outside := l.CPUsOf(Guests).Union(l.CPUsOf(Switch))
	if fence == config.FenceHost {
		// A cpuset replaces the affinity by which isolcpus keeps services away, and the kernel balances no load there.
		outside = outside.Union(t.Isolated.Difference(l.Pools.CPUs(cpupool.RolePlatform).Union(l.Pools.CPUs(cpupool.RoleDefault))))
	}
	return t.Present.Difference(outside)
}

// Available returns the CPUs of a fence without those that it would gain and is to do without, for as
// long as they are busy with a rival. If it waited for them instead, and the rival for the CPUs
// that it gives up, neither would move. A rival always gives up the default pool first.
func (l *Layout) Available(fence, busy cpuset.CPUSet) cpuset.CPUSet {
	return fence.Difference(busy.Difference(l.Pools.CPUs(cpupool.RoleDefault)))
}
