package reconciler

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/responder"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// listHandovers lists those of Nodes with a nova-compute pod here. With everyNode it lists
// the others too, since a pod may be away for its restart or fail to come back.
func listHandovers(f fleet.Fleet, pods []*podinfo.Pod, everyNode bool) []v1alpha1.HandoverStatus {
	computePods := map[string]*podinfo.Pod{}
	for _, pod := range pods {
		if workload.IsCompute(pod) && pod.IsActive() {
			computePods[pod.Node] = pod
		}
	}
	var list []v1alpha1.HandoverStatus
	for _, node := range f.HandingOver() {
		pod, runsHere := computePods[node.Name]
		if !runsHere && !everyNode {
			continue
		}
		h := node.Handover
		status := v1alpha1.HandoverStatus{Node: node.Name, Step: string(h.Step), Message: waitsFor(h.Step)}
		if !h.Since.IsZero() {
			status.Since = &metav1.Time{Time: h.Since}
		}
		if !runsHere {
			status.Message += "; the Node has no nova-compute pod in this namespace"
		} else if answer, ok := nodeapi.ParseAnswer(pod.Annotations); ok && answer.ID == h.ID {
			status.Service = fmt.Sprintf("%.20s", answer.Service)
			status.Message = fmt.Sprintf("%.*s", maxMessage, cmp.Or(answer.Message, status.Message))
		}
		list = append(list, status)
	}
	return list
}

func waitsFor(step nodeapi.HandoverStep) string {
	switch step {
	case nodeapi.StepDisable:
		return "the agent waits for the compute service to be disabled, and for its builds and migrations to end"
	case nodeapi.StepRestart:
		return "the agent waits for nova-compute to be restarted with the Node's settings"
	case nodeapi.StepVerify:
		return "the agent checks that nova-compute is up with the Node's settings, and that no guest is in the way"
	case nodeapi.StepMove:
		return "the agent moves floating guests, and lets kubelet take its CPUs"
	case nodeapi.StepEnable:
		return "the agent waits for the compute service to be enabled again"
	case nodeapi.StepAwaitRestart:
		return "the agent waits for you to restart nova-compute on the Node"
	case nodeapi.StepAwaitGuests:
		return "the agent waits for floating guests to leave CPUs that are no longer shared; hard-reboot or migrate them"
	}
	return "the controller does not know this step; upgrade it to the agent's version"
}

// cloudCondition returns nil for a namespace that does not use OpenStack.
func cloudCondition(r responder.Report) *metav1.Condition {
	c := &metav1.Condition{Type: v1alpha1.ConditionCloudReachable, Status: metav1.ConditionFalse, Reason: "CloudUnavailable", Message: fmt.Sprintf("%.*s", maxMessage, r.Problem)}
	switch {
	case !r.Used:
		return nil
	case r.Problem == "":
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, "Reachable", "the controller can list Nova's compute services"
	case r.Stranded:
		c.Reason = "ServiceLeftDisabled"
		c.Message = "a compute service that the controller disabled stays so until this is mended: " + c.Message
	}
	return c
}
