package layout

import (
	"slices"
	"strings"

	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Sketch is as much of a layout as is known without a machine.
type Sketch struct {
	// Source names the config, and the profile if there is one.
	Source string
	// Pools have their roles, and only the CPUs that the config lists. It is empty if the pools come from the node.
	Pools cpupool.Pools
	// Filled holds the roles of the pools that have a CPU on every machine that accepts them.
	Filled []cpupool.Role
}

// Draw returns the sketch for a profile, or for "" that of the top level. No machine is without the
// errors that it finds. Its warnings are those that only an unusual machine is without.
func Draw(c *config.Config, profile string) (Sketch, finding.List) {
	p, found := profileNamed(c, profile)
	if found != nil {
		return Sketch{}, found
	}
	sketch := Sketch{Source: sourceOf(c, p)}
	if len(p.Pools) > 0 {
		sketch, found = drawPools(c, sketch.Source, p.Pools)
	}
	return sketch, append(found, naming(sketch.Source, sketch.checkMemory(p.Memory.Request()))...)
}

// drawPools takes a node's own steps, on a machine that has room for all that is asked.
func drawPools(c *config.Config, name string, requests []cpupool.Request) (Sketch, finding.List) {
	model := cpupool.NewModel(requests)
	pools, found := cpupool.Allocate(model.Topology, requestsWithRoles(c, model.Requests))
	found = append(naming(name, found), checkDefaultPool(c.DefaultPool, source{name: name, pools: pools})...)
	pools = withRoles(c, pools)

	sketch := Sketch{Source: name}
	for _, pool := range pools {
		sketch.Pools = append(sketch.Pools, cpupool.Pool{Name: pool.Name, Role: pool.Role, CPUs: pool.CPUs.Intersection(model.Listed)})
		if slices.ContainsFunc(requests, func(r cpupool.Request) bool { return !r.Rest && strings.EqualFold(r.Name, pool.Name) }) {
			sketch.Filled = append(sketch.Filled, pool.Role)
		}
	}
	faults := model.Check(pools, cpupool.Options{
		KubeReserved: ptr.Deref(c.KubeReserved, 0), AllowNoDefault: c.AllowNoDefaultPool || code.Stops(found...),
	})
	return sketch, append(found, naming(name, faults)...)
}

func (s Sketch) checkMemory(request *ram.Request) finding.List {
	if request == nil {
		return nil
	}
	found := request.CheckSums()
	switch {
	case slices.ContainsFunc(s.Filled, Guests.Owns):
		found = append(found, request.CheckGuests()...)
	case slices.ContainsFunc(s.Pools, func(p cpupool.Pool) bool { return Guests.Owns(p.Role) }):
		found = append(found, code.AsWarnings(request.CheckGuests()...)...)
	}
	return found
}

// Reserves reports whether every machine has a CPU outside the default pool.
func (s Sketch) Reserves() bool {
	return slices.ContainsFunc(s.Filled, func(role cpupool.Role) bool { return role != cpupool.RoleDefault })
}
