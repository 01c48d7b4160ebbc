package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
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
		t.paragraph(plain, "    ", g.layout)
	}
	if len(groups.inOrder) > 0 {
		t.gap()
	}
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

// fleetRows has the column HANDOVER only if some node is in one.
func fleetRows(nodes []rollout.NodeStatus, groups nodeGroups) [][]string {
	hasHandover := slices.ContainsFunc(nodes, func(node rollout.NodeStatus) bool { return node.Handover != "" })
	row := func(name, state, allocatable, group, handover, reason string) []string {
		if hasHandover {
			return []string{name, state, allocatable, group, handover, reason}
		}
		return []string{name, state, allocatable, group, reason}
	}
	rows := [][]string{row("NODE", "STATE", "ALLOCATABLE", "GROUP", "HANDOVER", "REASON")}
	for _, node := range nodes {
		group := "-"
		if node.State != rollout.NoAgent {
			group = strconv.Itoa(groups.numbers[groupOf(node)])
		}
		rows = append(rows, row(node.Name, cut(string(node.State), 20), node.Allocatable, group, cut(cmp.Or(string(node.Handover), "-"), 20), node.Reason))
	}
	return rows
}

// nodeGroup is what like nodes have in common, in words.
type nodeGroup struct{ software, layout string }

// nodeGroups are numbered from 1, in the order of their first nodes.
type nodeGroups struct {
	inOrder        []nodeGroup
	numbers, sizes map[nodeGroup]int
}

func groupNodes(nodes []rollout.NodeStatus) nodeGroups {
	groups := nodeGroups{numbers: map[nodeGroup]int{}, sizes: map[nodeGroup]int{}}
	for _, node := range nodes {
		if node.State == rollout.NoAgent {
			continue
		}
		g := groupOf(node)
		if groups.sizes[g]++; groups.sizes[g] == 1 {
			groups.inOrder = append(groups.inOrder, g)
			groups.numbers[g] = len(groups.inOrder)
		}
	}
	return groups
}

func groupOf(node rollout.NodeStatus) nodeGroup {
	var layout []string
	for _, fact := range layoutFacts(node) {
		layout = append(layout, fact[0]+": "+fact[1])
	}
	return nodeGroup{
		software: fmt.Sprintf("config %.12s and agent %.30s", cmp.Or(node.Config, "of no file"), cmp.Or(node.Version, "of unknown version")),
		layout:   strings.Join(layout, "; "),
	}
}

// layoutFacts returns a name and a value for each thing that the node has.
func layoutFacts(node rollout.NodeStatus) [][]string {
	return slices.DeleteFunc([][]string{
		{"pools", poolList(node.Pools)},
		{"planned pools", poolList(node.Planned)},
		{"memory", shareList(node.Memory)},
		{"isolation", cut(node.Isolation, 20)},
	}, func(fact []string) bool { return fact[1] == "" })
}

// Node prints all that one node has published.
func (t Terminal) Node(node rollout.NodeStatus) {
	t.heading(node.Name, cut(string(node.State), 20))
	t.paragraph(plain, "", fmt.Sprintf("%.2000s", node.Reason))
	facts := slices.Concat([][]string{{"allocatable CPU", node.Allocatable}, {"source of the pools", node.Source}}, layoutFacts(node),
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
