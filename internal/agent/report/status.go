package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Fleet prints a row for each node, what each group of like nodes has, the warnings and the summary.
func (t Terminal) Fleet(s rollout.Fleet) {
	groups := groupNodes(s.Nodes)
	for _, line := range table(fleetRows(s.Nodes, groups)) {
		t.line(plain, cut(line, screenWidth))
	}
	t.gap()
	for _, g := range groups.inOrder {
		t.paragraph(plain, "", fmt.Sprintf("Group %d has %s, with %s.", groups.numbers[g], count(groups.sizes[g], "node"), g.software))
		t.paragraph(plain, "    ", groups.describe(g))
	}
	if len(groups.inOrder) > 0 {
		t.gap()
	}
	t.differences(s.Nodes)
	warnings := remarks{}
	for _, node := range s.Nodes {
		warnings.add(node.Name, node.Warnings)
	}
	if len(warnings) > 0 {
		t.remarksByCode(yellow, "warning", warnings)
		t.gap()
	}
	t.paragraph(bold, "", summary(s))
}

// fleetRows leaves out a column in which no node has anything.
func fleetRows(nodes []rollout.NodeStatus, groups nodeGroups) [][]string {
	hasSpare := slices.ContainsFunc(nodes, func(node rollout.NodeStatus) bool { return len(node.Spare) > 0 })
	rows := [][]string{{"NODE", "STATE", "ALLOCATABLE", "GROUP", "SPARE CORES", "TODAY", "HANDOVER", "REASON"}}
	for _, node := range nodes {
		group, spare := "-", ""
		if node.State != rollout.NoAgent {
			group = strconv.Itoa(groups.numbers[groupOf(node)])
		}
		if hasSpare && node.State != rollout.Stale {
			spare = spareOfSides(node)
		}
		rows = append(rows, []string{node.Name, cut(string(node.State), 20), node.Allocatable, group, spare, verdictOn(node), cut(string(node.Handover), 20), node.Reason})
	}
	const firstOptional, lastOptional = 4, 6
	for column := lastOptional; column >= firstOptional; column-- {
		isUsed := slices.ContainsFunc(rows[1:], func(row []string) bool { return row[column] != "" })
		for i, row := range rows {
			row[column] = cmp.Or(row[column], "-")
			if !isUsed {
				rows[i] = slices.Delete(row, column, column+1)
			}
		}
	}
	return rows
}

// nodeGroup is what like nodes have in common, in words.
type nodeGroup struct{ software, layout string }

// nodeGroups are numbered from 1, in the order of their first nodes.
type nodeGroups struct {
	inOrder        []nodeGroup
	numbers, sizes map[nodeGroup]int
	// listed holds a group's layout with the pools' CPUs, or "" if its nodes differ in those.
	listed map[nodeGroup]string
}

func (groups nodeGroups) describe(g nodeGroup) string { return cmp.Or(groups.listed[g], g.layout) }

func groupNodes(nodes []rollout.NodeStatus) nodeGroups {
	groups := nodeGroups{numbers: map[nodeGroup]int{}, sizes: map[nodeGroup]int{}, listed: map[nodeGroup]string{}}
	for _, node := range nodes {
		if node.State == rollout.NoAgent {
			continue
		}
		g, listed := groupOf(node), describeLayout(node, poolList)
		if groups.sizes[g]++; groups.sizes[g] == 1 {
			groups.inOrder = append(groups.inOrder, g)
			groups.numbers[g], groups.listed[g] = len(groups.inOrder), listed
		} else if groups.listed[g] != listed {
			groups.listed[g] = ""
		}
	}
	return groups
}

// groupOf goes by the pools' sizes, since each node chooses the CPUs of its counted pools.
func groupOf(node rollout.NodeStatus) nodeGroup {
	return nodeGroup{
		software: fmt.Sprintf("config %.12s and agent %.30s", cmp.Or(node.Config, "of no file"), cmp.Or(node.Version, "of unknown version")),
		layout:   describeLayout(node, poolSizes),
	}
}

func describeLayout(node rollout.NodeStatus, describe func(nodeapi.Pools) string) string {
	var facts []string
	for _, fact := range layoutFacts(node, describe) {
		facts = append(facts, fact[0]+": "+fact[1])
	}
	return strings.Join(facts, "; ")
}

// layoutFacts returns a name and a value for each thing that the node has.
func layoutFacts(node rollout.NodeStatus, describe func(nodeapi.Pools) string) [][]string {
	return slices.DeleteFunc([][]string{
		{"pools", describe(node.Pools)},
		{"planned pools", describe(node.Planned)},
		{"memory", shareList(node.Memory)},
		{"isolation", cut(node.Isolation, 20)},
	}, func(fact []string) bool { return fact[1] == "" })
}

// Node prints all that one node has published.
func (t Terminal) Node(node rollout.NodeStatus) {
	t.heading(node.Name, cut(string(node.State), 20))
	t.paragraph(plain, "", fmt.Sprintf("%.2000s", node.Reason))
	facts := slices.Concat([][]string{{"allocatable CPU", node.Allocatable}, {"source of the pools", node.Source}}, layoutFacts(node, poolList),
		[][]string{{"spare cores", spareOfPools(node)}, {"today", describeToday(node.Today)}},
		[][]string{{"handover", string(node.Handover)}, {"config", node.Config}, {"revision", node.Revision}, {"agent", node.Version}})
	t.gap()
	for _, line := range table(slices.DeleteFunc(facts, func(fact []string) bool { return fact[1] == "" })) {
		t.line(plain, "  "+cut(line, 900))
	}
	if len(node.Warnings)+len(node.Obstacles) > 0 {
		t.gap()
	}
	for _, remark := range node.Warnings {
		t.remark(yellow, "warning", remark)
	}
	for _, remark := range node.Obstacles {
		if c, _ := code.Named(remark.Code); c.Overridable && !c.Routine {
			remark.Remedy += fmt.Sprintf(" If you know better: kubelet-cpu-agent allow %s --node %s", c.Name, node.Name)
		}
		t.remark(red, "in the way", remark)
	}
}

// Progress returns how far a wait is, in one line.
func Progress(p rollout.Progress) string {
	line := fmt.Sprintf("%d done, %d changing, %d waiting, %d blocked", p.Done, p.Changing, p.Waiting, p.Blocked)
	if p.Behind > 0 {
		line += fmt.Sprintf("; the config has yet to reach %s", count(p.Behind, "node"))
	}
	if p.OtherMode > 0 {
		line += fmt.Sprintf("; observe differs on %s, and --observe says which it should be", count(p.OtherMode, "node"))
	}
	return line
}

// summary returns the fleet's state in one line.
func summary(s rollout.Fleet) string {
	var parts []string
	for _, state := range slices.Sorted(maps.Keys(s.Summary)) {
		parts = append(parts, fmt.Sprintf("%d %.20s", s.Summary[state], state))
	}
	line := strings.TrimSuffix(count(len(s.Nodes), "node")+": "+strings.Join(parts, ", "), ": ")
	if len(s.Restarting) > 0 {
		line += "; restarting " + strings.Join(s.Restarting, ", ")
	}
	steps := map[nodeapi.HandoverStep]int{}
	for _, node := range s.Nodes {
		if node.Handover != "" {
			steps[node.Handover]++
		}
	}
	for _, step := range slices.Sorted(maps.Keys(steps)) {
		line += fmt.Sprintf("; %d at %.20s", steps[step], step)
	}
	if s.Halted != "" {
		line += "; the rollout has halted: " + s.Halted
	}
	return line
}

func poolList(pools nodeapi.Pools) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		parts = append(parts, name+"="+pools[name].CPUs)
	}
	return cut(strings.Join(parts, " "), 600)
}

func poolSizes(pools nodeapi.Pools) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		parts = append(parts, name+" has "+count(layout.CPUs(pools[name].CPUs).Size(), "CPU"))
	}
	return cut(strings.Join(parts, ", "), 600)
}
