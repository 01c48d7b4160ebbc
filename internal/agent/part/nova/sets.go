package nova

import (
	"cmp"
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// sets are cpu_dedicated_set and cpu_shared_set. They keep offline CPUs, since
// Nova powers its idle ones down itself.
type sets struct{ dedicated, shared cpuset.CPUSet }

func setsOf(pools cpupool.Pools) sets {
	return sets{pools.CPUs(cpupool.RoleVM), pools.CPUs(cpupool.RoleVMShared)}
}

func parseSets(c nodeapi.NovaCPUs) sets { return sets{layout.CPUs(c.Dedicated), layout.CPUs(c.Shared)} }

func (s sets) all() cpuset.CPUSet { return s.dedicated.Union(s.shared) }

func (s sets) within(cpus cpuset.CPUSet) sets {
	return sets{s.dedicated.Intersection(cpus), s.shared.Intersection(cpus)}
}

func (s sets) text() nodeapi.NovaCPUs {
	return nodeapi.NovaCPUs{Dedicated: s.dedicated.String(), Shared: s.shared.String()}
}

func (s sets) String() string {
	return fmt.Sprintf("dedicated %s, shared %s", cmp.Or(s.dedicated.String(), "none"), cmp.Or(s.shared.String(), "none"))
}
