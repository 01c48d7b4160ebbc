package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/verdict"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Fleet prints a row for each node, and the summary.
func (t Terminal) Fleet(s rollout.Fleet) {
	rows := [][]string{{"NODE", "POOLS", "ALLOCATABLE", "STATE", "REASON"}}
	for _, node := range s.Nodes {
		rows = append(rows, []string{node.Name, poolList(node.Pools), node.Allocatable, fmt.Sprintf("%.20s", node.State), fmt.Sprintf("%.300s", node.Reason)})
	}
	// These columns are shown only if some node has a value for them.
	addColumn := func(title string, cell func(rollout.NodeStatus) string) {
		if !slices.ContainsFunc(s.Nodes, func(node rollout.NodeStatus) bool { return cell(node) != "" }) {
			return
		}
		at := len(rows[0]) - 1
		rows[0] = slices.Insert(rows[0], at, title)
		for i, node := range s.Nodes {
			rows[i+1] = slices.Insert(rows[i+1], at, fmt.Sprintf("%.40s", cmp.Or(cell(node), "-")))
		}
	}
	addColumn("MEMORY", func(node rollout.NodeStatus) string { return shareList(node.Memory) })
	addColumn("ISOLATION", func(node rollout.NodeStatus) string { return node.Isolation })
	addColumn("HANDOVER", func(node rollout.NodeStatus) string { return string(node.Handover) })
	for _, line := range table(rows) {
		t.line(plain, line)
	}
	t.gap()
	t.line(bold, Summary(s))
}

// Summary returns the fleet's state in one line.
func Summary(s rollout.Fleet) string {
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
	return Escape(line)
}

func poolList(pools nodeapi.Pools) string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(pools)) {
		parts = append(parts, name+"="+pools[name].CPUs)
	}
	return cmp.Or(fmt.Sprintf("%.120s", strings.Join(parts, " ")), "-")
}

// Local is the output of status --local: what the state directory tells.
type Local struct {
	nodeapi.Status
	Since    time.Time           `json:"since,omitzero"`
	Source   string              `json:"source"`
	Pools    nodeapi.Pools       `json:"pools"`
	Memory   nodeapi.MemorySplit `json:"memory,omitzero"`
	Files    []string            `json:"files"`
	Restarts int                 `json:"restartsInLastHour"`
	Findings finding.List        `json:"findings"`
	// Handover is the step in a change of Nova's CPU sets, if there is one.
	Handover nodeapi.HandoverStep `json:"handover,omitempty"`
}

// NewLocal describes a host's state.
func NewLocal(s state.State, nova state.NovaRecord, memory state.MemoryRecord, now time.Time) Local {
	l := Local{Pools: nodeapi.Pools{}, Files: []string{}, Findings: finding.List{}, Restarts: len(state.LastHour(s.Restarts, now))}
	l.State, l.Reason = rollout.NoAgent, "the agent has changed nothing on this host; plan shows what it would do"
	if o := s.Outcome; o != nil {
		l.Status, l.Since, l.Findings = o.Status, o.Since, append(l.Findings, o.Findings...)
	}
	l.Handover = nova.Step
	if s.Applied != nil {
		l.Source, l.Pools = s.Applied.Source, s.Applied.Pools
	}
	if split := memory.SplitOf(s.Applied); split != nil {
		l.Memory = split.Annotation()
	}
	for _, f := range s.Owned {
		l.Files = append(l.Files, f.Path)
	}
	if s.Nova != nil && s.Nova.File != "" {
		l.Files = append(l.Files, s.Nova.File)
	}
	if f := s.Failed; f != nil && verdict.Of(l.Findings...) != verdict.RolledBack {
		l.Findings = append(l.Findings, f.Finding())
	}
	if j := s.Journal; j != nil {
		l.Status, l.Since = nodeapi.Status{State: nodeapi.Pending, Reason: "a change is under way", Revision: j.Revision}, time.Time{}
		if j.Undoing != nil {
			l.Reason = "a change is being rolled back: " + j.Undoing.Cause
		}
		l.Findings = append(l.Findings, finding.Warning("change-unfinished", l.Reason,
			"The agent or its rollback guard ends it. If neither runs, run apply; see journalctl -u 'kubelet-cpu-agent*'."))
	}
	return l
}

// Local prints what happened on this host, and what to do.
func (t Terminal) Local(l Local) {
	rows := [][]string{{"State", string(l.State)}, {"Reason", l.Reason}}
	if !l.Since.IsZero() {
		rows = append(rows, []string{"Since", l.Since.UTC().Format(time.RFC3339)})
	}
	if l.Source != "" {
		rows = append(rows, []string{"Pools", poolList(l.Pools) + ", from " + l.Source})
	}
	if m := l.Memory; shareList(m) != "" {
		rows = append(rows, []string{"Memory", fmt.Sprintf("platform=%s %s, and %s of huge pages, of which Nova has %s", m.Platform, shareList(m), m.HugePages, m.VMHugePages)})
	}
	if l.Isolation != "" {
		rows = append(rows, []string{"Isolation", l.Isolation})
	}
	if l.Handover != "" {
		rows = append(rows, []string{"Handover", string(l.Handover)})
	}
	for _, name := range l.Files {
		rows = append(rows, []string{"Edited", name})
	}
	rows = append(rows, []string{"Restarts", fmt.Sprintf("%d in the last hour", l.Restarts)})
	for _, line := range table(rows) {
		t.line(plain, line)
	}
	if len(l.Findings) > 0 {
		t.gap()
		t.Findings(l.Findings)
	}
}
