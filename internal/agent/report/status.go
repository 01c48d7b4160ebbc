package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Fleet prints a row for each node, and the summary.
func (t Terminal) Fleet(s rollout.Fleet) {
	rows := [][]string{{"NODE", "POOLS", "ALLOCATABLE", "STATE", "REASON"}}
	for _, node := range s.Nodes {
		rows = append(rows, []string{node.Name, poolList(node.Pools), node.Allocatable, fmt.Sprintf("%.20s", node.State), fmt.Sprintf("%.300s", node.Reason)})
	}
	// These columns are shown only if some node has a value for them.
	addColumn := func(title string, width int, cell func(rollout.NodeStatus) string) {
		if !slices.ContainsFunc(s.Nodes, func(node rollout.NodeStatus) bool { return cell(node) != "" }) {
			return
		}
		at := len(rows[0]) - 1
		rows[0] = slices.Insert(rows[0], at, title)
		for i, node := range s.Nodes {
			rows[i+1] = slices.Insert(rows[i+1], at, fmt.Sprintf("%.*s", width, cmp.Or(cell(node), "-")))
		}
	}
	addColumn("MEMORY", 40, func(node rollout.NodeStatus) string { return shareList(node.Memory) })
	addColumn("ISOLATION", 20, func(node rollout.NodeStatus) string { return node.Isolation })
	addColumn("HANDOVER", 20, func(node rollout.NodeStatus) string { return string(node.Handover) })
	addColumn("CONFIG", 12, func(node rollout.NodeStatus) string { return node.Config })
	addColumn("AGENT", 30, func(node rollout.NodeStatus) string { return node.Version })
	for _, line := range table(rows) {
		t.line(plain, line)
	}
	t.gap()
	warnings := remarks{}
	for _, node := range s.Nodes {
		warnings.add(node.Name, node.Warnings)
	}
	if len(warnings) > 0 {
		t.remarks(yellow, "warning", warnings)
		t.gap()
	}
	t.line(bold, summary(s))
}

// Progress returns how far a wait is, in one line.
func Progress(p rollout.Progress) string {
	line := fmt.Sprintf("%d done, %d changing, %d waiting, %d blocked", p.Done, p.Changing, p.Waiting, p.Blocked)
	if p.Behind > 0 {
		line += fmt.Sprintf("; the config has yet to reach %s", count(p.Behind, "node"))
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
	return cmp.Or(fmt.Sprintf("%.120s", strings.Join(parts, " ")), "-")
}
