package plan_test

import (
	"io/fs"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// part has fixed steps for the wanted layout and for the last.
type part struct {
	claim                 plan.Claim
	wanted, last, restore []plan.Step
	findings              finding.List
	ongoing               plan.Ongoing
}

var want, last = &layout.Layout{}, &layout.Layout{}

func (p part) Holds() plan.Claim { return p.claim }

func (p part) Ongoing() plan.Ongoing { return p.ongoing }

func (p part) Plan(l *layout.Layout, _ plan.Rivals) plan.Proposal {
	if l == last {
		return plan.Proposal{Steps: p.last, Restore: p.restore}
	}
	return plan.Proposal{Steps: p.wanted, Findings: p.findings}
}

func (p part) Status() plan.Status { return plan.Status{} }

func ids(steps []plan.Step) string {
	var all []string
	for _, step := range steps {
		all = append(all, step.ID)
	}
	return strings.Join(all, " ")
}

// Pods have CPU 1 and guests CPU 2, and the two are to swap.
func TestMake(t *testing.T) {
	one, two := cpuset.New(1), cpuset.New(2)
	fault := func(name string) finding.List { return finding.List{finding.Error(name, "", "")} }
	for name, c := range map[string]struct {
		change  func(goal *plan.Goal, pods, guests *part)
		steps   string
		finding string
	}{
		"each giver goes before its taker": {func(*plan.Goal, *part, *part) {}, "repair shrink restart grow", ""},
		"a CPU that a rival keeps is waited for": {
			func(_ *plan.Goal, _, guests *part) { guests.wanted[1].Frees = cpuset.New() }, "repair shrink", "nova-holds-cpus"},
		"unless that is overridden": {func(goal *plan.Goal, _, guests *part) {
			guests.wanted[1].Frees, goal.Overrides = cpuset.New(), code.Overrides{"nova-holds-cpus"}
		}, "repair shrink restart grow", "nova-holds-cpus"},
		"a rival that gives no reason holds it back too": {
			func(_ *plan.Goal, pods, _ *part) { pods.wanted[0].Frees = cpuset.New() }, "repair shrink restart", ""},
		"parts of one side are no rivals": {func(_ *plan.Goal, _, guests *part) {
			guests.claim.Tenant, guests.wanted[1].Frees = layout.Pods, cpuset.New()
		}, "repair shrink restart grow", ""},
		"a wait leaves only repairs": {
			func(_ *plan.Goal, pods, _ *part) { pods.findings = fault("pods-unknown") }, "repair", "pods-unknown"},
		"a refusal also restores the last layout": {
			func(_ *plan.Goal, pods, _ *part) { pods.findings = fault("pods-do-not-fit") }, "repair restore", "pods-do-not-fit"},
		"but not with a CPU that a rival holds": {func(_ *plan.Goal, pods, _ *part) {
			pods.findings, pods.claim.CPUs = fault("rolled-back"), one.Union(two)
		}, "repair", "rolled-back"},
		"input that cannot be used is a refusal": {
			func(goal *plan.Goal, _, _ *part) { goal.Unknown, goal.Findings = true, fault("facts-invalid") }, "repair restore", "facts-invalid"},
		"a pause leaves nothing": {func(goal *plan.Goal, _, _ *part) { goal.Findings = fault("paused") }, "", "paused"},
	} {
		goal := plan.Goal{Want: want, Last: last}
		pods := part{
			claim:  plan.Claim{Tenant: layout.Pods, CPUs: one},
			wanted: []plan.Step{{ID: "restart", Phase: plan.Restart, Needs: plan.Closure, Takes: two, Frees: one}},
			last:   []plan.Step{{ID: "repair", Phase: plan.Repair}, {ID: "restart for the last", Phase: plan.Restart}},
		}
		guests := part{
			claim:   plan.Claim{Tenant: layout.Guests, CPUs: two, Why: func(layout.Tenant, plan.Share) finding.Finding { return fault("nova-holds-cpus")[0] }},
			wanted:  []plan.Step{{ID: "grow", Phase: plan.Grow, Takes: one}, {ID: "shrink", Phase: plan.Shrink, Frees: two}},
			restore: []plan.Step{{ID: "restore", Phase: plan.Grow, Takes: two}},
		}
		c.change(&goal, &pods, &guests)
		p := plan.Make(goal, []plan.Observed{pods, guests})
		if got := ids(p.Steps); got != c.steps || (c.finding == "") != (len(p.Findings) == 0) || c.finding != "" && !p.Findings.Has(c.finding) {
			t.Errorf("%s: got %q with %v", name, got, p.Findings)
		}
	}
}

// Pods have CPU 1 and the switch CPU 2, which it can leave only as it takes another.
func TestASwap(t *testing.T) {
	one, two := cpuset.New(1), cpuset.New(2)
	waits := func(layout.Tenant, plan.Share) finding.Finding { return finding.Error("fence-holds-cpus", "", "") }
	for name, c := range map[string]struct {
		change         func(pods, guests *part)
		steps, finding string
	}{
		"pods make way": {func(_, _ *part) {}, "vacate swap restart", ""},
		"but not while another rival is in the way": {func(_, guests *part) { guests.claim.CPUs = one }, "", "fence-holds-cpus"},
		"nor if they cannot": {func(pods, _ *part) {
			pods.claim.Vacate = func(cpuset.CPUSet) plan.Proposal {
				return plan.Proposal{Findings: finding.List{finding.Error("no-room-to-swap", "", "")}}
			}
		}, "", "no-room-to-swap"},
		"nor if they cannot tell what they hold": {func(pods, _ *part) { pods.claim.Unseen = fs.ErrPermission }, "", "fence-holds-cpus"},
	} {
		vacate := func(cpus cpuset.CPUSet) plan.Proposal {
			return plan.Proposal{Steps: []plan.Step{{ID: "vacate", Phase: plan.Grow, Frees: cpus}}}
		}
		pods := part{
			claim:  plan.Claim{Tenant: layout.Pods, CPUs: one, Why: waits, Vacate: vacate},
			wanted: []plan.Step{{ID: "restart", Phase: plan.Restart, Takes: two, Frees: one}},
		}
		guests := part{claim: plan.Claim{Tenant: layout.Guests, Why: waits}}
		swapper := part{claim: plan.Claim{Tenant: layout.Switch, CPUs: two}, wanted: []plan.Step{{ID: "swap", Phase: plan.Swap, Takes: one, Frees: two}}}
		c.change(&pods, &guests)
		p := plan.Make(plan.Goal{Want: want}, []plan.Observed{pods, guests, swapper})
		if got := ids(p.Steps); got != c.steps || (c.finding == "") != (len(p.Findings) == 0) || c.finding != "" && !p.Findings.Has(c.finding) {
			t.Errorf("%s: got %q with %v", name, got, p.Findings)
		}
	}
}

func TestNext(t *testing.T) {
	p := plan.Plan{Steps: []plan.Step{{ID: "a", Phase: plan.Repair}, {ID: "b", Phase: plan.Repair}, {ID: "c", Phase: plan.Shrink}, {ID: "d", Phase: plan.Grow}}}
	for _, c := range []struct {
		tried  string
		failed bool
		want   string
	}{{"", false, "a"}, {"a", true, "b"}, {"ab", false, "c"}, {"ab", true, ""}, {"abc", false, ""}} {
		tried := map[string]bool{}
		for _, id := range c.tried {
			tried[string(id)] = true
		}
		if step, ok := p.Next(tried, c.failed); step.ID != c.want || ok != (c.want != "") {
			t.Errorf("%+v: got %q", c, step.ID)
		}
	}
}

func TestNoRepairTakesWhatAFailedStepWasToFree(t *testing.T) {
	p := plan.Plan{Steps: []plan.Step{
		{ID: "failed", Frees: cpuset.New(1), Keeps: ram.Anywhere(ram.GiB)},
		{ID: "takes its CPU", Takes: cpuset.New(1), Frees: cpuset.New(2)},
		{ID: "takes the CPU of that", Takes: cpuset.New(2)},
		{ID: "takes its memory", Leaves: ram.Anywhere(ram.GiB)},
		{ID: "takes another", Takes: cpuset.New(3)},
	}}
	if step, _ := p.Next(map[string]bool{"failed": true}, true); step.ID != "takes another" {
		t.Errorf("the next step %s", step.ID)
	}
}

func TestOngoingWork(t *testing.T) {
	for name, c := range map[string]struct {
		keepsTurn      bool
		finding, steps string
	}{
		"goes before the steps towards the layout": {false, "", "ongoing shrink"},
		"goes on while new input is refused":       {false, "facts-invalid", "ongoing"},
		"stops for a pause":                        {false, "paused", ""},
		"unless it has the node's turn":            {true, "paused", "ongoing"},
	} {
		goal := plan.Goal{Want: want}
		if c.finding != "" {
			goal.Findings = finding.List{finding.Error(c.finding, "", "")}
		}
		p := plan.Make(goal, []plan.Observed{part{
			wanted:  []plan.Step{{ID: "shrink", Phase: plan.Shrink}},
			ongoing: plan.Ongoing{Steps: []plan.Step{{ID: "ongoing", Phase: plan.Grow}}, KeepsTurn: c.keepsTurn, Closing: &plan.Step{ID: "close"}},
		}})
		if ids(p.Steps) != c.steps || ids(p.Closing) != "close" {
			t.Errorf("%s: got %q, closed by %q", name, ids(p.Steps), ids(p.Closing))
		}
	}
}
