package cpupool

import (
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Model stands in for a machine that is not at hand. It has room for all that some requests
// ask, so an error that Allocate or Check finds on it is one on every machine.
type Model struct {
	Topology *Topology
	// Requests are those to allocate on it. One core stands for any count or percentage.
	Requests []Request
	// Listed holds the CPUs that the requests name. The model's other CPUs are made up.
	Listed cpuset.CPUSet

	asked []Request
}

// NewModel returns the model for some requests.
func NewModel(requests []Request) Model {
	m := Model{Requests: slices.Clone(requests), asked: requests}
	// One CPU is left over, unless a pool takes them all.
	madeUp := []int{maxCPUs}
	if slices.ContainsFunc(requests, Request.takesAll) {
		madeUp = nil
	}
	var isolated []int
	for i, r := range requests {
		m.Listed = m.Listed.Union(r.CPUs)
		switch cpu := maxCPUs + 1 + i; {
		case r.isCounted():
			m.Requests[i].Cores, m.Requests[i].Percent = 1, 0
			madeUp = append(madeUp, cpu)
		case r.Isolated:
			madeUp, isolated = append(madeUp, cpu), append(isolated, cpu)
		}
	}
	all := m.Listed.Union(cpuset.New(madeUp...))
	m.Topology = &Topology{Present: all, Online: all, Isolated: cpuset.New(isolated...)}
	for _, cpu := range madeUp {
		m.Topology.Cores = append(m.Topology.Cores, Core{CPUs: cpuset.New(cpu), Node: NoNode})
	}
	return m
}

func (r Request) isCounted() bool { return r.Cores > 0 || r.Percent > 0 }

func (r Request) takesAll() bool { return r.Percent >= 100 }

// Check is Resolve for the pools that Allocate has made on the model.
func (m Model) Check(pools Pools, o Options) finding.List {
	pools = pools.byName()
	return slices.Concat(overlaps(pools), m.checkPercentages(), checkDefault(m.Topology, pools, o).Errors(), m.checkKubeReserved(pools, o))
}

func (m Model) checkPercentages() finding.List {
	sum := 0
	for i, r := range m.asked {
		sum += r.Percent
		for j, other := range m.asked {
			if r.takesAll() && i != j && (other.isCounted() || other.Isolated) {
				return finding.List{requestFault(fmt.Sprintf("pool %q asks for all cores, which leaves none for pool %q", r.Name, other.Name))}
			}
		}
	}
	if sum <= 100 {
		return nil
	}
	// Each share is rounded down, so 70% and 60% both fit a machine with two cores.
	return finding.List{finding.Warning("pool-request",
		fmt.Sprintf("the pools ask for %d%% of the cores, which fits only a machine so small that rounding down makes room", sum),
		"Lower the percentages, or set one pool to rest.")}
}

// checkKubeReserved can tell only if the default pool takes every CPU that no other pool lists.
func (m Model) checkKubeReserved(pools Pools, o Options) finding.List {
	outside := m.Topology.Online.Difference(pools.CPUs(RoleDefault))
	if !outside.IsSubsetOf(m.Listed) || o.KubeReserved <= Count(outside) {
		return nil
	}
	return finding.List{negativeReservation(fmt.Sprintf("kube-reserved is %s, and the default pool leaves only %s outside it", o.KubeReserved, Count(outside)))}
}
