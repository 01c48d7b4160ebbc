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
	return t.Present.Difference(l.CPUsOf(Guests).Union(l.CPUsOf(Switch)))
}

// Withheld returns those of the CPUs that a fence would gain which it is to do without, for as
// long as they are busy with a rival. If it waited for them instead, and the rival for the CPUs
// that it gives up, neither would move. A rival always gives up the default pool first.
func (l *Layout) Withheld(busy cpuset.CPUSet) cpuset.CPUSet {
	return busy.Difference(l.Pools.CPUs(cpupool.RoleDefault))
}
