package rollout

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// signs are what the cluster shows of an agent, beside its Node. An idle agent writes
// nothing, so there is no heartbeat to go by.
type signs struct {
	isAtWork, podIsUnready bool
	// wentSilent says that the agent has stopped renewing its slot.
	wentSilent bool
}

// checked returns the row as Stale, if there is a reason to doubt what it says.
func (n NodeStatus) checked(node *corev1.Node, seen signs) NodeStatus {
	n.mayBeStarting = n.hasUnreadyPod(seen) && !kube.IsSilent(node)
	switch why := n.whyStale(node, seen); {
	case why == "" || n.State == NoAgent:
	case n.State == nodeapi.RolledBack:
		// This is still what holds up the rollout.
		n.Reason += "; " + why
	default:
		n.State, n.Reason = Stale, fmt.Sprintf("%s; it last said %.20s: %s", why, n.State, n.Reason)
	}
	return n
}

// hasUnreadyPod passes over a pod that stands by beside a unit.
func (n NodeStatus) hasUnreadyPod(seen signs) bool {
	return seen.podIsUnready && (n.InPod || n.State == NoAgent)
}

func (n NodeStatus) whyStale(node *corev1.Node, seen signs) string {
	published := reservationOf(node).DefaultPool
	// An agent that has seen the difference, and does not claim to be done, is working on it.
	isKnown := n.SawAllocatable == n.Allocatable && !n.IsDone()
	switch {
	case n.Stopped:
		return "the agent has stopped"
	case seen.wentSilent:
		return "the agent went silent during its turn"
	case seen.isAtWork:
		return ""
	case n.State == nodeapi.KubeletDown && !kube.IsReady(node):
		// That explains every other sign.
		return ""
	case kube.IsSilent(node):
		return "the Node has stopped reporting"
	case n.hasUnreadyPod(seen):
		return "the agent's pod is not Ready"
	case published != "" && published != n.Allocatable && !isKnown:
		return fmt.Sprintf("allocatable CPU is %s, and the agent has published %.20s", n.Allocatable, published)
	}
	return ""
}

// nodesWithoutReadyPod holds true for each node that has some of the pods, none of which is Ready.
func nodesWithoutReadyPod(pods []corev1.Pod) map[string]bool {
	unready := map[string]bool{}
	for i := range pods {
		name := pods[i].Spec.NodeName
		if wasUnready, isKnown := unready[name]; wasUnready || !isKnown {
			unready[name] = !census.IsReady(&pods[i])
		}
	}
	return unready
}
