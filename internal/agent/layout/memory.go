package layout

import (
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// SteadyMemory returns the machine with the total of the last split, if that is near enough.
// Following the few kB by which it differs after a boot would restart kubelet and nova-compute.
func SteadyMemory(m ram.Machine, applied *state.Applied) ram.Machine {
	if last := applied.Split(); last != nil && last.Total.IsNear(m.Total) {
		m.Total = last.Total
	}
	return m
}

// chooseMemory gives the layout the split of the settings, or else one of its own. It returns that if it is new.
func (l *Layout) chooseMemory(in *Input, keys config.Memory) (*ram.Derived, finding.List) {
	request := keys.Request()
	if keys.IsOff || request == nil && (!l.HasNova() || l.CPUsOf(Pods).IsEmpty()) {
		return nil, nil
	}
	l.MemoryIsDerived = request == nil
	m := SteadyMemory(in.RAM, in.Applied)
	if len(m.Pages) > 0 && l.HasNova() {
		m.Claimed = in.ClaimedPages()
	}
	switch {
	case l.MemoryIsDerived && in.Applied.Split() == nil && !in.CallsForSplit():
		return nil, nil
	case m.Total == 0 && l.MemoryIsDerived && in.Applied.Split() == nil:
		return nil, leftOut("memory", "the memory split", "/proc/meminfo")
	case m.Total == 0:
		return nil, refuse(code.SysfsUnreadable, "memory is to be split, and /proc/meminfo does not say how much the machine has",
			"Check that --host-root holds the host's /proc/meminfo.")
	case l.MemoryIsDerived:
		return l.deriveMemory(in, m, keys.Pages)
	}
	split, found := request.Resolve(m, numaNodes(in), l.HasNova())
	l.Memory = &split
	return nil, naming(in.Settings.Path, found)
}

func (l *Layout) spreadMemory(in *Input) {
	if l.Memory == nil {
		return
	}
	pods, podCPUs := l.CPUsOf(Pods), map[int]int{}
	for _, core := range wholeMachine(in.Topology, in.Machine).Cores {
		podCPUs[core.Node] += core.CPUs.Intersection(pods).Size()
	}
	l.Cells = l.Memory.Cells(in.RAM.Ordinary(), podCPUs)
}

// numaNodes returns those that have CPUs.
func numaNodes(in *Input) []int {
	var nodes []int
	for _, core := range wholeMachine(in.Topology, in.Machine).Cores {
		nodes = append(nodes, core.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func sizesOf(pools cpupool.Pools) ram.Sizes {
	l := &Layout{Pools: pools}
	return ram.Sizes{Pods: l.CPUsOf(Pods).Size(), Guests: l.CPUsOf(Guests).Size()}
}

// deriveMemory works a split out only if the pools' sizes or the machine have changed, and never for load alone.
func (l *Layout) deriveMemory(in *Input, m ram.Machine, pages []ram.PageRequest) (*ram.Derived, finding.List) {
	whole, found := ram.Undivided(m, numaNodes(in), pages)
	if code.Stops(found...) {
		return nil, naming(in.Settings.Path, found)
	}
	sizes, applied := sizesOf(l.Pools), in.Applied.Split()
	if applied != nil && applied.IsOf(whole) && sizesOf(Recorded(in.Applied)) == sizes {
		l.Memory = applied
		return nil, nil
	}
	demand := in.Demand()
	if begun := in.Derived; begun != nil && begun.IsOf(whole) && begun.Sizes == sizes && demand.Fits(begun.Split) {
		// Nova may have been restarted for it already.
		l.Memory = &begun.Split
		return nil, nil
	}
	derived, err := ram.Derive(whole, sizes, demand, earlierSplit(in))
	if demand.Unseen != nil {
		err = fmt.Errorf("the agent cannot tell how much each side needs: %w", demand.Unseen)
	}
	if err == nil {
		l.Memory = &derived.Split
		return &derived, nil
	}
	if applied == nil {
		return nil, finding.List{code.MemoryPromisedTwice.Warning("pods and guests are offered the same memory, and the agent has found no split: "+err.Error(),
			"Move pods or guests off the node, and the daemon splits its memory. To accept the risk, set memory: off.")}
	}
	return nil, l.keepShares(in, m, pages)
}

// earlierSplit returns the split that is applied, or else one that was begun, or nil.
func earlierSplit(in *Input) *ram.Derived {
	if in.Applied.Split() == nil {
		return in.Derived
	}
	return &ram.Derived{Split: *in.Applied.Split(), IsProportional: in.Derived != nil && in.Derived.IsProportional}
}

// keepShares is for a node whose applied split cannot be worked out anew. What the machine has gained or lost goes to the guests.
func (l *Layout) keepShares(in *Input, m ram.Machine, pages []ram.PageRequest) finding.List {
	applied := in.Applied.Split()
	split, found := ram.Request{
		Platform: ram.Share{IsGiven: true, Size: applied.Platform()}, Default: ram.Share{IsGiven: true, Size: applied.Default},
		VM: ram.Share{IsGiven: true, IsRest: true}, Pages: pages,
	}.Resolve(m, numaNodes(in), true)
	l.Memory = &split
	if split.IsOf(*applied) {
		l.Memory = applied
	}
	return found
}
