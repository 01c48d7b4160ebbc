package vswitch

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// unheard says why the switch has not told all that a move is checked against.
func (o *Observed) unheard() error {
	if o.silence != nil {
		return o.silence
	}
	if _, err := o.ports(); err != nil {
		return err
	}
	_, err := o.threads()
	return err
}

func unfit(message, remedy string) finding.Finding { return code.MaskUnfit.Error(message, remedy) }

func pinnedCPUs(ports []ovs.Port) cpuset.CPUSet {
	var cpus []int
	for _, port := range ports {
		cpus = slices.AppendSeq(cpus, maps.Values(port.Pins))
	}
	return cpuset.New(cpus...)
}

// checkMask finds the harm of a mask, all of which the switch would accept in silence.
func (o *Observed) checkMask(cpus cpuset.CPUSet) finding.List {
	ports, _ := o.ports()
	threads, _ := o.threads()
	cpus = cpus.Intersection(o.Topology.Online)
	found := o.checkCpuset(cpus)
	byName := map[string]ovs.Port{}
	for _, port := range ports {
		byName[port.Name] = port
	}
	polled, _ := o.polled()
	hasOnlyIsolated := o.settings.Isolates && cpus.IsSubsetOf(pinnedCPUs(ports))
	var dropped, unpolled, remote []string
	for _, t := range threads {
		for _, queue := range t.Queues {
			port := byName[queue.Port]
			cpu, isPinned := port.Pins[queue.ID]
			switch {
			case isPinned && cpu == t.CPU && !cpus.Contains(cpu):
				dropped = append(dropped, fmt.Sprintf("%s on CPU %d", queue, cpu))
			case hasOnlyIsolated && (!isPinned || !cpus.Contains(cpu)):
				unpolled = append(unpolled, queue.String())
			}
			if near := o.Topology.Nodes[port.Node]; layout.Overlap(polled, near) && !layout.Overlap(cpus, near) {
				remote = append(remote, fmt.Sprintf("%q on node %d", port.Name, port.Node))
			}
		}
	}
	for _, c := range []struct {
		names        []string
		harm, remedy string
	}{
		{dropped, "lack those that queues are pinned to", "Keep those CPUs in the pool, or change pmd-rxq-affinity first."},
		{unpolled, "would all poll only their pinned queues, and none of these", "Give the pool a CPU that no queue is pinned to."},
		{remote, "leave the NUMA node of some ports without a thread", "Give the pool a CPU on each such node."},
	} {
		if len(c.names) > 0 {
			found = append(found, unfit(fmt.Sprintf("the poll threads' CPUs %s %s: %s", cpus, c.harm, code.Enumerate(slices.Compact(slices.Sorted(slices.Values(c.names))))), c.remedy))
		}
	}
	return found
}

// checkCpuset finds CPUs to which a thread could not pin itself. It would then spin wherever it can.
func (o *Observed) checkCpuset(cpus cpuset.CPUSet) finding.List {
	processes, unseen := o.part.findSwitch(o.Census)
	for _, p := range processes {
		effective, err := o.Census.Effective(p.Group).Get()
		for group := p.Group; err == nil && !effective.Exists && len(group) > 1; {
			// A cgroup without the controller has the CPUs of the one above.
			group = path.Dir(group)
			effective, err = o.Census.Effective(group).Get()
		}
		unseen = cmp.Or(unseen, err)
		if outside := cpus.Difference(effective.CPUs); effective.Exists && !outside.IsEmpty() {
			return finding.List{unfit(fmt.Sprintf("CPUs %s are outside the switch's cgroup %s, which has %s", outside, p.Group, effective.CPUs),
				"Run the switch outside the fences, as docs/pools.md shows, and without AllowedCPUs.")}
		}
	}
	if unseen != nil {
		return finding.List{plan.Unseen("which CPUs Open vSwitch may use", unseen)}
	}
	return nil
}

// threadCounts returns how many there are, and would be on some CPUs. Without a mask there is one on each NUMA node, and without a port that polls none.
func (o *Observed) threadCounts(cpus cpuset.CPUSet) (before, after int) {
	threads, _ := o.threads()
	if len(threads) == 0 {
		return 0, 0
	}
	return len(threads), cmp.Or(cpus.Intersection(o.Topology.Online).Size(), len(o.Topology.Nodes))
}

func (o *Observed) checkCount(cpus cpuset.CPUSet) finding.List {
	before, after := o.threadCounts(cpus)
	if before == after {
		return nil
	}
	return finding.List{code.PortsRestart.Error(
		fmt.Sprintf("Open vSwitch would go from %d poll threads to %d, which stops and restarts each of its physical ports", before, after),
		"Allow that when a short loss of the node's traffic suits you, or keep the number of CPUs.")}
}

// checkTenants finds those of some CPUs that stay Nova's or a pinned pod's after a revert.
func (o *Observed) checkTenants(cpus cpuset.CPUSet, rivals plan.Rivals) finding.List {
	var taken cpuset.CPUSet
	for _, claim := range rivals() {
		// A Nova without sets shares every CPU, as it did before.
		if claim.Tenant == layout.Guests && !o.Topology.Online.IsSubsetOf(claim.CPUs) {
			taken = taken.Union(claim.CPUs)
		}
	}
	if checkpoint := o.Kubelet.Checkpoint(); checkpoint != nil {
		taken = taken.Union(checkpoint.PinnedCPUs())
	}
	if both := cpus.Intersection(taken); !both.IsEmpty() {
		return finding.List{unfit(fmt.Sprintf("CPUs %s are now Nova's or a pinned pod's", both), "")}
	}
	return nil
}
