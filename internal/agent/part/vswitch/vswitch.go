// Package vswitch is the part that holds the CPUs on which Open vSwitch's poll threads spin. It changes nothing.
package vswitch

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

const (
	program = "ovs-vswitchd"
	runDir  = "/run/openvswitch"
)

// Record is empty, since the part has nothing to undo.
type Record struct{}

// Part is the node's switch.
type Part struct {
	plan.Repeatable[Record]
	// pids are those of the switch and of its monitor when they were last seen, and spare the scan of all processes.
	pids []int
}

// Name implements plan.Part.
func (*Part) Name() string { return "switch" }

// Standing implements plan.Part.
func (*Part) Standing(Record) plan.Standing { return plan.Standing{} }

// Observed is the switch at one moment.
type Observed struct {
	*plan.Snapshot
	part   *Part
	polled func() (cpuset.CPUSet, error)
}

// Observe implements plan.Part.
func (p *Part) Observe(_ context.Context, s *plan.Snapshot, _ plan.Tx[Record]) (plan.Observed, Record) {
	return p.observe(s), Record{}
}

func (p *Part) observe(s *plan.Snapshot) *Observed {
	o := &Observed{Snapshot: s, part: p}
	o.polled = sync.OnceValues(o.readPolled)
	return o
}

// Survey implements plan.Holder.
func (p *Part) Survey(s *plan.Snapshot, _ Record) layout.Survey {
	cpus, unseen := p.observe(s).polled()
	return layout.Survey{Holdings: []layout.Holding{{Role: cpupool.RoleDPDK, CPUs: cpus, Source: "the poll threads of Open vSwitch"}}, Unseen: unseen}
}

// Uses implements plan.Holder.
func (p *Part) Uses(s *plan.Snapshot, _ Record) []layout.Use {
	cpus, unseen := p.observe(s).polled()
	return []layout.Use{{Role: cpupool.RoleDPDK, Pins: []cpupool.Pin{layout.PinsOf(layout.Switch, cpus)}, Unseen: unseen}}
}

func isSwitch(p *census.Process) bool { return p != nil && p.Name == program }

func (o *Observed) findSwitch() ([]*census.Process, error) {
	var found []*census.Process
	for _, pid := range o.part.pids {
		if known, _ := o.Census.Process(pid).Get(); isSwitch(known) {
			found = append(found, known)
		}
	}
	if len(found) > 0 && len(found) == len(o.part.pids) {
		return found, nil
	}
	processes, unseen := o.Census.Processes().Get()
	found, o.part.pids = nil, nil
	for _, p := range processes {
		if isSwitch(p) && !p.IsTenants() {
			found, o.part.pids = append(found, p), append(o.part.pids, p.PID)
		}
	}
	return found, unseen
}

func (o *Observed) readPolled() (cpuset.CPUSet, error) {
	processes, unseen := o.findSwitch()
	var polled []census.CPUList
	for _, p := range processes {
		threads, err := p.Threads().Get()
		unseen = cmp.Or(unseen, err)
		for _, t := range threads {
			if strings.HasPrefix(t.Name, "pmd") && t.CPUs.Size() == 1 {
				polled = append(polled, t.CPUList)
			}
		}
	}
	return census.Union(polled...), unseen
}

// Holds implements plan.Observed.
func (o *Observed) Holds() plan.Claim {
	cpus, unseen := o.polled()
	return plan.Claim{Tenant: layout.Switch, CPUs: cpus, Unseen: unseen, Why: func(to layout.Tenant, wanted plan.Share) finding.Finding {
		if unseen != nil {
			return plan.Unseen("where Open vSwitch's poll threads run", unseen)
		}
		return refuse(wanted.CPUs, to)
	}}
}

const remedy = "Put those CPUs into a pool with the role dpdk, or move the threads with Open vSwitch's pmd-cpu-mask."

func refuse(cpus cpuset.CPUSet, to layout.Tenant) finding.Finding {
	return code.PollThreadPinned.Error(fmt.Sprintf("CPUs %s are to go to %s, and poll threads of Open vSwitch spin there", cpus, to), remedy)
}

// Plan has no steps. It refuses a poll thread's CPU for guests also where Nova has every CPU so far, and so takes none.
func (o *Observed) Plan(want *layout.Layout, _ plan.Rivals) plan.Proposal {
	// Without a sign of the switch, an idle round does not look for it.
	if want == nil || !want.IsNew && len(o.part.pids) == 0 && !o.Host.Exists(runDir) {
		return plan.Proposal{}
	}
	polled, _ := o.polled()
	applied := &layout.Layout{Pools: layout.Recorded(o.Applied)}
	if taken := polled.Intersection(want.CPUsOf(layout.Guests)).Difference(applied.CPUsOf(layout.Guests)); !taken.IsEmpty() {
		return plan.Proposal{Findings: finding.List{refuse(taken, layout.Guests)}}
	}
	if shared := polled.Intersection(want.CPUsOf(layout.Pods).Union(want.CPUsOf(layout.Guests))); !shared.IsEmpty() {
		return plan.Proposal{Findings: finding.List{code.CPUsPromisedTwice.Warning(
			fmt.Sprintf("poll threads of Open vSwitch spin on CPUs %s, which are in the pools of pods or guests", shared), remedy)}}
	}
	return plan.Proposal{}
}

// Ongoing implements plan.Observed.
func (o *Observed) Ongoing() plan.Ongoing { return plan.Ongoing{} }

// Status implements plan.Observed.
func (o *Observed) Status() plan.Status { return plan.Status{} }
