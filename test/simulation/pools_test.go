package simulation

import (
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/stored"
)

// poolsSide is how a node's config asks for its pools.
type poolsSide struct {
	// counts says that it gives only the number of dedicated cores, and chosen is then what the agent has left to pods.
	counts bool
	chosen cpuset.CPUSet
}

// chooseCounts needs a kubelet whose config names its CPUs, and pinned guests to choose around.
func (n *node) chooseCounts() {
	n.counts = n.compute != nil && !n.sharedMoves && n.world.reserve != config.ReserveCount && n.world.hasTrait("counts", 2)
}

func (n *node) followChoice(s stored.State) {
	pools := s.Chosen
	if pools == nil && s.Applied != nil {
		pools = s.Applied.Pools
	}
	if cpus := layout.CPUs(pools["default"].CPUs); n.counts && !cpus.Equals(n.chosen) {
		n.chosen = cpus
		if !cpus.Equals(span(1, cpus.Size())) {
			n.world.tell(n.name, "own choice", cpus.String())
		}
	}
}

// podsFor returns the pods' CPUs under some settings. Of a count's it knows only how many they must be.
func (n *node) podsFor(s settings) cpuset.CPUSet {
	if n.counts && n.chosen.Size() == s.forPods {
		return n.chosen
	}
	return cpuset.New(span(1, cpus-2).Difference(n.polledFor(s)).List()[:s.forPods]...)
}

// setsFor returns Nova's sets under some settings. The last CPU is always in the set that does not move.
func (n *node) setsFor(s settings) nodeapi.NovaCPUs {
	moving, fixed := span(1, cpus-2).Difference(n.podsFor(s).Union(n.polledFor(s))).String(), fmt.Sprint(cpus-1)
	if n.sharedMoves {
		return nodeapi.NovaCPUs{Dedicated: fixed, Shared: moving}
	}
	return nodeapi.NovaCPUs{Dedicated: moving, Shared: fixed}
}

func (n *node) poolsText(s settings) string {
	sets := n.setsFor(s)
	if n.counts {
		return fmt.Sprintf("platform: 0, default: rest, vm: {cores: %d, per: machine}, vm-shared: %s", cpus-2-s.forPods, sets.Shared)
	}
	text := fmt.Sprintf("platform: 0, default: '%s', vm: '%s', vm-shared: '%s'", n.podsFor(s), sets.Dedicated, sets.Shared)
	if n.vswitch != nil {
		text += fmt.Sprint(", pmd: ", s.polled)
	}
	return text
}
