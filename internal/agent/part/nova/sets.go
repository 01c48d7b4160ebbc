package nova

import (
	"cmp"
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// sets are cpu_dedicated_set and cpu_shared_set.
type sets struct{ dedicated, shared cpuset.CPUSet }

func setsOf(pools cpupool.Pools) sets {
	return sets{pools.CPUs(cpupool.RoleVM), pools.CPUs(cpupool.RoleVMShared)}
}

func parseSets(c nodeapi.NovaCPUs) sets { return sets{layout.CPUs(c.Dedicated), layout.CPUs(c.Shared)} }

func (s sets) all() cpuset.CPUSet { return s.dedicated.Union(s.shared) }

func (s sets) isEmpty() bool { return s.dedicated.IsEmpty() && s.shared.IsEmpty() }

func (s sets) equals(other sets) bool {
	return s.dedicated.Equals(other.dedicated) && s.shared.Equals(other.shared)
}

func (s sets) union(other sets) sets {
	return sets{s.dedicated.Union(other.dedicated), s.shared.Union(other.shared)}
}

func (s sets) within(cpus cpuset.CPUSet) sets {
	return sets{s.dedicated.Intersection(cpus), s.shared.Intersection(cpus)}
}

func (s sets) without(cpus cpuset.CPUSet) sets {
	return sets{s.dedicated.Difference(cpus), s.shared.Difference(cpus)}
}

func (s sets) text() nodeapi.NovaCPUs {
	return nodeapi.NovaCPUs{Dedicated: s.dedicated.String(), Shared: s.shared.String()}
}

func (s sets) String() string {
	return fmt.Sprintf("dedicated %s, shared %s", cmp.Or(s.dedicated.String(), "none"), cmp.Or(s.shared.String(), "none"))
}

func overlap(a, b cpuset.CPUSet) bool { return !a.Intersection(b).IsEmpty() }
