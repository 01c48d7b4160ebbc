package agent

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// The lengths to which the Node's status cuts messages. An obstacle lists pods or guests.
const (
	warningLength  = 250
	obstacleLength = 900
	mostChanges    = 16
)

// proposed is the last answer to a proposed config, with what it was worked out from.
type proposed struct {
	answer nodeapi.Proposal
	data   []byte
	status nodeapi.Status
	at     time.Time
}

// Propose returns what the proposed config would do to the node, or the zero value if there
// is none. It changes nothing. Known are the findings of the config in force.
func (a *Agent) Propose(ctx context.Context, known finding.List) nodeapi.Proposal {
	return a.propose(ctx, a.Settings.ReadProposal(), known)
}

// proposal is Propose for a round. It takes a look of its own, with a list of the pods, and
// so is not worked out again at each of the quick rounds of a wait.
func (r *round) proposal(ctx context.Context, o *outcome.Outcome) nodeapi.Proposal {
	file, last := r.Settings.ReadProposal(), &r.memory.proposal
	if last.data == nil || !host.Same(file.Data, last.data) || last.status != o.Status || time.Since(last.at) >= r.settings.Resync/2 {
		*last = proposed{answer: r.propose(ctx, file, o.Warnings), data: file.Data, status: o.Status, at: time.Now()}
	}
	return last.answer
}

func (a *Agent) propose(ctx context.Context, file config.Proposal, known finding.List) nodeapi.Proposal {
	if !file.Exists() {
		return nodeapi.Proposal{}
	}
	c, err := file.Load()
	if err != nil {
		return stoppedProposal(cmp.Or(c.RejectedID, c.ID), finding.List{code.SettingsInvalid.From(err, "")})
	}
	// What this look sees must not colour the agent's own rounds.
	other := *a
	other.memory = memory{connection: a.memory.connection}
	in := other.inputFor(c, nil)
	in.unattended, in.proposing = true, true
	r := other.newRound(in)
	v := r.preview(ctx)

	var changes []string
	if !v.goal.Unknown {
		changes = v.differences(r.appliedTerms())
	}
	steps := slices.Concat(v.plan.Steps, v.plan.Stopped)
	p := nodeapi.Proposal{Config: c.ID, Effect: effectOf(steps, changes), Restarts: restartsIn(steps)}
	if code.Stops(v.plan.Findings...) && awaitedRestart(v.plan) == "" {
		p = stoppedProposal(c.ID, v.plan.Findings)
	} else if v.awaitsKubelet {
		p = stoppedProposal(c.ID, finding.List{code.KubeletUnsettled.Error("no kubelet runs, so nothing shows what the config would do", "Start kubelet.")})
	}
	p.Changes = changes[:min(len(changes), mostChanges)]
	isKnown := func(f finding.Finding) bool { return known.Has(f.Code) }
	p.Warnings = code.Remarks(slices.DeleteFunc(code.Warnings(v.plan.Findings), isKnown), warningLength)
	return p
}

// awaitedRestart returns the restart that a plan waits for, if one of its own steps makes that due and nothing else is in the way.
// Such a plan is in order. Otherwise it returns "".
func awaitedRestart(p plan.Plan) string {
	isOtherObstacle := func(f finding.Finding) bool {
		c, _ := code.Named(f.Code)
		return !c.EndsWithRestart
	}
	i := slices.IndexFunc(p.Steps, func(s plan.Step) bool { return s.Phase == plan.Shrink && s.Restarts != "" })
	if obstacles := p.Findings.Errors(); i < 0 || len(obstacles) == 0 || slices.ContainsFunc(obstacles, isOtherObstacle) {
		return ""
	}
	return strings.TrimSuffix(p.Steps[i].Restarts, plan.ByHand)
}

func restartsIn(steps []plan.Step) []string {
	var programs []string
	for _, step := range steps {
		if step.Restarts != "" {
			programs = append(programs, step.Restarts)
		}
	}
	return slices.Compact(programs)
}

func stoppedProposal(id string, found finding.List) nodeapi.Proposal {
	p := nodeapi.Proposal{Config: id, Effect: nodeapi.WouldRefuse, Obstacles: obstacles(found)}
	if code.ClassOf(found...) == code.Wait {
		p.Effect = nodeapi.WouldWait
	}
	return p
}

func effectOf(steps []plan.Step, changes []string) nodeapi.Effect {
	switch {
	case slices.ContainsFunc(steps, func(s plan.Step) bool { return s.Needs > plan.Nothing }):
		return nodeapi.WouldRestart
	case len(changes) > 0 || slices.ContainsFunc(steps, func(s plan.Step) bool { return s.Summary != "" }):
		return nodeapi.WouldChange
	}
	return nodeapi.WouldKeep
}
