package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// AuditedPools prints what may run on each pool.
func (t Terminal) AuditedPools(r *audit.Report) {
	if r.IsAsFound {
		t.line(plain, "Nobody has chosen pools, so these are the ones that the node runs with.")
		t.gap()
	}
	rows := [][]string{{"POOL", "ROLE", "CPUS", "MAY RUN THERE"}}
	for _, pool := range r.Pools {
		there := some(pool.Pods, audit.Pod) + "; " + some(pool.Guests, audit.Guest)
		for _, others := range []struct {
			names []string
			class audit.Class
		}{{pool.Services, audit.Service}, {pool.KernelThreads, audit.KernelThread}, {pool.Interrupts, audit.Interrupt}} {
			if len(others.names) > 0 {
				there += "; " + some(others.names, others.class)
			}
		}
		rows = append(rows, []string{pool.Name, string(pool.Role), pool.CPUs, there})
	}
	t.table("", rows)
	t.nodeMemory(r.Memory)
}

// Occupants prints each on a line.
func (t Terminal) Occupants(all []audit.Occupant) {
	rows := [][]string{{"CLASS", "NAME", "THREADS", "CPUS"}}
	for _, o := range all {
		rows = append(rows, []string{string(o.Class), o.Name, strconv.Itoa(o.Threads), o.CPUs})
	}
	t.table("", rows)
}

// Verdict prints an audit's notes, then its breaches, and last what could not be seen.
func (t Terminal) Verdict(r *audit.Report) {
	t.gap()
	t.Findings(append(code.AsWarnings(breachFindings(r.Notes)...), breachFindings(r.Breaches)...))
	if r.Passes() {
		t.line(green, "No breach.")
	}
	for _, u := range r.Unseen {
		t.line(red, "Could not see all "+u.What+": "+u.Error)
	}
	if len(r.Unseen) > 0 {
		t.line(plain, "    A breach may be hidden there. Run audit as root, on the node itself. If a file is damaged, restore it, or move it away.")
	}
}

// breachFindings makes one finding of all breaches that have the same kind and remedy.
func breachFindings(breaches []audit.Breach) finding.List {
	var found finding.List
	for _, alike := range groupBy(breaches, func(b audit.Breach) audit.Breach { return audit.Breach{Kind: b.Kind, Remedy: b.Remedy} }) {
		found = append(found, finding.Error(string(alike[0].Kind), describeAlike(alike), alike[0].Remedy))
	}
	return found
}

// describeAlike tells breaches of one kind by their pool and CPUs. A network card has an
// interrupt on each CPU, so of many such groups it tells only the largest.
func describeAlike(breaches []audit.Breach) string {
	const mostGroups = 20
	groups := groupBy(breaches, func(b audit.Breach) audit.Breach { return audit.Breach{Pool: b.Pool, CPUs: b.CPUs} })
	if len(groups) > mostGroups {
		slices.SortStableFunc(groups, func(a, b []audit.Breach) int { return cmp.Compare(len(b), len(a)) })
		groups = groups[:mostGroups]
	}
	var lines []string
	untold := len(breaches)
	for _, equal := range groups {
		lines, untold = append(lines, describeEqual(equal)...), untold-len(equal)
	}
	if untold > 0 {
		lines = append(lines, fmt.Sprintf("and %d more on other CPUs, which -o json lists", untold))
	}
	return strings.Join(lines, "\n")
}

// groupBy puts breaches together that have the same in common, in the order of their first ones.
func groupBy(breaches []audit.Breach, common func(audit.Breach) audit.Breach) [][]audit.Breach {
	var groups [][]audit.Breach
	index := map[audit.Breach]int{}
	for _, b := range breaches {
		i, isKnown := index[common(b)]
		if !isKnown {
			i, index[common(b)], groups = len(groups), len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], b)
	}
	return groups
}

// describeEqual gives each of a few breaches its line. Of many, it tells the first, and names some others.
func describeEqual(breaches []audit.Breach) []string {
	const mostLines, mostNames = 5, 10
	var lines []string
	if len(breaches) <= mostLines {
		for _, b := range breaches {
			lines = append(lines, b.Message)
		}
		return lines
	}
	others := breaches[1:]
	var names []string
	for _, b := range others[:min(mostNames, len(others))] {
		names = append(names, b.Subject)
	}
	line := fmt.Sprintf("the same goes for %d others: %s", len(others), strings.Join(names, ", "))
	if len(others) > mostNames {
		line += fmt.Sprintf(" and %d more, which -o json lists", len(others)-mostNames)
	}
	return []string{breaches[0].Message, line}
}

func some(names []string, class audit.Class) string {
	noun := string(class)
	if len(names) == 0 || len(names) > 3 {
		return count(len(names), noun)
	}
	return count(len(names), noun) + " (" + strings.Join(names, ", ") + ")"
}
