package layout

import (
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// adoptedSource is the Source of pools that a node was found with. Once applied they stay, also while Nova or the switch is down.
const adoptedSource = "what the node was found with"

// HasOtherTenant reports whether Nova or the switch has CPUs of its own.
func (f Found) HasOtherTenant() bool {
	return slices.ContainsFunc(f.Pools, func(p FoundPool) bool { return Guests.Owns(p.Role) || Switch.Owns(p.Role) })
}

// mayBeAdopted reports whether the node shows any split. Most nodes have some reservation, so with that alone a daemon waits for the facts.
func (f Found) mayBeAdopted(isUnattended bool) bool {
	reserves := f.Allocatable < cpupool.Count(f.machine.Online)
	return !f.all().CPUs(cpupool.RoleDefault).IsEmpty() && (f.HasOtherTenant() || reserves && !isUnattended)
}

// adopt lets a person go ahead on what can be seen, since anyone may plan.
func adopt(f Found, isUnattended bool) (source, finding.List) {
	from, found := adopted(f.all())
	from.machine = recordOf(f.machine)
	for _, conflict := range f.Conflicts {
		from.doubts = append(from.doubts, code.SourcesDisagree.Error("the node's own split is not clear: "+conflict, "Mend one of the two, or write the pools into the config."))
	}
	if f.Unseen != nil {
		doubt := code.TasksUnknown.Error("the agent cannot tell all that the node runs with: "+f.Unseen.Error(), "Mend that, or write the pools into the config.")
		if !isUnattended {
			doubt.Severity = finding.SeverityWarning
		}
		from.doubts = append(from.doubts, doubt)
	}
	return from, found
}

func adopted(pools cpupool.Pools) (source, finding.List) {
	return source{name: adoptedSource, guessed: true, pools: pools}, finding.List{code.PoolsAdopted.Warning(
		"nothing gives this node pools, so it has those that it was found with", "Run import, which prints them as a config that you can change.")}
}

// Import returns the pools as a config would ask for them: in counts wherever those give the node the same CPUs.
func (f Found) Import() nodeapi.Found {
	var requests []cpupool.Request
	for _, pool := range f.Pools {
		requests = append(requests, f.countOf(pool.Pool))
	}
	for range requests {
		got, _ := cpupool.Reallocate(f.machine, requests, cpupool.Use{Held: f.placed()})
		for i, pool := range f.Pools {
			if !requests[i].Rest && !got.CPUs(pool.Role).Equals(pool.CPUs) {
				requests[i] = cpupool.Request{Name: pool.Name, Role: pool.Role, CPUs: pool.CPUs}
				break
			}
		}
	}
	out := nodeapi.Found{Conflicts: f.Conflicts}
	for i, r := range requests {
		out.Pools = append(out.Pools, nodeapi.FoundPool{
			Name: r.Name, CPUs: f.Pools[i].CPUs.String(), Source: f.Pools[i].Source, Cores: r.Cores, PerMachine: r.PerMachine, IsRest: r.Rest,
		})
	}
	if f.Unseen != nil {
		out.Unseen = f.Unseen.Error()
	}
	return out
}

func (f Found) countOf(pool cpupool.Pool) cpupool.Request {
	r := cpupool.Request{Name: pool.Name, Role: pool.Role, Rest: pool.Role == cpupool.RoleDefault}
	if r.Rest {
		return r
	}
	byNode, total := map[int]int{}, 0
	for _, core := range f.machine.Cores {
		if core.CPUs.IsSubsetOf(pool.CPUs) {
			byNode[core.Node]++
			total++
		}
	}
	r.Cores = byNode[f.machine.Cores[0].Node]
	if slices.ContainsFunc(f.machine.Cores, func(core cpupool.Core) bool { return byNode[core.Node] != r.Cores }) {
		r.Cores, r.PerMachine = total, true
	}
	if total == 0 {
		r.CPUs = pool.CPUs
	}
	return r
}
