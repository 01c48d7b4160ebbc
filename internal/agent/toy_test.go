package agent_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

// toy is a third tenant: a switch that polls on the CPUs in one file, and that has no other file of the agent's behind it.
type toy struct{ plan.Repeatable[toyRecord] }

// The switch is told its CPUs in the first file, and lists those that it cannot leave in the second.
const toyCPUs, toyBusy = "/etc/toy/cpus", "/run/toy/busy"

type toyRecord struct {
	CPUs string `json:"cpus,omitempty"`
}

func (toy) Name() string { return "toy" }

func (toy) Standing(toyRecord) plan.Standing { return plan.Standing{} }

func (toy) Observe(_ context.Context, s *plan.Snapshot, tx plan.Tx[toyRecord]) (plan.Observed, toyRecord) {
	told, unseenCPUs := s.Host.Read(toyCPUs)
	busy, unseenBusy := s.Host.Read(toyBusy)
	return toySeen{s, tx, layout.CPUs(string(told)), layout.CPUs(string(busy)), errors.Join(unseenCPUs, unseenBusy)}, tx.Record()
}

type toySeen struct {
	*plan.Snapshot
	tx         plan.Tx[toyRecord]
	told, busy cpuset.CPUSet
	unseen     error
}

func (toySeen) Ongoing() plan.Ongoing { return plan.Ongoing{} }

func (toySeen) Status() plan.Status { return plan.Status{Watch: []string{toyBusy}} }

func (o toySeen) Holds() plan.Claim {
	return plan.Claim{Tenant: layout.Switch, CPUs: o.told.Union(o.busy), Unseen: o.unseen, Why: func(to layout.Tenant, wanted plan.Share) finding.Finding {
		return finding.Error("toy-holds-cpus", fmt.Sprintf("CPUs %s cannot go to %s yet", wanted.CPUs, to), "Wait.")
	}}
}

func (o toySeen) Plan(want *layout.Layout, _ plan.Rivals) plan.Proposal {
	var wanted cpuset.CPUSet
	if want != nil {
		wanted = want.CPUsOf(layout.Switch)
	}
	var p plan.Proposal
	if lost := o.told.Difference(wanted); !lost.IsEmpty() {
		p.Steps = append(p.Steps, plan.Step{ID: "toy: shrink", Phase: plan.Shrink, Needs: plan.Turn, Frees: lost.Difference(o.busy), Do: o.tell(o.told.Difference(lost))})
	}
	if gained := wanted.Difference(o.told); !gained.IsEmpty() {
		p.Steps = append(p.Steps, plan.Step{ID: "toy: grow", Phase: plan.Grow, Needs: plan.Turn, Takes: gained, Do: o.tell(wanted)})
	}
	return p
}

func (o toySeen) tell(cpus cpuset.CPUSet) func(context.Context) error {
	return func(context.Context) error {
		if err := o.tx.Save(toyRecord{cpus.String()}); err != nil {
			return err
		}
		if cpus.IsEmpty() {
			return o.Host.Remove(toyCPUs)
		}
		return o.Host.Write(toyCPUs, strings.NewReader(cpus.String()), 0o644)
	}
}

// withToy is the one line that it takes.
func withToy(a *agent.Agent) []plan.Registered {
	return append(agent.BuiltInParts(a), plan.Register(toy{}))
}

func TestAThirdTenantKeepsTheContract(t *testing.T) {
	partrig.Contract(t, func(n *partrig.Node) plan.Part[toyRecord] {
		n.Write(config.DefaultPath, "roles: {vm: dpdk}")
		n.Write(toyBusy, "")
		return toy{}
	}, toyCPUs, toyBusy)
}

func TestAThirdTenant(t *testing.T) {
	const (
		onSwitch = `{"platform": "0,8", "default": "1-3,9-11", "dpdk": "4-5,12-13", "vm": "6-7,14-15"}`
		onPods   = `{"platform": "0,8", "default": "1-4,9-12", "dpdk": "5,13", "vm": "6-7,14-15"}`
		onGuests = `{"platform": "0,8", "default": "1-3,9-11", "dpdk": "5,13", "vm": "4,6-7,12,14-15"}`
	)
	runToy := func(name string, test func(t *testing.T, r *rig, edit func(pools string) *outcome.Outcome)) {
		inFleet(t, name, func(t *testing.T, r *rig) {
			r.equip = func(a *agent.Agent) { a.Parts = withToy }
			edit := func(pools string) *outcome.Outcome {
				r.Write(config.DefaultFacts, pools)
				return r.apply(toNovaFile)
			}
			r.must(edit(onSwitch))
			r.wantFile(toyCPUs, "4-5,12-13")
			r.wantRecord(`"toy": {`)
			test(t, r, edit)
		})
	}
	runToy("pods get its core once it has let go", func(_ *testing.T, r *rig, edit func(string) *outcome.Outcome) {
		r.Write(toyBusy, "4")
		r.wantFinding(edit(onPods), "toy-holds-cpus", "CPUs 4 cannot go to pods")
		r.wantRunning("6")
		r.Remove(toyBusy)
		r.must(edit(onPods))
		r.wantFile(toyCPUs, "5,13")
		r.wantRunning("8")
		r.wantNoSlot()
	})
	runToy("and so do guests", func(t *testing.T, r *rig, edit func(string) *outcome.Outcome) {
		r.Write(toyBusy, "4")
		before := r.Read(novaFile)
		r.wantFinding(edit(onGuests), "toy-holds-cpus", "CPUs 4 cannot go to Nova")
		r.wantFile(novaFile, before)
		r.Remove(toyBusy)
		if r.must(edit(onGuests)); !strings.Contains(r.Read(novaFile), "4,6-7,12,14-15") {
			t.Errorf("Nova has %s", r.Read(novaFile))
		}
	})
	runToy("it gets no core that pods still have", func(_ *testing.T, r *rig, edit func(string) *outcome.Outcome) {
		r.must(edit(onPods))
		r.addPod("large", "7")
		r.wantFinding(edit(onSwitch), "pods-do-not-fit")
		r.wantFile(toyCPUs, "5,13")
	})
	runToy("it waits for its turn", func(_ *testing.T, r *rig, edit func(string) *outcome.Outcome) {
		r.holdSlot(0, "revision x was rolled back")
		r.wantFinding(edit(onGuests), "rollout-halted")
		r.wantFile(toyCPUs, "4-5,12-13")
	})
	runToy("revert takes it away", func(t *testing.T, r *rig, _ func(string) *outcome.Outcome) {
		r.must(r.agent(toNovaFile).Revert(t.Context()))
		r.wantFile(toyCPUs, "")
	})
}

func TestOnlyOneFileOfTheLoopNamesAPart(t *testing.T) {
	names, err := filepath.Glob("*.go")
	check(t, err)
	part := regexp.MustCompile(`(?i)nova|fence|irq|agent/part/`)
	var naming []string
	for _, name := range names {
		text, err := os.ReadFile(name)
		check(t, err)
		if !strings.HasSuffix(name, "_test.go") && part.Match(text) {
			naming = append(naming, name)
		}
	}
	if !slices.Equal(naming, []string{"parts.go"}) {
		t.Errorf("these files name a part: %v", naming)
	}
}
