package irq

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Holds returns the CPUs inside the fence, and those that a movable interrupt has strayed to.
func (o *Observed) Holds() plan.Claim {
	claim := plan.Claim{Tenant: layout.Pods, Why: o.explain}
	if !o.isOn() {
		return claim
	}
	fence := layout.CPUs(o.record.CPUs)
	var strayed []census.CPUList
	for _, s := range o.astray(fence) {
		strayed = append(strayed, s.CPUList)
	}
	claim.CPUs, claim.Unseen = fence.Union(census.Union(strayed...)), o.unreadable
	claim.Vacate = func(cpus cpuset.CPUSet) plan.Proposal {
		return plan.Proposal{Steps: []plan.Step{o.steerStep(fence.Difference(cpus))}}
	}
	return claim
}

func (o *Observed) explain(to layout.Tenant, wanted plan.Share) finding.Finding {
	if o.unreadable != nil {
		return o.cannotRead()
	}
	return code.FenceHoldsCPUs.Error(fmt.Sprintf("waiting to give CPUs %s to %s: interrupts can still run there", wanted.CPUs, to),
		"The daemon goes ahead once they have moved.")
}

func (o *Observed) cannotRead() finding.Finding {
	return code.FileUnreadable.Error(o.unreadable.Error(), "Run the agent as root, with the host's /proc.")
}

// Ongoing returns nothing, since interrupts move within their step.
func (o *Observed) Ongoing() plan.Ongoing { return plan.Ongoing{} }

// Plan returns the step that brings the interrupts to a layout.
func (o *Observed) Plan(want *layout.Layout, rivals plan.Rivals) plan.Proposal {
	var p plan.Proposal
	switch {
	case o.unreadable != nil && (o.isOn() || isWantedBy(want)):
		p.Findings = finding.List{o.cannotRead()}
	case isWantedBy(want):
		p = o.planFence(want, rivals)
	case o.isOn():
		p.Steps = []plan.Step{{ID: "irq: lift", Summary: "give interrupts their earlier CPUs", Phase: plan.Grow, Frees: o.Topology.Present, Do: o.lift}}
	}
	p.Restore = plan.NewWork(p.Steps)
	return p
}

func (o *Observed) planFence(want *layout.Layout, rivals plan.Rivals) plan.Proposal {
	whole, has := want.Inside(config.FenceIRQ, o.Topology), layout.CPUs(o.record.CPUs)
	fence := whole
	if o.isOn() {
		fence = want.Available(whole, rivals.Busy(whole.Difference(has)))
	}
	if fence.Intersection(o.Topology.Online).IsEmpty() {
		return plan.Proposal{Findings: finding.List{code.FenceConflict.Error("the pools leave interrupts no online CPU", "Change the pools, or leave irq out of the fence setting.")}}
	}
	p := plan.Proposal{Findings: slices.Concat(o.checkBalancers(fence), o.checkRefused(fence))}
	if fence.Equals(has) && o.isInEffect() {
		return p
	}
	step := o.steerStep(fence)
	switch {
	case o.hasBeenAt(fence):
		step.Phase, step.Contests = plan.Repair, "the CPUs of interrupts"
	case o.isOn():
		step.Takes = fence.Difference(has)
	}
	p.Steps = []plan.Step{step}
	return p
}

func (o *Observed) steerStep(fence cpuset.CPUSet) plan.Step {
	return plan.Step{
		ID: "irq: steer to " + fence.String(), Summary: "steer interrupts and unbound kernel work to CPUs " + fence.String(), Phase: plan.Grow,
		Frees: o.outside(fence), Do: func(ctx context.Context) error { return o.steer(ctx, fence) },
	}
}

// checkRefused names the interrupts that the kernel keeps outside the fence.
func (o *Observed) checkRefused(fence cpuset.CPUSet) finding.List {
	var names []string
	outside := o.outside(fence)
	trespass := census.PerList(func(cpus cpuset.CPUSet) string { return cpus.Intersection(outside).Difference(o.spared).String() })
	for _, s := range o.settings {
		if s.refused == "" {
			continue
		}
		// Beside an error, these are all that it may be sent to.
		effective, _ := s.Effective().Get()
		if on := trespass(effective); on != "" {
			names = append(names, fmt.Sprintf("%s on CPUs %s", s.Name(), on))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return finding.List{code.IRQUnmovable.Warning("the kernel does not let the agent move "+code.Enumerate(names),
		fmt.Sprintf("A device queue that the kernel manages fires only for work that its own CPUs submit. To steer those that span other CPUs too, add isolcpus=managed_irq,%s "+
			"to the kernel's command line, and reboot. Before Linux 5.18, that list must equal any other of isolcpus and nohz_full.", outside))}
}
