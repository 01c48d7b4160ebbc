package kubelet

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Holds returns what pods have been promised. A count names no CPUs, so it
// stands for the default pool that it was worked out from.
func (o *Observed) Holds() plan.Claim {
	held := layout.Recorded(o.Applied).CPUs(cpupool.RoleDefault)
	if u := o.unverified(); u != nil {
		held = held.Union(layout.Recorded(u.Applied).CPUs(cpupool.RoleDefault))
	}
	isUnsure := o.running == nil && o.Kubelet.HasRunPods()
	if r := o.running; r != nil {
		isUnsure = r.Runtime.Allocatable > cpupool.Count(held) || o.isUnproven(r.Runtime)
		held = held.Union(layout.CPUs(r.Runtime.PodCPUs))
	}
	if isUnsure {
		held = o.Topology.Present
	}
	return plan.Claim{Tenant: layout.Pods, CPUs: held, Memory: ram.Anywhere(o.heldMemory()), Vacate: o.vacate}
}

// vacate has nothing to do, since it is the fence that keeps pods off a CPU, and the gates find those that are pinned there.
func (o *Observed) vacate(cpus cpuset.CPUSet) plan.Proposal {
	if o.Kubelet.Config.CPU().Strict && (o.Last == nil || !o.Last.Fences.Has(config.FencePods)) {
		return plan.Proposal{Findings: finding.List{code.NoRoomToSwap.Error(
			fmt.Sprintf("pods must leave CPUs %s before they get others, and kubelet alone does both in one restart", cpus),
			"Add pods to the fence setting first, or move the CPUs in two changes.")}}
	}
	return plan.Proposal{}
}

// Ongoing returns nothing, since a change of kubelet ends within its step.
func (o *Observed) Ongoing() plan.Ongoing { return plan.Ongoing{} }

// Plan returns the steps that bring kubelet to a layout.
func (o *Observed) Plan(want *layout.Layout, _ plan.Rivals) plan.Proposal {
	if want != nil {
		return o.planTarget(o.target(want))
	}
	var p plan.Proposal
	// Where the agent has changed nothing, no fault of kubelet's config is its business.
	if len(o.edits()) > 0 {
		p = o.planTarget(o.target(nil))
		p.Findings = code.Join(o.Kubelet.Findings, p.Findings)
	}
	p.Findings = append(p.Findings, o.checkForgotten()...)
	return p
}

func (o *Observed) planTarget(t *target) plan.Proposal {
	if t.next == nil {
		// Kubelet would not load the result. The step shows what that would have been.
		refuse := func(context.Context) error { return code.Join(t.hazards, o.Kubelet.Findings).Errors()[0] }
		return plan.Proposal{Findings: t.hazards, Steps: []plan.Step{{ID: "kubelet: write", Phase: plan.Restart, Changes: t.writes, Do: refuse}}}
	}
	p := plan.Proposal{
		Findings: slices.Concat(t.hazards, o.checkSuitability(t), o.checkSplit(t), o.checkPages(t), o.checkFight(t), o.adviseDropIn(t)),
	}
	switch {
	case t.isDue():
		p.Findings = append(p.Findings, o.checkGates(t)...)
	case o.isUnproven(t.runtime):
		p.Findings = append(p.Findings, code.RunningUnknown.Warning(
			"kubelet's files changed after it started, so the agent cannot tell whether it runs with them",
			"Restart kubelet once. With reserve: count it is enough for the agent to reach the API server."))
	}
	// Until the files are written, a restart would change nothing.
	if t.restartRequired && !o.restarts(t) && len(t.writes) == 0 {
		p.Findings = append(p.Findings, code.RestartDue.Warning("kubelet does not run with the planned values, and the agent does not restart it, because restart is set to never",
			"Restart "+o.Kubelet.Unit+" when it suits you."))
	}
	p.Steps = o.steps(t)
	if o.restarts(t) && !t.isNew && len(t.writes) > 0 && len(t.asides()) == 0 && o.unverified() == nil {
		// Someone has restarted kubelet without the keys. They go back for its next start.
		p.Restore = []plan.Step{o.writeStep(t)}
	}
	return p
}

func (o *Observed) steps(t *target) []plan.Step {
	var steps []plan.Step
	var step plan.Step
	switch {
	case o.restarts(t):
		if u := o.unverified(); u != nil {
			steps = append(steps, o.undoUnverified(u))
		}
		step = o.restartStep(t)
	case len(t.writes) > 0 || len(t.asides()) > 0:
		step = o.writeStep(t)
	case t.layout != nil && o.needsRecord(t):
		step = o.recordStep(t)
	default:
		return nil
	}
	if t.layout != nil {
		pool := t.layout.Pools.CPUs(cpupool.RoleDefault)
		if o.Applied != nil || !o.onlyPromisesLess(t) {
			step.Takes = pool.Difference(layout.Recorded(o.Applied).CPUs(cpupool.RoleDefault))
		}
		if o.takesEffect(t) {
			step.Frees = o.Topology.Present.Difference(pool)
		}
	}
	if split := t.split(); split != nil {
		if split.Default.Exceeds(o.Kubelet.OfferedMemory()) {
			step.Leaves = ram.Anywhere(split.VM)
		}
		if o.takesEffect(t) {
			step.Keeps = ram.Anywhere(split.Default)
		}
	}
	return append(steps, step)
}

// onlyPromisesLess reports whether a first target gives pods nothing that they lack today. They can run
// on any CPU so far, so a lower count moves nothing, and need not wait for whoever else has those CPUs.
func (o *Observed) onlyPromisesLess(t *target) bool {
	today := o.Kubelet.RuntimeOf(o.Kubelet.Config)
	if o.running != nil {
		today = o.running.Runtime
	}
	return !t.runtime.Static && t.runtime.Allocatable <= today.Allocatable
}

// takesEffect reports whether pods will provably have no more than the target gives them, once its step is taken.
func (o *Observed) takesEffect(t *target) bool {
	if o.running == nil {
		return !o.Kubelet.HasRunPods()
	}
	return o.restarts(t) || !t.restartRequired && !o.isUnproven(t.runtime)
}

// isRepair reports whether the target only makes the files say what was applied and what runs, and can do so safely.
func (o *Observed) isRepair(t *target) bool {
	return t.next != nil && !t.isNew && !t.restartRequired && !o.Stops(t.hazards) && !o.Stops(o.checkFight(t)) && !o.Stops(o.checkCgroups(t))
}

func (o *Observed) journal(t *target) *change.Journal {
	j := &change.Journal{Attempt: o.attempt(t), Files: slices.Clone(t.writes), Checkpoint: t.checkpoint, Owned: t.owned}
	if t.record != nil {
		j.Revision, j.Applied = t.record.Revision, new(*t.record)
	}
	if o.splitsMemory(t) {
		j.Memory, j.MemoryCheckpoint = new(t.memory), t.memoryCheckpoint
	}
	return j
}

// summary describes the target's work on files, followed by more.
func summary(t *target, more ...string) string {
	var parts []string
	for _, f := range t.writes {
		verb := "write "
		if f.After == nil {
			verb = "remove "
		}
		parts = append(parts, verb+f.Path)
	}
	for _, f := range t.asides() {
		parts = append(parts, "set "+f.Path+" aside")
	}
	return strings.Join(append(parts, more...), ", ")
}

func (o *Observed) writeStep(t *target) plan.Step {
	step := plan.Step{ID: "kubelet: write", Summary: summary(t), Phase: plan.Restart, Changes: t.writes}
	if o.isRepair(t) {
		step.ID, step.Phase = "kubelet: repair", plan.Repair
	}
	if t.restartRequired {
		step.Restarts = "kubelet" + plan.ByHand
	}
	if o.undoesOthers(t) {
		step.Contests = t.writes[0].Path
	}
	step.Do = func(ctx context.Context) error {
		j := o.journal(t)
		if t.restartRequired {
			j.Unverified = o.undoRecord(t)
		}
		return o.apply(ctx, t, j)
	}
	return step
}

func (o *Observed) restartStep(t *target) plan.Step {
	j, online := o.journal(t), o.Topology.Online
	j.Restart = &change.Restart{
		Unit: o.Kubelet.Unit, BootID: o.BootID, Old: *o.running, New: t.runtime, Capacity: cpupool.Count(online),
		OldAllocatable: o.Kubelet.Config.CPU().Allocatable(online), OldHealthURL: o.healthURL(o.Kubelet.Config), NewHealthURL: o.healthURL(t.next),
		Kubeconfig: o.Kubelet.PathFlag("kubeconfig"), WasReady: kube.IsReady(o.Node), Settle: o.Settings.Settle, Timeout: o.Settings.VerifyTimeout,
	}
	verify := "verify allocatable CPU " + t.runtime.Allocatable.String()
	if o.splitsMemory(t) {
		verify += " and memory " + t.memory.Allocatable.String()
	}
	return plan.Step{
		ID: "kubelet: restart", Summary: summary(t, "restart "+o.Kubelet.Unit, verify),
		Phase: plan.Restart, Needs: plan.Closure, Restarts: "kubelet", Changes: t.writes,
		Check: func(ctx context.Context) error {
			return cmp.Or(o.runner.Preflight(ctx, j.Restart), o.checkMemoryAgain(t))
		},
		Do: func(ctx context.Context) error {
			j.Expect(o.survivors(t))
			j.Limits = o.raisedLimits(t)
			return o.apply(ctx, t, j)
		},
	}
}

func (o *Observed) apply(ctx context.Context, t *target, j *change.Journal) error {
	if err := o.runner.Apply(ctx, j, func() error { return o.checkLastCheckpoints(ctx, t) }); err != nil {
		return err
	}
	record := o.runner.Tx.Record()
	if j.Restart == nil {
		record.Running = cmp.Or(o.startedMeanwhile(t), record.Running)
	}
	if o.undoesOthers(t) {
		record.Repairs = append(state.LastHour(record.Repairs, o.Now), o.Now)
	}
	o.runner.Tx.Note(record)
	return nil
}

// healthURL returns "" where the port is off, or is not that of this machine.
func (o *Observed) healthURL(c *kubeletcfg.Config) string {
	port := cmp.Or(c.Get("healthzPort").Value, "10248")
	if o.Settings.KubeletHealthURL != "" || !o.Host.Live || port == "0" {
		return o.Settings.KubeletHealthURL
	}
	address := c.Get("healthzBindAddress").Value
	if ip := net.ParseIP(address); ip == nil || ip.IsUnspecified() {
		address = "127.0.0.1"
	}
	return "http://" + net.JoinHostPort(address, port) + "/healthz"
}
