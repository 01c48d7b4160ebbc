package report

import (
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Audit prints what may run on each pool, and then the breaches.
func (t Terminal) Audit(r *audit.Report) {
	rows := [][]string{{"POOL", "ROLE", "CPUS", "MAY RUN THERE"}}
	for _, pool := range r.Pools {
		there := some(pool.Pods, "pod") + "; " + some(pool.Guests, "guest")
		if len(pool.Services) > 0 {
			there += "; " + some(pool.Services, "service")
		}
		if len(pool.Interrupts) > 0 {
			there += "; " + some(pool.Interrupts, "interrupt")
		}
		rows = append(rows, []string{pool.Name, string(pool.Role), pool.CPUs, there})
	}
	for _, line := range table(rows) {
		t.line(plain, line)
	}
	t.gap()
	if len(r.Breaches) == 0 {
		t.line(green, "No breach.")
		return
	}
	var found finding.List
	for _, b := range r.Breaches {
		// Breaches of one kind have one remedy, so they are printed as one.
		if i := slices.IndexFunc(found, func(f finding.Finding) bool { return f.Code == string(b.Kind) }); i >= 0 {
			found[i].Message += "\n" + b.Message
		} else {
			found = append(found, finding.Error(string(b.Kind), b.Message, b.Remedy))
		}
	}
	t.Findings(found)
}

func some(names []string, noun string) string {
	if len(names) == 0 || len(names) > 3 {
		return count(len(names), noun)
	}
	return count(len(names), noun) + " (" + strings.Join(names, ", ") + ")"
}
