package nova

import (
	"cmp"
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// sets are cpu_dedicated_set and cpu_shared_set, with the memory settings that go with them.
type sets struct {
	dedicated, shared cpuset.CPUSet
	memory            nodeapi.NovaMemory
}

func setsOf(pools cpupool.Pools) sets {
	return sets{dedicated: pools.CPUs(cpupool.RoleVM), shared: pools.CPUs(cpupool.RoleVMShared)}
}

func parseSets(text nodeapi.NovaSettings) sets {
	return sets{dedicated: layout.CPUs(text.Dedicated), shared: layout.CPUs(text.Shared)}.withMemory(text.NovaMemory)
}

// withMemory leaves empty sets without any, since no nova-compute is to start with those.
func (s sets) withMemory(memory nodeapi.NovaMemory) sets {
	if s.isEmpty() {
		return sets{}
	}
	s.memory = memory
	return s
}

func (s sets) hasMemory() bool { return s.memory != nodeapi.NovaMemory{} }

func (s sets) all() cpuset.CPUSet { return s.dedicated.Union(s.shared) }

func (s sets) isEmpty() bool { return s.dedicated.IsEmpty() && s.shared.IsEmpty() }

func (s sets) hasSameCPUs(other sets) bool {
	return s.dedicated.Equals(other.dedicated) && s.shared.Equals(other.shared)
}

func (s sets) equals(other sets) bool { return s.hasSameCPUs(other) && s.memory == other.memory }

func (s sets) equalsButForRatio(other sets) bool {
	s.memory.CapsRatio = other.memory.CapsRatio
	return s.equals(other)
}

// union, within and without return CPUs alone.
func (s sets) union(other sets) sets {
	return sets{dedicated: s.dedicated.Union(other.dedicated), shared: s.shared.Union(other.shared)}
}

func (s sets) within(cpus cpuset.CPUSet) sets {
	return sets{dedicated: s.dedicated.Intersection(cpus), shared: s.shared.Intersection(cpus)}
}

func (s sets) without(cpus cpuset.CPUSet) sets {
	return sets{dedicated: s.dedicated.Difference(cpus), shared: s.shared.Difference(cpus)}
}

func (s sets) text() nodeapi.NovaSettings {
	return nodeapi.NovaSettings{NovaCPUs: nodeapi.NovaCPUs{Dedicated: s.dedicated.String(), Shared: s.shared.String()}, NovaMemory: s.memory}
}

func (s sets) String() string {
	text := fmt.Sprintf("dedicated %s, shared %s", cmp.Or(s.dedicated.String(), "none"), cmp.Or(s.shared.String(), "none"))
	if s.hasMemory() {
		text += ", " + describeMemory(s.memory)
	}
	return text
}
