package layout

import (
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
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

// splitMemory returns nil if there is no request, or no machine to resolve it on.
func splitMemory(in *Input, request *ram.Request, hasNova bool) (*ram.Split, finding.List) {
	if request == nil {
		return nil, nil
	}
	m := SteadyMemory(in.RAM, in.Applied)
	if m.Total == 0 {
		return nil, refuse(code.SysfsUnreadable, "the config splits memory, and /proc/meminfo does not say how much the machine has",
			"Check that --host-root holds the host's /proc/meminfo.")
	}
	var numaNodes []int
	for _, core := range wholeMachine(in.Topology, in.Machine).Cores {
		numaNodes = append(numaNodes, core.Node)
	}
	slices.Sort(numaNodes)
	split, found := request.Resolve(m, slices.Compact(numaNodes), hasNova)
	return &split, naming(in.Settings.Path, found)
}
