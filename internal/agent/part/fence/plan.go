package fence

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Holds returns the CPUs inside the fence. One that is off promises nothing, and so holds none.
func (o *Observed) Holds() plan.Claim {
	claim := plan.Claim{Tenant: layout.Pods, Why: o.explain}
	if o.isOn() {
		claim.CPUs, claim.Unseen = layout.CPUs(o.record.CPUs).Union(cmp.Or(o.wide, o).effective()), o.unseen
		claim.Vacate = o.vacate
	}
	return claim
}

// vacate leaves the check for harm to the fence's own plan, which gives those CPUs up too.
func (o *Observed) vacate(cpus cpuset.CPUSet) plan.Proposal {
	refuse := func(why string) plan.Proposal {
		return plan.Proposal{Findings: finding.List{code.NoRoomToSwap.Error(
			fmt.Sprintf("%s must leave CPUs %s before they get others, and %s", o.subject(), cpus, why), "Move the CPUs in two changes.")}}
	}
	rest := layout.CPUs(o.record.CPUs).Difference(cpus)
	switch {
	case len(o.checkRoom(rest)) > 0:
		return refuse("would have none left")
	case o.Want != nil && o.awaitsKubelet(o.Want):
		return refuse("their fence waits for a restart of kubelet that is left to you")
	}
	return plan.Proposal{Steps: []plan.Step{o.moveStep(rest)}}
}

func (o *Observed) explain(to layout.Tenant, wanted plan.Share) finding.Finding {
	if o.unseen != nil {
		return o.cannotSee()
	}
	return code.FenceHoldsCPUs.Error(fmt.Sprintf("waiting to give CPUs %s to %s: %s can still run there", wanted.CPUs, to, o.subject()),
		"The daemon goes ahead once the fence has moved.")
}

func (o *Observed) cannotSee() finding.Finding {
	return plan.Unseen("where "+o.subject()+" can run", o.unseen)
}

func (o *Observed) subject() string {
	if o.isForPods() {
		return "pods"
	}
	return "services and logins"
}

// Ongoing returns nothing, since a fence moves within its step.
func (o *Observed) Ongoing() plan.Ongoing { return plan.Ongoing{} }

// Plan returns the step that brings the fence to a layout. It follows kubelet's, so
// a change of kubelet that is rolled back has not touched the fence.
func (o *Observed) Plan(want *layout.Layout, rivals plan.Rivals) plan.Proposal {
	var p plan.Proposal
	switch {
	case o.unreadable != nil && (o.record.exists() || o.isWantedBy(want)):
		p.Findings = finding.List{code.FileUnreadable.Error(o.unreadable.Error(), "Run the agent as root, and check the file.")}
	case o.isWantedBy(want) && want.FencesAreDefault && !o.isOn():
		p = o.planByDefault(want, rivals)
	case o.isWantedBy(want):
		// A repair does not wait for the turn that it takes for a slice to join.
		p = o.planFence(want, rivals)
		if o.wide != nil && !slices.ContainsFunc(p.Steps, isRepair) {
			p = o.wide.planFence(want, rivals)
		}
	case o.hasTraces() && (o.systemd != nil || o.isOn() || len(o.removals()) > 0):
		p.Steps = []plan.Step{o.liftStep()}
	}
	p.Steps = append(o.sweep(), p.Steps...)
	// A fence whose record is lost is lifted only for a layout that is wanted.
	if o.record.exists() {
		p.Restore = plan.NewWork(p.Steps)
	}
	return p
}

func isRepair(s plan.Step) bool { return s.Phase == plan.Repair }

// aim returns the CPUs that the fence can have now, on its way to a layout.
func (o *Observed) aim(want *layout.Layout, rivals plan.Rivals) cpuset.CPUSet {
	cpus, has := want.Inside(o.name, o.Topology), layout.CPUs(o.record.CPUs)
	switch {
	case !o.isOn() && !o.isForPods():
		return cpus
	case o.isOn() && o.awaitsKubelet(want):
		return has
	}
	return want.Available(cpus, rivals.Busy(cpus.Difference(has)))
}

// awaitsKubelet keeps pods from being squeezed into a pool that kubelet does not know of yet.
func (o *Observed) awaitsKubelet(want *layout.Layout) bool {
	running := o.Kubelet.Instance
	isLeftToPerson := o.isForPods() && o.Host.Live && running != nil && !o.Settings.MayRestart()
	return isLeftToPerson && !running.HasPool(want.Online.Pools.CPUs(cpupool.RoleDefault))
}

func (o *Observed) planFence(want *layout.Layout, rivals plan.Rivals) plan.Proposal {
	cpus := o.aim(want, rivals)
	if refusals := slices.Concat(o.checkSupport(want), o.checkRoom(cpus)); len(refusals) > 0 {
		return plan.Proposal{Findings: refusals}
	}
	p := plan.Proposal{Findings: slices.Concat(o.checkPending(want, cpus), o.checkGaps(cpus))}
	if o.unseen != nil {
		p.Findings = append(p.Findings, o.cannotSee())
	}
	if o.awaitsKubelet(want) && !o.isOn() {
		return p
	}
	p.Findings = append(p.Findings, o.checkSharing(cpus)...)
	isInPlace := o.hasBeenAt(cpus)
	if isInPlace && (o.isInEffect() || o.systemd == nil && len(o.writes(cpus)) == 0) {
		return p
	}
	p.Findings = append(p.Findings, o.checkHarm(cpus)...)
	if step := o.moveStep(cpus); !isInPlace {
		p.Steps = []plan.Step{step}
	} else if !o.Stops(p.Findings) {
		p.Steps = []plan.Step{o.asRepair(step)}
	}
	return p
}

// hasBeenAt reports whether to set the fence to these CPUs would be a repair.
func (o *Observed) hasBeenAt(cpus cpuset.CPUSet) bool {
	return o.isOn() && !o.record.IsNew && o.record.CPUs == cpus.String() && len(o.members) == len(o.record.Members)
}

// checkPending says why the fence will not be in effect after this plan.
func (o *Observed) checkPending(want *layout.Layout, cpus cpuset.CPUSet) finding.List {
	switch {
	case o.awaitsKubelet(want) && (!o.isOn() || !cpus.Equals(want.Inside(o.name, o.Topology))):
		return finding.List{code.FencePending.Warning("the pods' fence moves to the new pools only after kubelet has them", "Restart kubelet when it suits you.")}
	case o.systemd == nil && !o.Host.Live && len(o.astray(o.slices, cpus)) > 0:
		return finding.List{code.FencePending.Warning(
			fmt.Sprintf("systemd cannot be asked, so running %s stay where they are", o.subject()), "Run the agent on the host itself, or boot it with the drop-ins.")}
	}
	return nil
}

// checkRoom refuses a fence without an online CPU, for which the kernel would silently give the parent's.
func (o *Observed) checkRoom(cpus cpuset.CPUSet) finding.List {
	conflict := func(message, remedy string) finding.List {
		return finding.List{code.FenceConflict.Error(message, remedy)}
	}
	if cpus.Intersection(o.Topology.Online).IsEmpty() {
		return conflict(fmt.Sprintf("the pools leave %s no online CPU", o.subject()), fmt.Sprintf("Change the pools, or leave %s out of the fence setting.", o.name))
	}
	const remedy = "Find that setting with systemctl cat, and remove it. Or change the pools."
	if cpus.Intersection(o.ceiling).IsEmpty() {
		return conflict(fmt.Sprintf("the fence is to be CPUs %s, and the slice above it is confined to %s", cpus, o.ceiling), remedy)
	}
	for _, unit := range slices.Sorted(maps.Keys(o.before)) {
		if o.allowed(unit, cpus).Intersection(o.ceiling).IsEmpty() {
			return conflict(fmt.Sprintf("the fence is to be CPUs %s, and someone else has confined %s to %s", cpus, unit, o.before[unit]), remedy)
		}
	}
	return nil
}

func (o *Observed) moveStep(cpus cpuset.CPUSet) plan.Step {
	step := plan.Step{
		ID: fmt.Sprintf("fence: %s to %s%s", o.name, cpus, strings.Join(o.members, "")), Summary: fmt.Sprintf("fence %s into CPUs %s", o.subject(), cpus), Phase: plan.Grow,
		Frees: o.Topology.Present.Difference(cpus), Changes: o.writes(cpus),
		Check: o.checkSystemd, Do: func(ctx context.Context) error { return o.move(ctx, cpus) },
	}
	if len(o.members) > 0 {
		step.Summary += ", with " + strings.ReplaceAll(code.Enumerate(o.members), "/", "")
	}
	// Pods that could run anywhere are crowded onto all of a new fence.
	if o.isOn() || o.isForPods() {
		step.Takes = cpus.Difference(layout.CPUs(o.record.CPUs))
	}
	if o.systemd == nil {
		step.Frees = step.Frees.Difference(o.effective())
	}
	return step
}

func (o *Observed) asRepair(step plan.Step) plan.Step {
	step.Phase = plan.Repair
	if !o.record.IsMoving {
		step.Contests = "the CPUs of the slices of " + o.subject()
	}
	return step
}

func (o *Observed) liftStep() plan.Step {
	return plan.Step{
		ID: fmt.Sprintf("fence: lift %s", o.name), Summary: "lift the fence around " + o.subject(), Phase: plan.Grow,
		Frees: o.Topology.Present, Changes: o.removals(), Do: o.lift,
	}
}
