package report

import (
	"fmt"
	"slices"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// shownChanges is how many changes the text has. JSON has all that are kept.
const shownChanges = 5

// Host is what status --local goes by: the state directory, and what runs now.
type Host struct {
	State    state.Document
	Parts    plan.Standing
	History  state.History
	Daemon   state.DaemonRecord
	Proposal nodeapi.Proposal
	Now      time.Time
	// IsLive says that the host is no saved copy, so that it means something if a program does not run.
	IsLive, DaemonRuns, KubeletRuns bool
	HasPauseFile, ConfigCopy        bool
}

// Local is the output of status --local.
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
	// Version is that of the last daemon that enforced, and Config the ID of its config, of which ConfigFile is a copy.
	Version    string `json:"version,omitempty"`
	DaemonRuns bool   `json:"daemonRuns"`
	Config     string `json:"config,omitempty"`
	ConfigFile string `json:"configFile,omitempty"`
	// Paused holds even before the daemon has seen the pause.
	Paused bool `json:"paused"`
	// History holds the last changes, newest first.
	History  []state.Change   `json:"history"`
	Proposal nodeapi.Proposal `json:"proposal,omitzero"`
}

// NewLocal describes a host.
func NewLocal(h Host) Local {
	s := h.State
	l := Local{
		Pools: nodeapi.Pools{}, Files: append([]string{}, h.Parts.Files...), Restarts: len(state.LastHour(h.Parts.Restarts, h.Now)),
		Version: h.Daemon.Agent, DaemonRuns: h.DaemonRuns, Config: h.Daemon.ConfigID, Paused: h.HasPauseFile || s.Node.Paused,
		History: append([]state.Change{}, h.History.Changes...), Proposal: h.Proposal,
	}
	slices.Reverse(l.History)
	l.Status, l.Since = h.status()
	l.Findings = append(finding.List{}, h.findings(l.Status)...)
	if h.ConfigCopy {
		l.ConfigFile = state.ConfigCopy
	}
	if s.Applied != nil {
		l.Source, l.Pools = s.Applied.Source, s.Applied.Pools
	}
	if split := s.Applied.Split(); split != nil {
		l.Memory = split.Annotation()
	}
	if s.Outcome != nil {
		l.Handover = s.Outcome.Handover
	}
	return l
}

// status corrects the stored status by what runs now. The time is zero if it is not known.
func (h Host) status() (nodeapi.Status, time.Time) {
	if open := h.Parts.Open; open != nil {
		status := nodeapi.Status{State: nodeapi.Applying, Reason: "a change is under way", Revision: open.Revision}
		if open.Undoing != "" {
			status.Reason = "a change is being rolled back: " + open.Undoing
		}
		return status, time.Time{}
	}
	stored := h.State.Outcome
	if last := h.History.Last(); stored == nil && last.Result == state.Reverted && h.HasPauseFile {
		return code.Paused.Explains(nodeapi.Status{State: nodeapi.Paused}, "the agent's changes were reverted"), last.Time
	} else if stored == nil {
		return nodeapi.Status{State: rollout.NoAgent, Reason: "the agent has changed nothing on this host; plan shows what it would do"}, time.Time{}
	}
	status := stored.Status
	said := fmt.Sprintf("; the agent last said %s: %s", status.State, status.Reason)
	switch {
	case !h.IsLive || status.State == nodeapi.RolledBack || status.State == nodeapi.KubeletDown && !h.KubeletRuns:
		return status, stored.Since
	case !h.KubeletRuns && h.Parts.Kubelet != nil:
		status = code.KubeletDown.Explains(status, "no kubelet runs"+said)
		status.State = nodeapi.KubeletDown
	case !h.DaemonRuns && (h.Daemon.Agent != "" || status.State == nodeapi.KubeletDown):
		status.State, status.Reason = rollout.Stale, "no daemon enforces on this host"+said
	default:
		return status, stored.Since
	}
	return status, time.Time{}
}

func (h Host) findings(status nodeapi.Status) finding.List {
	found := slices.Clone(h.Daemon.Warnings)
	if o := h.State.Outcome; o != nil {
		found = code.Join(found, o.Findings)
	}
	if h.Parts.Rollback != nil && !status.IsDone() && code.ClassOf(found...) != code.Undone {
		failed := *h.Parts.Rollback
		if h.KubeletRuns {
			failed.Stuck = ""
		}
		found = append(found, failed.Finding())
	}
	if h.Parts.Open != nil {
		found = append(found, code.ChangeUnfinished.Warning(status.Reason,
			"The agent or its rollback guard finishes or undoes it. If neither runs, run apply. Their logs are in journalctl -u 'kubelet-cpu-agent*'."))
	}
	return found
}

// Local prints what happened on this host, and what to do.
func (t Terminal) Local(l Local) {
	t.table("", l.rows())
	if len(l.History) > 0 {
		t.gap()
		t.heading("Last changes", "")
	}
	for _, c := range l.History[:min(len(l.History), shownChanges)] {
		t.change(c)
	}
	if p := l.Proposal; p.Effect != "" {
		t.gap()
		t.proposal(p)
	}
	if len(l.Findings) > 0 {
		t.gap()
		t.Findings(l.Findings)
	}
}

func (l Local) rows() [][]string {
	rows := [][]string{{"State", string(l.State)}, {"Reason", l.Reason}}
	add := func(name, value string, isShown bool) {
		if isShown {
			rows = append(rows, []string{name, value})
		}
	}
	daemon := "does not run"
	if l.DaemonRuns {
		daemon = "runs"
	}
	m := l.Memory
	add("Since", l.Since.UTC().Format(time.RFC3339), !l.Since.IsZero())
	add("Paused", "yes, until resume", l.Paused && l.State != nodeapi.Paused)
	add("Daemon", l.Version+", "+daemon, l.Version != "")
	add("Config", l.Config+", as in "+l.ConfigFile, l.Config != "" && l.ConfigFile != "")
	add("Pools", poolList(l.Pools)+", from "+l.Source, l.Source != "")
	add("Memory", fmt.Sprintf("platform=%s %s, and %s of huge pages, of which Nova has %s", m.Platform, shareList(m), m.HugePages, m.VMHugePages), shareList(m) != "")
	add("Isolation", l.Isolation, l.Isolation != "")
	add("Handover", string(l.Handover), l.Handover != "")
	for _, name := range l.Files {
		add("Edited", name, true)
	}
	return append(rows, []string{"Restarts", fmt.Sprintf("%d in the last hour", l.Restarts)})
}

func (t Terminal) change(c state.Change) {
	t.line(plain, fmt.Sprintf("%s  %s. It began because %s.", c.Time.UTC().Format(time.RFC3339), c.Result, c.Why))
	if len(c.What) > 0 {
		t.changes(c.What)
	} else {
		t.changes(c.Steps)
	}
	if c.Reason != "" {
		t.line(red, "    "+c.Reason)
	}
}

func (t Terminal) proposal(p nodeapi.Proposal) {
	colour, words := describeEffect(p.Effect, p.Restarts)
	t.line(colour, titled("this node "+words, p.Config))
	t.changes(p.Changes)
	for _, remark := range p.Warnings {
		t.remark(yellow, "warning", remark)
	}
	for _, remark := range p.Obstacles {
		t.remark(red, "in the way", remark)
	}
}

// Pause is the output of pause and resume.
type Pause struct {
	Paused   bool         `json:"paused"`
	Findings finding.List `json:"findings"`
}

// Pause prints whether the node is now paused.
func (t Terminal) Pause(p Pause) {
	t.Findings(p.Findings)
	if p.Paused {
		t.line(bold, "This node is paused. The agent changes and repairs nothing here until resume.")
	} else {
		t.line(bold, "This node is not paused.")
	}
}
