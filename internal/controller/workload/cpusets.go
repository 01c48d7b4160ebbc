package workload

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// OwnCPUSetsAnnotation, if "true" on a nova-compute DaemonSet, says that Nova's own
// files have its CPU sets, so that it can do without the controller's.
const OwnCPUSetsAnnotation = nodeapi.Domain + "/own-cpu-sets"

// HasOwnCPUSets reports whether a DaemonSet has that annotation.
func HasOwnCPUSets(annotations map[string]string) bool {
	return annotations[OwnCPUSetsAnnotation] == "true"
}

// wireCPUSets keeps the wiring that it once added, even without a policy. A nova-compute
// that loses its sets offers every CPU of the host, or does not start.
func (m *mutation) wireCPUSets() {
	switch {
	case m.key != policy.ComputeKey:
		return
	case m.policy.NovaCPUSets:
		m.Asked = true
	case m.history.record.CPUSets && !HasOwnCPUSets(m.Workload.Meta.Annotations):
		m.warnf("it keeps taking its CPU sets from the controller, although no policy has novaCPUSets; once Nova's own files have them, annotate it with %s=true", OwnCPUSetsAnnotation)
	default:
		return
	}
	if handover.IsWired(m.spec) {
		return
	}
	// A wired pod does not start on a Node without sets.
	need := "CPU sets in the annotation " + nodeapi.NovaAnnotation
	if !handover.IsWired(&m.history.spec) && !m.runsOnlyWhere("novaCPUSets", need, fleet.Node.HasCPUs) {
		return
	}
	if err := handover.Wire(m.spec); err != nil {
		m.withholdf("novaCPUSets is not in place: %v", err)
		return
	}
	m.record.CPUSets = true
	m.tolerateAgent()
}

// getsNewPods reports whether nova-compute is replaced anyway, by the write itself or by its first wiring.
func (m *mutation) getsNewPods() bool {
	return m.history.replacesPods || !handover.IsWired(&m.history.spec)
}

func agentsTaints() []string { return []string{nodeapi.ChangingTaint, nodeapi.JoiningTaint} }

// tolerateAgent lets nova-compute onto a Node that the agent keeps other pods off. That alone replaces no pod.
func (m *mutation) tolerateAgent() {
	for _, key := range agentsTaints() {
		t := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule}
		if m.getsNewPods() || indexOfMatch(m.history.spec.Tolerations, t) >= 0 {
			m.tolerate(t)
		}
	}
}
