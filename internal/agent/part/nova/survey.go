package nova

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Survey implements plan.Holder.
func (p *Part) Survey(s *plan.Snapshot, record Record) layout.Survey {
	o := p.glance(s, record)
	if o.config == nil && novafacts.IsSaved(s.Host) {
		o.config = new(novafacts.NextConfig(s.Host, ""))
	}
	has, source, unseen := o.presentSets()
	if o.offered.isEmpty() {
		// Guests are told apart by these.
		o.offered = has
	}
	survey := layout.Survey{Unseen: cmp.Or(unseen, o.computeFault, o.guestFault())}
	if has.isEmpty() {
		survey.Holdings = o.holdingsWithoutSets()
		return survey
	}
	survey.Holdings = []layout.Holding{
		{Role: cpupool.RoleVM, CPUs: has.dedicated, Source: source(novaconf.DedicatedSet)},
		{Role: cpupool.RoleVMShared, CPUs: has.shared, Source: source(novaconf.SharedSet)},
	}
	outside := o.Topology.Present.Difference(has.dedicated)
	if guests := o.pinnedTo(outside); len(guests) > 0 {
		survey.Conflicts = []string{fmt.Sprintf("guests are pinned outside %s: %s", source(novaconf.DedicatedSet), describePins(guests, outside))}
	}
	return survey
}

// presentSets returns those that nova-compute runs with or would start with, and where each option has its value from.
func (o *Observed) presentSets() (has sets, source func(novaconf.Option) string, unseen error) {
	source = func(option novaconf.Option) string { return "Nova's " + option.Key }
	if len(o.computes) == 0 && o.record.Offer != nil {
		return o.offered, source, nil
	}
	if o.config == nil {
		o.annotates = true
		return o.published(), source, nil
	}
	source = func(option novaconf.Option) string {
		if file := o.config.Get(option).Source; file != "" && !o.config.IsFromEnv(option) {
			return fmt.Sprintf("Nova's %s in %s", option.Key, file)
		}
		return "Nova's " + option.Key
	}
	has, isValid := configuredSets(*o.config)
	switch {
	case len(o.computes) > 0 && o.computes[0].isKnown:
		has = o.computes[0].sets
	case !isValid:
		unseen = fmt.Errorf("the CPU sets of nova-compute cannot be read: %w", cmp.Or(o.config.Fault, errNoList))
	case len(o.computes) > 0:
		unseen = fmt.Errorf("the files of nova-compute have changed since it started, so it may run with other CPU sets: %s", o.nameOf(o.computes[0]))
	}
	return has, source, unseen
}

var errNoList = errors.New("one is no list of CPUs")

// holdingsWithoutSets goes by the older option, which has one set for pinned and for floating guests.
func (o *Observed) holdingsWithoutSets() []layout.Holding {
	if o.config == nil || !hasAnySet(*o.config) {
		return nil
	}
	h := layout.Holding{Role: cpupool.RoleVM, CPUs: o.reachOf(*o.config), Source: "Nova's vcpu_pin_set in " + o.config.Get(novaconf.VCPUPinSet).Source}
	if o.pinnedCPUs().IsEmpty() {
		h.Role = cpupool.RoleVMShared
	}
	return []layout.Holding{h}
}

// Uses implements plan.Holder.
func (p *Part) Uses(s *plan.Snapshot, record Record) []layout.Use {
	o := p.glance(s, record)
	dedicated := layout.Use{Role: cpupool.RoleVM, Pins: []cpupool.Pin{{CPUs: o.pinnedCPUs(), Roles: []cpupool.Role{cpupool.RoleVM}}}, Unseen: o.guestFault()}
	shared := layout.Use{Role: cpupool.RoleVMShared, Unseen: o.guestFault()}
	shared.Floats = o.heldBy(o.guestsThat(func(g guest) bool { return !o.mayMove(g) }))
	sum, nodes := 0, map[int]cpuset.CPUSet{}
	for _, g := range o.guestsThat(func(g guest) bool { return g.needsShared }) {
		sum, shared.Need.CPUs = sum+g.unpinned, max(shared.Need.CPUs, g.unpinned, 1)
		maps.Copy(nodes, g.nodes)
	}
	shared.Asked, shared.Need.Near = cpupool.Millicores(sum)*1000, slices.Collect(maps.Values(nodes))
	shared.Need.CPUs = max(shared.Need.CPUs, int(math.Ceil(float64(sum)/o.cpuRatio())))
	if len(o.wouldStall()) > 0 {
		dedicated.Floats, shared.Floats = o.Topology.Present, o.Topology.Present
	}
	return []layout.Use{dedicated, shared}
}
