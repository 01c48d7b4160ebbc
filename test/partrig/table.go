package partrig

import (
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Case is one situation, and what a part plans in it.
type Case struct {
	// IsFresh leaves the part as it was found. Otherwise it has first reached Pools.
	IsFresh bool
	// Change brings the situation about.
	Change   func(*Node)
	IsRevert bool
	// Steps describes each by its phase, its need, and the CPUs that it takes and frees, as in
	// "shrink in turn -4,12; grow +5". Findings lists their codes, with a ! after each error.
	Steps, Findings string
}

// Widen is the Change that gives pods a core of the guests'.
func Widen(n *Node) { n.SetPools(WiderPools) }

// Table checks a part's Plan in each situation.
func Table[R any](t *testing.T, subject Subject[R], cases map[string]Case) {
	for name, c := range cases {
		run(t, name, subject, func(t *testing.T, r *rig[R]) {
			if !c.IsFresh {
				r.settle(false)
			}
			if c.Change != nil {
				c.Change(r.Node)
			}
			_, _, proposal := r.look(c.IsRevert)
			if got := describeSteps(proposal.Steps); got != c.Steps {
				t.Errorf("the steps are %q, want %q", got, c.Steps)
			}
			if got := describeFindings(proposal.Findings); got != c.Findings {
				t.Errorf("the findings are %q, want %q: %v", got, c.Findings, proposal.Findings)
			}
		})
	}
}

func describeSteps(steps []plan.Step) string {
	var all []string
	for _, step := range steps {
		text := step.Phase.String() + map[plan.Need]string{plan.Turn: " in turn", plan.Closure: " while closed"}[step.Needs]
		if !step.Takes.IsEmpty() {
			text += " +" + step.Takes.String()
		}
		if !step.Frees.IsEmpty() {
			text += " -" + step.Frees.String()
		}
		all = append(all, text)
	}
	return strings.Join(all, "; ")
}

func describeFindings(found finding.List) string {
	var all []string
	for _, f := range found {
		all = append(all, f.Code+map[finding.Severity]string{finding.SeverityError: "!"}[f.Severity])
	}
	return strings.Join(all, " ")
}
