package vswitch

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Holds implements plan.Observed.
func (o *Observed) Holds() plan.Claim {
	cpus, unseen := o.held()
	claim := plan.Claim{Tenant: layout.Switch, CPUs: cpus, Unseen: unseen}
	if pool := poolOf(o.Want); unseen == nil && !pool.IsEmpty() && o.silence != nil && !cpus.IsSubsetOf(pool) {
		// Its plan waits for an answer, and says so.
		return claim
	}
	claim.Why = func(to layout.Tenant, wanted plan.Share) finding.Finding {
		if unseen != nil {
			return cannotSee(unseen)
		}
		return o.refuse(wanted.CPUs, to)
	}
	return claim
}

const remedy = "Put those CPUs into a pool with the role dpdk, or give the switch a pool with the role pmd, to which the agent then moves its threads."

func cannotSee(cause error) finding.Finding {
	return plan.Unseen("where Open vSwitch's poll threads run", cause)
}

func (o *Observed) refuse(cpus cpuset.CPUSet, to layout.Tenant) finding.Finding {
	if polled, _ := o.polled(); o.silence != nil && !layout.Overlap(cpus, polled.Union(o.mask())) {
		return code.SwitchSilent.Error(fmt.Sprintf("waiting to give CPUs %s to %s: Open vSwitch had them last, and does not answer: %s", cpus, to, o.silence),
			"Start it, or allow this if it is gone for good.")
	}
	return code.PollThreadPinned.Error(fmt.Sprintf("CPUs %s are to go to %s, and poll threads of Open vSwitch spin there", cpus, to), remedy)
}

// Plan implements plan.Observed.
func (o *Observed) Plan(want *layout.Layout, rivals plan.Rivals) plan.Proposal {
	switch {
	case want == nil:
		return o.planRevert(rivals)
	case slices.ContainsFunc(want.Pools, func(p cpupool.Pool) bool { return p.Role == cpupool.RolePMD }):
		return o.planMask(want, poolOf(want))
	case !want.IsNew && len(o.part.pids) == 0 && !o.isInstalled:
		// Without a sign of the switch, an idle round does not look for it.
		return plan.Proposal{}
	}
	return plan.Proposal{Findings: o.checkOthersPools(want)}
}

// checkOthersPools refuses a poll thread's CPU for guests also where Nova has every CPU so far, and so takes none.
func (o *Observed) checkOthersPools(want *layout.Layout) finding.List {
	polled, unseen := o.has()
	gained := want.CPUsOf(layout.Guests).Difference(layout.Guests.Among(layout.Recorded(o.Applied)))
	if taken := polled.Intersection(gained); !taken.IsEmpty() {
		return finding.List{o.refuse(taken, layout.Guests)}
	}
	if unseen != nil && !gained.IsEmpty() {
		return finding.List{cannotSee(unseen)}
	}
	if shared := polled.Intersection(want.CPUsOf(layout.Pods).Union(want.CPUsOf(layout.Guests))); !shared.IsEmpty() {
		return finding.List{code.CPUsPromisedTwice.Warning(
			fmt.Sprintf("poll threads of Open vSwitch spin on CPUs %s, which are in the pools of pods or guests", shared), remedy)}
	}
	return nil
}

func (o *Observed) planMask(want *layout.Layout, pool cpuset.CPUSet) plan.Proposal {
	r := o.record
	isKept, failed := pool.Equals(r.keptCPUs()), r.failures(pool)
	var p plan.Proposal
	switch {
	case pool.Intersection(o.Topology.Online).IsEmpty():
		return only(unfit("the pool with the role pmd has no online CPU, and the switch would poll nothing", "Give that pool a CPU, or remove it."))
	case len(failed) > 0 && r.Kept != nil && !isKept && o.silence == nil && o.settings.Mask == "":
		// The last mask that has worked is lost, and comes back.
		p = o.planMask(want, r.keptCPUs())
		p.Findings = append(p.Findings, failed[0].finding())
		return p
	case len(failed) > 0:
		p.Findings = finding.List{failed[0].finding()}
	case r.Move != nil && !r.Move.HasFailed:
		return p
	case r.Move != nil && r.Move.To == o.settings.Mask && pool.Equals(ovs.ParseMask(r.Move.From)):
		// Ongoing undoes it. A repair would take the agent's own mask for a deployer's.
		return p
	case isKept && (o.Booting || o.isHandedBack()):
		return p
	case o.silence != nil:
		return only(o.unanswered(pool, o.silence))
	case pool.Equals(o.mask()):
		return p
	case isKept && o.settings.Mask != "" && r.Kept.WasReplaced:
		return only(o.contested(pool))
	default:
		if err := o.unheard(); err != nil {
			return only(o.unanswered(pool, err))
		}
		p.Findings = o.checkMask(pool)
		if isLost := isKept && o.settings.Mask == ""; !isLost {
			p.Findings = append(p.Findings, o.checkCount(pool)...)
		}
	}
	step := o.moveStep(ovs.FormatMask(pool), want.Record.Revision)
	switch {
	case !isKept:
		step.Phase = o.phaseOf(step, want)
		p.Steps, p.Restore = []plan.Step{step}, []plan.Step{step}
	case !o.Stops(p.Findings):
		step.Phase, step.Contests = plan.Repair, "Open vSwitch's pmd-cpu-mask"
		p.Steps = []plan.Step{step}
	}
	return p
}

func only(f finding.Finding) plan.Proposal { return plan.Proposal{Findings: finding.List{f}} }

// phaseOf moves the threads before the layout counts as applied, so that a failure gives everyone their CPUs
// back. Only pods that lose CPUs to the switch, and get none of its own, must have let go by then.
func (o *Observed) phaseOf(step plan.Step, want *layout.Layout) plan.Phase {
	held, _ := o.held()
	takesFromPods := o.Applied == nil || layout.Overlap(step.Takes, layout.Recorded(o.Applied).CPUs(cpupool.RoleDefault))
	if takesFromPods && !layout.Overlap(held, want.Pools.CPUs(cpupool.RoleDefault)) {
		return plan.Grow
	}
	return plan.Swap
}

func (o *Observed) moveStep(to, revision string) plan.Step {
	held, _ := o.held()
	cpus := ovs.ParseMask(to)
	step := plan.Step{
		ID: "switch: mask " + to, Summary: fmt.Sprintf("move Open vSwitch's poll threads to CPUs %s (pmd-cpu-mask %s), and verify", cpus, to),
		Takes: cpus.Difference(held), Frees: o.Topology.Present.Difference(cpus),
		Do: func(ctx context.Context) error { return o.move(ctx, to, revision) },
	}
	if to == "" {
		step.Summary = "remove Open vSwitch's pmd-cpu-mask"
	}
	if before, after := o.threadCounts(cpus); before != after {
		step.Restarts, step.Summary = "the switch's physical ports", step.Summary+"; this restarts its physical ports"
	}
	return step
}

const startIt = "Start Open vSwitch, or look for the cause in its log. The daemon tries again."

// unanswered stops a change only if the switch has CPUs to give up.
func (o *Observed) unanswered(pool cpuset.CPUSet, cause error) finding.Finding {
	remedy := startIt
	if !o.Host.Live {
		remedy = "Run the command on the node itself."
	}
	held, _ := o.held()
	if !held.IsSubsetOf(pool) {
		return code.SwitchSilent.Error(fmt.Sprintf("waiting to move the poll threads from CPUs %s to %s: Open vSwitch does not answer: %s", held, pool, cause), remedy)
	}
	return code.SwitchSilent.Warning(fmt.Sprintf("the agent cannot tell whether the poll threads have CPUs %s: Open vSwitch does not answer: %s", pool, cause), remedy)
}

func (o *Observed) contested(pool cpuset.CPUSet) finding.Finding {
	writer, remedy := "something", "Find that program, and have it leave the mask alone or write %s."
	processes, _ := o.part.findSwitch(o.Census)
	switch {
	case slices.ContainsFunc(processes, func(p *census.Process) bool { return strings.Contains(p.Group, "osh-openvswitch") }):
		writer, remedy = "OpenStack-Helm", "Remove conf.ovs_dpdk.pmd_cpu_mask from the chart's values, or set it to %s. Keep lcore_mask."
	case o.Host.Exists("/etc/kolla/ovsdpdk-db"):
		writer, remedy = "Kolla-Ansible", "Have it put the mask %s into /etc/kolla/ovsdpdk-db/ovs-dpdkctl.conf."
	case o.Host.Exists("/var/lib/edpm-config"):
		writer, remedy = "EDPM", "Give edpm_ovs_dpdk_pmd_core_list those CPUs, whose mask is %s."
	}
	return code.MaskContested.Warning(
		fmt.Sprintf("%s has set pmd-cpu-mask again, to %.80q, so the agent no longer puts CPUs %s back", writer, o.settings.Mask, pool),
		fmt.Sprintf(remedy, ovs.FormatMask(pool))+" Then "+nodeapi.HowToRetry)
}

// planRevert restores the earlier mask, unless someone has set another since, or it would now do harm.
func (o *Observed) planRevert(rivals plan.Rivals) plan.Proposal {
	kept := o.record.Kept
	if kept == nil || o.record.Move != nil || !o.isInstalled || ovs.ParseMask(kept.Original).Equals(o.record.keptCPUs()) {
		return plan.Proposal{}
	}
	earlier := ovs.ParseMask(kept.Original)
	if err := o.unheard(); err != nil {
		return only(code.SwitchSilent.Error(fmt.Sprintf("cannot restore pmd-cpu-mask to %q: Open vSwitch does not answer: %s", kept.Original, err), "Start Open vSwitch."))
	}
	if !o.mask().Equals(o.record.keptCPUs()) {
		return plan.Proposal{}
	}
	// Without a mask, the switch takes whichever CPUs it likes.
	harm := o.checkTenants(o.Topology.Online, rivals)
	if kept.Original != "" {
		harm = append(o.checkTenants(earlier.Difference(o.mask()), rivals), o.checkMask(earlier)...)
	}
	if len(harm) > 0 {
		return only(code.MaskUnfit.Warning(fmt.Sprintf("pmd-cpu-mask stays, and does not go back to %q: %s", kept.Original, harm[0].Message), "The mask is now yours."))
	}
	step := o.moveStep(kept.Original, "")
	// With the agent gone, pods can run on any CPU.
	step.Phase, step.Takes = plan.Grow, cpuset.New()
	return plan.Proposal{Steps: []plan.Step{step}, Findings: o.checkCount(earlier)}
}
