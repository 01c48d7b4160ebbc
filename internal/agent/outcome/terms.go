package outcome

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Terms are the values of a layout, by the names that people know them by.
type Terms map[string]string

// TermsFor describes a layout that is wanted.
func TermsFor(l *layout.Layout) Terms { return TermsOf(&l.Record, l.Fences) }

// TermsOf describes an applied layout, which may be nil, with the fences that are on.
func TermsOf(applied *state.Applied, fences config.Fences) Terms {
	terms := Terms{"fence": fences.String()}
	if applied == nil {
		return terms
	}
	terms["reserve"] = applied.Reserve
	if applied.SetsKubeReserved {
		terms["kubeReserved"] = applied.KubeReserved.String()
	}
	for name, pool := range applied.Pools {
		terms["pool "+name] = pool.CPUs
		if pool.Role != string(cpupool.RoleOf(name)) {
			terms["pool "+name] += " as " + pool.Role
		}
	}
	if split := applied.Memory; split != nil {
		terms["memory for pods"], terms["memory for guests"] = split.Default.String(), split.VM.String()
		terms["huge pages for guests"] = split.NovaPages().String()
	}
	return terms
}

// Until says what goes from what to what between these terms and later ones.
func (t Terms) Until(later Terms) []string {
	var lines []string
	names := slices.AppendSeq(slices.Collect(maps.Keys(t)), maps.Keys(later))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		if t[name] != later[name] {
			lines = append(lines, fmt.Sprintf("%.80s from %.200s to %.200s", name, cmp.Or(t[name], "none"), cmp.Or(later[name], "none")))
		}
	}
	return lines
}
