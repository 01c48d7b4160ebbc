package admission

import (
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const (
	// trustsPinsFrom is the first minor version that is taken to spare a container which is
	// already pinned the full-pcpus-only check. Earlier ones want its cores free a second time.
	trustsPinsFrom = 38
	// maxNUMANodes bounds the search through their combinations. Kubelet's own limit is 8, unless raised.
	maxNUMANodes = 16
)

// CheckPins pins the pods in their order, as the static CPU manager would. Checkpoint is
// the one that kubelet would start from, or nil.
func CheckPins(c *kubeletcfg.Config, v kubeletcfg.Version, t *cpupool.Topology, checkpoint *kubeletcfg.Checkpoint, pods []*corev1.Pod) Objections {
	if !c.CPU().Static {
		return nil
	}
	m := newCPUManager(c, t)
	m.rechecksPins = v.Minor() < trustsPinsFrom
	free := t.Online.Difference(m.reserved)
	if checkpoint != nil {
		m.pins = checkpoint.Containers
		free = free.Difference(checkpoint.PinnedCPUs())
	}
	var r rejects
	for _, pod := range pods {
		left, err := m.admit(pod, free)
		if err != nil {
			r.add(pod, err.Error())
			continue
		}
		free = left
	}
	return r.object(code.PodCannotPin.Error("a restarted kubelet would fail Guaranteed pods that it cannot pin",
		"Move those pods off the node, or give the default pool more whole cores on one NUMA node; the daemon then goes ahead."))
}

func union(sets map[string]cpuset.CPUSet) cpuset.CPUSet {
	return cpuset.New().Union(slices.Collect(maps.Values(sets))...)
}

// cpuManager is kubelet's static policy under its topology manager.
type cpuManager struct {
	topology *cpupool.Topology
	reserved cpuset.CPUSet
	// fullCores is full-pcpus-only.
	fullCores, rechecksPins bool
	// alignment is the topology manager's policy if that can reject a pod, and else "".
	alignment string
	perPod    bool
	// nodes holds the CPUs of each NUMA node that has any, by ID.
	nodes []cpuset.CPUSet
	// pins holds what the checkpoint gives to containers.
	pins map[string]map[string]cpuset.CPUSet
}

func newCPUManager(c *kubeletcfg.Config, t *cpupool.Topology) cpuManager {
	cpu := c.CPU()
	m := cpuManager{topology: t, reserved: cpu.Reserved, perPod: c.Get("topologyManagerScope").Value == "pod"}
	m.fullCores, _ = strconv.ParseBool(c.Get("cpuManagerPolicyOptions.full-pcpus-only").Value)
	if m.reserved.IsEmpty() {
		m.reserved = m.take(int((cpu.SystemReserved+cpu.KubeReserved+999)/1000), t.Online)
	}
	for _, id := range slices.Sorted(maps.Keys(t.Nodes)) {
		if !t.Nodes[id].IsEmpty() {
			m.nodes = append(m.nodes, t.Nodes[id])
		}
	}
	policy := c.Get("topologyManagerPolicy").Value
	if (policy == "restricted" || policy == "single-numa-node") && len(m.nodes) > 1 && len(m.nodes) <= maxNUMANodes {
		m.alignment = policy
	}
	return m
}

// claim is a container that gets CPUs of its own.
type claim struct {
	container string
	cpus      int
	// ends marks an init container that is no sidecar, whose CPUs the later ones use again.
	ends bool
}

func claims(pod *corev1.Pod) []claim {
	if census.QOSClass(pod) != corev1.PodQOSGuaranteed || resource.IsPodLevelResourcesSet(pod) {
		return nil
	}
	var all []claim
	for i, c := range census.Containers(census.AsAllocated(pod)) {
		if millicores := c.Resources.Requests.Cpu().MilliValue(); millicores > 0 && millicores%1000 == 0 {
			isSidecar := ptr.Deref(c.RestartPolicy, "") == corev1.ContainerRestartPolicyAlways
			all = append(all, claim{c.Name, int(millicores / 1000), i < len(pod.Spec.InitContainers) && !isSidecar})
		}
	}
	return all
}

// peak returns the most CPUs that the containers hold at one time.
func peak(claims []claim) int {
	lasting, most := 0, 0
	for _, c := range claims {
		most = max(most, lasting+c.cpus)
		if !c.ends {
			lasting += c.cpus
		}
	}
	return most
}

// admit returns the CPUs that are still free once the pod has its own.
func (m cpuManager) admit(pod *corev1.Pod, free cpuset.CPUSet) (cpuset.CPUSet, error) {
	claims, pins := claims(pod), m.pins[census.LocalUID(pod)]
	within, err := m.alignPod(claims, union(pins), free)
	if err != nil {
		return free, err
	}
	var reusable cpuset.CPUSet
	for _, c := range claims {
		cpus, isPinned := pins[c.container]
		if !isPinned || m.rechecksPins {
			if err := m.checkFullCores(c.cpus, free, isPinned); err != nil {
				return free, err
			}
		}
		available, held := free.Union(reusable), reusable
		if isPinned {
			available, held = cpus, cpus
		}
		if !m.perPod {
			within, err = m.align(c.cpus, available, held)
			if err != nil {
				return free, err
			}
		}
		if !isPinned {
			cpus = m.take(c.cpus, available.Intersection(within))
			if cpus.Size() < c.cpus {
				return free, fmt.Errorf("it needs %d CPUs, and %d are free", c.cpus, cpus.Size())
			}
		}
		free, reusable = free.Difference(cpus), reusable.Difference(cpus)
		if c.ends {
			reusable = reusable.Union(cpus)
		}
	}
	return free, nil
}

func (m cpuManager) alignPod(claims []claim, pinned, free cpuset.CPUSet) (cpuset.CPUSet, error) {
	switch {
	case !m.perPod || len(claims) == 0:
		return m.topology.Online, nil
	case pinned.IsEmpty():
		return m.align(peak(claims), free, pinned)
	}
	return m.align(peak(claims), pinned.Union(free), pinned)
}

// align returns the CPUs of the NUMA nodes that the topology manager would choose: the lowest
// that have enough available and include all that is held. It allows no more nodes than
// an empty machine would need, and under single-numa-node only one.
func (m cpuManager) align(count int, available, held cpuset.CPUSet) (cpuset.CPUSet, error) {
	if m.alignment == "" {
		return m.topology.Online, nil
	}
	width := 1
	if m.alignment == "restricted" {
		width = m.fewestNodes(count)
	}
	for mask := uint(1); mask < 1<<len(m.nodes); mask++ {
		if bits.OnesCount(mask) != width {
			continue
		}
		var cpus cpuset.CPUSet
		for i, node := range m.nodes {
			if mask&(1<<i) != 0 {
				cpus = cpus.Union(node)
			}
		}
		if held.IsSubsetOf(cpus) && available.Intersection(cpus).Size() >= count {
			return cpus, nil
		}
	}
	var counts []int
	for _, node := range m.nodes {
		counts = append(counts, available.Intersection(node).Size())
	}
	return cpuset.New(), fmt.Errorf("%s wants its %d CPUs on %d of the NUMA nodes, which have %v for it", m.alignment, count, width, counts)
}

func (m cpuManager) fewestNodes(count int) int {
	largestFirst := slices.SortedFunc(slices.Values(m.nodes), func(a, b cpuset.CPUSet) int { return b.Size() - a.Size() })
	for i, node := range largestFirst {
		count -= node.Size()
		if count <= 0 {
			return i + 1
		}
	}
	return len(m.nodes)
}

func (m cpuManager) checkFullCores(count int, free cpuset.CPUSet, isPinned bool) error {
	if !m.fullCores {
		return nil
	}
	if threads := m.topology.Online.Size() / len(m.topology.Cores); count%threads != 0 {
		return fmt.Errorf("full-pcpus-only wants a multiple of %d CPUs, and it asks for %d", threads, count)
	}
	for _, core := range m.topology.Cores {
		if !core.CPUs.Intersection(m.reserved).IsEmpty() {
			free = free.Difference(core.CPUs)
		}
	}
	switch {
	case count <= free.Size():
		return nil
	case isPinned:
		return fmt.Errorf("under full-pcpus-only kubelet wants %d CPUs free beside those that it has, and whole cores have %d", count, free.Size())
	}
	return fmt.Errorf("full-pcpus-only wants its %d CPUs in whole cores, which have %d free", count, free.Size())
}

// take returns up to count CPUs, from whole cores first.
func (m cpuManager) take(count int, from cpuset.CPUSet) cpuset.CPUSet {
	var whole, rest []int
	for _, core := range m.topology.Cores {
		if core.CPUs.IsSubsetOf(from) {
			whole = append(whole, core.CPUs.List()...)
		} else {
			rest = append(rest, core.CPUs.Intersection(from).List()...)
		}
	}
	ordered := slices.Concat(whole, rest)
	return cpuset.New(ordered[:min(count, len(ordered))]...)
}
