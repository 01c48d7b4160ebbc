package rollout

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Goal is what someone waits for.
type Goal struct {
	// Config is the ID of the config that the nodes are to have, or "" for whichever they have.
	Config string
	// Observe says whether the nodes are only to observe, or is nil if either will do.
	Observe *bool
	// Proposed waits for the nodes' answers to a proposed config, and not for a change.
	Proposed bool
}

// Counts are of the nodes that have an agent. Behind are those of the waiting ones that lack the config.
type Counts struct{ Done, Changing, Waiting, Behind, Blocked int }

// Progress is how far a fleet is with a Goal.
type Progress struct {
	Counts
	// Failure says why the goal cannot be reached until someone acts, or is "".
	Failure string
	// Doubt names a node that lacks the config or a live agent. That is a failure if it lasts.
	Doubt string
	// Wait names a node that waits for something else, and says what.
	Wait string
	// OtherMode counts the waiting nodes that have the config, but observe where they are to enforce, or the other way round.
	OtherMode int
}

// IsDone reports whether some agent has reported, and all have reached the goal.
func (p Progress) IsDone() bool {
	return p.Done > 0 && p.Changing+p.Waiting+p.Blocked == 0 && p.Failure == ""
}

// stage is how far one node is.
type stage int

const (
	done stage = iota
	changing
	waiting
	behind
	// otherMode is the stage of a node that observes where it is to enforce, or the other way round.
	otherMode
	// starting is the stage of an agent's pod that is not Ready, as for a while after an install or an upgrade.
	starting
	// absent is blocked, but often only for a moment, as while the agent is upgraded.
	absent
	blocked
)

// Progress compares the fleet with a goal.
func (s Fleet) Progress(goal Goal) Progress {
	counts, reasons, stages := map[stage]int{}, map[stage]string{}, map[string]stage{}
	for _, node := range s.Nodes {
		if node.State == NoAgent && !node.mayBeStarting {
			continue
		}
		at, why := s.stageOf(node, goal)
		if counts[at]++; counts[at] == 1 {
			reasons[at] = node.Name + " " + why
		}
		stages[node.Name] = at
	}
	if len(stages) == 0 {
		reasons[behind] = "no Node has an agent"
	}
	p := Progress{
		Counts: Counts{
			Done: counts[done], Changing: counts[changing], Waiting: counts[waiting] + counts[behind] + counts[otherMode] + counts[starting],
			Behind: counts[behind], Blocked: counts[absent] + counts[blocked],
		},
		Doubt: cmp.Or(reasons[absent], reasons[starting], reasons[behind], reasons[otherMode]), Wait: reasons[waiting], OtherMode: counts[otherMode],
	}
	switch {
	case !goal.Proposed && s.staysHalted(stages):
		p.Failure = "the rollout has halted: " + s.Halted
	case counts[blocked] > 0:
		p.Failure = reasons[blocked]
	case counts[absent] > 0 && p.Changing+p.Waiting == 0:
		p.Failure = reasons[absent]
	}
	return p
}

// staysHalted reports false for the halt of a node that is on its way to a config which may mend it.
func (s Fleet) staysHalted(stages map[string]stage) bool {
	for holder, forRollback := range s.haltedBy {
		if at, isListed := stages[holder]; !forRollback || !isListed || at == done || at >= absent {
			return true
		}
	}
	return false
}

// stageOf also says why, for a node that is neither done nor changing.
func (s Fleet) stageOf(n NodeStatus, goal Goal) (stage, string) {
	said := fmt.Sprintf("is %.20s: %s", n.State, n.Reason)
	switch {
	case n.State == NoAgent:
		return starting, "has an agent whose pod is not Ready, and that has reported nothing"
	case n.State == Stale && n.mayBeStarting:
		return starting, said
	case n.State == Stale:
		return absent, said
	case goal.Proposed:
		return proposalStage(n.Proposal, goal.Config)
	case n.State == nodeapi.KubeletDown:
		return blocked, said
	case n.Rejected.Cause != "" && (goal.Config == "" || n.Rejected.Config == goal.Config):
		return blocked, "has rejected the config: " + n.Rejected.Cause
	case goal.Config != "" && n.Config != goal.Config:
		return behind, fmt.Sprintf("has the config %.20s, and not %s", cmp.Or(n.Config, "of no file"), goal.Config)
	case goal.Observe != nil && *goal.Observe != (n.State == nodeapi.Observing):
		return otherMode, fmt.Sprintf("does not run with observe: %t", *goal.Observe)
	case n.State == nodeapi.RolledBack || n.State == nodeapi.Blocked:
		return blocked, said
	case goal.Observe != nil && (n.State == nodeapi.Paused || n.State == nodeapi.Observing && n.Code != ""):
		return blocked, said
	case n.State == nodeapi.Applying || slices.Contains(s.Restarting, n.Name) || n.IsDone() && s.haltedBy[n.Name]:
		return changing, ""
	case n.FallsShort && n.Handover == "":
		// The others go on, so this is a failure only once they are done.
		return absent, said
	case n.State == nodeapi.Pending || n.Handover != "":
		return waiting, said
	}
	return done, ""
}

func proposalStage(p nodeapi.Proposal, config string) (stage, string) {
	switch {
	case p.Effect == "" || config != "" && p.Config != config:
		return behind, "does not have the proposed config"
	case p.Effect == nodeapi.WouldRefuse && len(p.Obstacles) > 0:
		// The other nodes' answers are worth waiting for.
		return absent, fmt.Sprintf("would refuse it: %s: %s", p.Obstacles[0].Code, p.Obstacles[0].Message)
	}
	return done, ""
}
