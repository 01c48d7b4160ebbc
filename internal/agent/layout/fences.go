package layout

import (
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// PodRoles returns the roles of the pools that lie inside the pods' fence.
func PodRoles() []cpupool.Role {
	return []cpupool.Role{cpupool.RoleDefault, cpupool.RoleExclusive, cpupool.RoleShared}
}

// Inside returns the CPUs that a fence leaves to what it encloses. Offline ones are
// among them, so that a fence need not move when a CPU comes or goes.
func (l *Layout) Inside(fence config.Fence, t *cpupool.Topology) cpuset.CPUSet {
	if fence == config.FencePods {
		return l.Pools.CPUs(PodRoles()...).Intersection(t.Present)
	}
	return t.Present.Difference(l.Pools.CPUs(cpupool.RoleVM, cpupool.RoleVMShared, cpupool.RoleDPDK))
}

// Withheld returns the CPUs that a fence, which has some now, is to do without for as
// long as they are busy with guests. If it waited for them instead, and Nova for the CPUs
// that it gives up, neither would move. Nova always gives up the default pool first.
func (l *Layout) Withheld(has, busy cpuset.CPUSet) cpuset.CPUSet {
	return busy.Difference(has).Difference(l.Pools.CPUs(cpupool.RoleDefault))
}
