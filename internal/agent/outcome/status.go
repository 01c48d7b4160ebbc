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
		status.State = nodeapi.KubeletDown
	}
	return status
}

func (o *Outcome) judgePlan() nodeapi.Status {
	status, stopped := code.Status(o.Findings)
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
	default:
		status = nodeapi.Status{State: nodeapi.Applied, Reason: "allocatable CPU is " + k.Want.String()}
	}
	status.Reason += code.Asides(o.Findings)
	status.Revision, status.Isolation, status.HaltedBy = o.Revision, o.Isolation.String(), o.HaltedBy
	return status
}

// Foresee returns the status of an agent that only observes: what it would do.
// Waiting says that it would apply nothing new before a kubelet runs.
func (o *Outcome) Foresee(waiting bool) nodeapi.Status { return o.withKubelet(o.foreseePlan(waiting)) }

func (o *Outcome) foreseePlan(waiting bool) nodeapi.Status {
	var paths []string
	for _, f := range o.Planned {
		paths = append(paths, f.Path)
	}
	status := o.judgePlan()
	status.State = nodeapi.Observing
	switch k := o.After; {
	case o.Failed():
		status.Reason = "would refuse: " + status.Reason
		return status
	case k.RestartRequired && o.Settings.MayRestart():
		status.Reason = fmt.Sprintf("would restart kubelet, taking allocatable CPU from %s to %s", k.Allocatable, k.Want)
		if m := k.Memory; m != nil {
			status.Reason += fmt.Sprintf(" and memory from %s to %s", m.Allocatable, m.Want)
		}
		if len(paths) > 0 {
			status.Reason += ", and write " + strings.Join(paths, ", ")
		}
	case len(paths) > 0:
		status.Reason = "would write " + strings.Join(paths, ", ") + " without a restart"
	case waiting:
		status.Reason = "would wait for kubelet to run"
	default:
		status.Reason = "nothing to change"
	}
	status.Code, status.Reason = "", status.Reason+code.Asides(o.Findings)
	return status
}
