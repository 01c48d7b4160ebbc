package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// noAnswer is the effect of a proposal on a node that does not have it, or whose word cannot be trusted.
const noAnswer nodeapi.Effect = "NoAnswer"

// effects are in the order in which they are shown, which ends with what most needs attention.
var effects = []struct {
	nodeapi.Effect
	colour, words string
}{
	{nodeapi.WouldKeep, green, "would change nothing"},
	{nodeapi.WouldChange, green, "would change with no restart"},
	{nodeapi.WouldRestart, bold, "would take a turn in the rollout"},
	{noAnswer, yellow, "gave no answer"},
	{nodeapi.WouldWait, yellow, "would have to wait"},
	{nodeapi.WouldRefuse, red, "would refuse"},
}

func rank(effect nodeapi.Effect) int {
	for i, e := range effects {
		if e.Effect == effect {
			return i
		}
	}
	return -1
}

// describeEffect shows the effect of a newer agent as that names it.
func describeEffect(effect nodeapi.Effect, restarts []string) (colour, words string) {
	if len(restarts) > 0 {
		return bold, cut("would restart "+strings.Join(restarts, ", and then "), 200)
	}
	if i := rank(effect); i >= 0 {
		return effects[i].colour, effects[i].words
	}
	return bold, fmt.Sprintf("would %.40s", effect)
}

// Preview is the output of status --proposed.
type Preview struct {
	Groups []Group `json:"groups"`
}

// Group is the nodes on which one proposed config would have the same outcome.
type Group struct {
	Config   string         `json:"config"`
	Effect   nodeapi.Effect `json:"effect"`
	Restarts []string       `json:"restarts,omitempty"`
	Changes  []string       `json:"changes"`
	Nodes    []Answer       `json:"nodes"`
}

// Answer is what one node adds to its group's outcome.
type Answer struct {
	Name      string           `json:"name"`
	Obstacles []nodeapi.Remark `json:"obstacles,omitempty"`
	Warnings  []nodeapi.Remark `json:"warnings,omitempty"`
}

// NewPreview groups the nodes that have an agent.
func NewPreview(fleet rollout.Fleet) Preview {
	preview, index := Preview{Groups: []Group{}}, map[string]int{}
	for _, node := range fleet.Nodes {
		p := node.Proposal
		switch {
		case node.State == rollout.NoAgent:
			continue
		case node.State == rollout.Stale:
			p = unanswered("stale", "the node's status is not current")
		case p.Effect == "":
			p = unanswered("no-proposal", "there is no proposed.yaml beside the config; a ConfigMap takes up to two minutes to arrive")
		}
		key := fmt.Sprintf("%q %q %q %q", p.Config, p.Effect, p.Restarts, p.Changes)
		if _, exists := index[key]; !exists {
			index[key] = len(preview.Groups)
			preview.Groups = append(preview.Groups, Group{Config: p.Config, Effect: p.Effect, Restarts: p.Restarts, Changes: append([]string{}, p.Changes...)})
		}
		group := &preview.Groups[index[key]]
		group.Nodes = append(group.Nodes, Answer{Name: node.Name, Obstacles: p.Obstacles, Warnings: p.Warnings})
	}
	slices.SortStableFunc(preview.Groups, func(a, b Group) int {
		return cmp.Or(cmp.Compare(rank(a.Effect), rank(b.Effect)), cmp.Compare(len(b.Nodes), len(a.Nodes)))
	})
	return preview
}

func unanswered(code, why string) nodeapi.Proposal {
	return nodeapi.Proposal{Effect: noAnswer, Obstacles: []nodeapi.Remark{{Code: code, Message: why}}}
}

// Preview prints each group, with what is in the way on each of its nodes.
func (t Terminal) Preview(p Preview) {
	if len(p.Groups) == 0 {
		t.line(bold, "No Node has an agent.")
	}
	for i, group := range p.Groups {
		if i > 0 {
			t.gap()
		}
		var names []string
		obstacles, warnings := remarks{}, remarks{}
		for _, node := range group.Nodes {
			names = append(names, node.Name)
			obstacles.add(node.Name, node.Obstacles)
			warnings.add(node.Name, node.Warnings)
		}
		colour, words := describeEffect(group.Effect, group.Restarts)
		t.line(colour, titled(count(len(names), "node")+" "+words, group.Config))
		t.paragraph(faint, "    ", code.Enumerate(names))
		t.changes(group.Changes)
		t.remarksByCode(yellow, "warning", warnings)
		t.remarks(red, "in the way", obstacles)
	}
}

func titled(outcome, config string) string {
	if config == "" {
		return "Proposed config: " + outcome
	}
	return fmt.Sprintf("Proposed config %.12s: %s", config, outcome)
}

func (t Terminal) changes(lines []string) {
	for _, line := range lines {
		t.line(plain, fmt.Sprintf("  - %.500s", line))
	}
}
