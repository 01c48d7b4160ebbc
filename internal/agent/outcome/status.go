package outcome

import (
	"fmt"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Judge returns the node's status after an agent that may act has done so.
func (o *Outcome) Judge() nodeapi.Status { return o.withKubelet(o.judgePlan()) }

// withKubelet puts a kubelet that is down above all else. Only a rollback keeps its
// state, on which agents of every version halt the rollout.
func (o *Outcome) withKubelet(status nodeapi.Status) nodeapi.Status {
	switch {
	case o.KubeletDown == "":
	case status.State == nodeapi.RolledBack:
		status.Reason += "; " + o.KubeletDown
	case status.State == nodeapi.Applied || status.Code == code.KubeletDown.Name:
		status = code.KubeletDown.Explains(status, o.KubeletDown+code.Asides(o.Findings))
		status.State = nodeapi.KubeletDown
	default:
		status = code.KubeletDown.Explains(status, fmt.Sprintf("%s; the agent is %s: %s", o.KubeletDown, status.State, status.Reason))
		status.State, status.FallsShort = nodeapi.KubeletDown, false
	}
	return status
}

func (o *Outcome) judgePlan() nodeapi.Status {
	status, stopped := code.Status(o.Findings)
	shortfall, fallsShort := code.Shortfall(o.Warnings)
	pending := nodeapi.Status{State: nodeapi.Pending}
	switch k := o.After; {
	case stopped:
	case !k.IsRunning() && !k.Confirmed:
		status = code.KubeletDown.Explains(pending, "no kubelet runs")
	case k.Due:
		status = code.RestartDue.Explains(pending, "kubelet does not run with the planned values")
	case k.Unproven:
		status = code.RunningUnknown.Explains(pending, "kubelet's files are newer than kubelet")
	case k.MayFailToStart:
		status = code.KubeletUnsettled.Explains(pending, "kubelet is not Ready, and may not get past its stale checkpoint")
	case o.NextStep != "":
		status = code.NoProgress.Explains(pending, fmt.Sprintf("the agent has yet to %.900s", o.NextStep))
	case fallsShort:
		status = shortfall
	default:
		status = nodeapi.Status{State: nodeapi.Applied, Reason: "allocatable CPU is " + k.Want.String()}
	}
	status.Reason += code.Asides(o.Findings)
	status.Revision, status.Isolation, status.HaltedBy = o.Revision, o.Isolation.String(), o.HaltedBy
	return status
}

// Foresee returns the status of an agent that only observes: what it would do. AwaitsKubelet says that it would apply
// nothing new before a kubelet runs, and restart names a program whose restart its steps make due, if nothing else is in the way.
func (o *Outcome) Foresee(awaitsKubelet bool, restart string) nodeapi.Status {
	return o.withKubelet(o.foreseePlan(awaitsKubelet, restart))
}

func (o *Outcome) foreseePlan(awaitsKubelet bool, restart string) nodeapi.Status {
	status := o.judgePlan()
	status.State, status.FallsShort = nodeapi.Observing, false
	if o.Failed() && restart == "" {
		status.Reason = "would refuse: " + status.Reason
		if code.ClassOf(o.Findings...) == code.Wait && len(o.Steps) > 0 {
			status.Reason = fmt.Sprintf("would %.600s; and then wait: %s", o.describeSteps(), o.judgePlan().Reason)
		}
		return status
	}
	shortfall, fallsShort := code.Shortfall(o.Warnings)
	switch {
	case o.Failed():
		status.Reason = fmt.Sprintf("would %.850s; and go on once %s has been restarted", o.describeSteps(), restart)
	case len(o.Steps) > 0:
		status.Reason = fmt.Sprintf("would %.900s", o.describeSteps())
	case awaitsKubelet:
		status.Reason = "would wait for kubelet to run"
	case fallsShort:
		status.Reason = "can change nothing more: " + shortfall.Reason
	default:
		status.Reason = "nothing to change"
	}
	status.Code, status.Reason = "", status.Reason+code.Asides(o.Findings)
	return status
}

// describeSteps completes a sentence that starts with "would".
func (o *Outcome) describeSteps() string {
	var clauses []string
	for _, step := range o.Steps {
		clause := step.Summary
		if k := o.After; step.RestartsKubelet {
			clause = fmt.Sprintf("restart kubelet, taking allocatable CPU from %s to %s", k.Allocatable, k.Want)
			if m := k.Memory; m != nil {
				clause += fmt.Sprintf(" and memory from %s to %s", m.Allocatable, m.Want)
			}
			if step.Writes != "" {
				clause += ", and write " + step.Writes
			}
		}
		clauses = append(clauses, clause)
	}
	return strings.Join(clauses, "; ")
}
