package layout

import (
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Tenant is someone whom CPUs and memory are for, by the name that messages use. What one has, no other may be given.
type Tenant string

// The tenants that pools are for.
const (
	Pods   Tenant = "pods"
	Guests Tenant = "Nova"
	Switch Tenant = "the switch"
)

// roles says whose each pool is. One with any other role stays with the host.
var roles = map[Tenant][]cpupool.Role{
	Pods:   {cpupool.RoleDefault, cpupool.RoleExclusive, cpupool.RoleShared},
	Guests: {cpupool.RoleVM, cpupool.RoleVMShared},
	Switch: {cpupool.RoleDPDK, cpupool.RolePMD},
}

// Owns reports whether pools with this role are the tenant's.
func (t Tenant) Owns(role cpupool.Role) bool { return slices.Contains(roles[t], role) }

// Among returns the CPUs of those of some pools that are the tenant's.
func (t Tenant) Among(pools cpupool.Pools) cpuset.CPUSet { return pools.CPUs(roles[t]...) }

// CPUsOf returns the CPUs of a tenant's pools, offline ones too.
func (l *Layout) CPUsOf(t Tenant) cpuset.CPUSet { return t.Among(l.Pools) }
