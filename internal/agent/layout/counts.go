package layout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

func isCounted(r cpupool.Request) bool { return r.Cores+r.Percent > 0 }

func requestsWithRoles(c *config.Config, requests []cpupool.Request) []cpupool.Request {
	requests = slices.Clone(requests)
	for i, r := range requests {
		requests[i].Role = roleOf(c, r.Name, cmp.Or(r.Role, cpupool.RoleOf(r.Name)))
	}
	return requests
}

// allocate gives the config's pools their CPUs.
func allocate(in *Input, name string, requests []cpupool.Request) (source, finding.List) {
	requests = requestsWithRoles(in.Settings, requests)
	whole := wholeMachine(in.Topology, in.Machine)
	from := source{name: name, machine: recordOf(whole)}
	var faults, found finding.List
	if !slices.ContainsFunc(requests, isCounted) {
		from.pools, faults = cpupool.Allocate(whole, requests)
		return from, naming(name, faults)
	}
	if unseen := whole.Present.Difference(whole.Online); !unseen.IsEmpty() {
		found = append(found, code.UnseenCPUs.Warning(
			fmt.Sprintf("the agent has never seen CPUs %s online, so the counted pools may change when they come", unseen),
			"Bring them online once, or list the pools' CPUs. If they are off for good, nothing is needed."))
	}
	use := cpupool.Use{Held: in.held(requests), Chosen: poolsOf(in.Chosen)}
	from.pools, faults = cpupool.Reallocate(whole, requests, use)
	placed := PoolsAnnotation(from.pools)
	isInPlace := in.Applied != nil && maps.Equal(placed, in.Applied.Pools)
	// Another choice would pass for a new change, and end the halt that a failed one has caused.
	isFrozen := in.HasFailed && maps.Equal(placed, in.Chosen)
	if !isInPlace && !isFrozen {
		use.Pins = pinsOf(in.Uses())
		from.pools, faults = cpupool.Reallocate(whole, requests, use)
	}
	if !isInPlace && faults == nil {
		from.chosen = PoolsAnnotation(from.pools)
	}
	return from, append(found, naming(name, faults)...)
}

// held returns where counted pools start from: the last applied pools, and for any other role what the node runs with.
// After a lost record, the Node still shows the pools that nothing runs in.
func (in *Input) held(requests []cpupool.Request) cpupool.Pools {
	held := Recorded(in.Applied)
	isNew := func(r cpupool.Request) bool { return isCounted(r) && held.CPUs(r.Role).IsEmpty() }
	if !slices.ContainsFunc(requests, isNew) {
		return held
	}
	var published nodeapi.Pools
	if in.Applied == nil && in.Node != nil {
		// One that cannot be read shows nothing.
		_ = json.Unmarshal([]byte(in.Node.Annotations[nodeapi.PoolsAnnotation]), &published)
	}
	placed := in.Found().placed()
	ofTenants := slices.DeleteFunc(slices.Clone(placed), func(p cpupool.Pool) bool { return !Guests.Owns(p.Role) })
	for _, role := range roles[Switch] {
		// Whichever of its roles is asked for starts from the poll threads.
		ofTenants = append(ofTenants, cpupool.Pool{Role: role, CPUs: in.Found().polled})
	}
	for _, more := range []cpupool.Pools{ofTenants, poolsOf(published), placed} {
		known := held
		held = slices.Concat(held, slices.DeleteFunc(more, func(p cpupool.Pool) bool { return !known.CPUs(p.Role).IsEmpty() }))
	}
	return held
}
