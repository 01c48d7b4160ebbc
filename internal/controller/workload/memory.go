package workload

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
)

// wireMemory follows wireCPUSets, whose init container is what holds a pod back until
// the controller has annotated it. Where that wiring outlives its policy, so does this
// one: a nova-compute that loses its memory settings offers the pods' memory to guests.
func (m *mutation) wireMemory() {
	outlives := m.history.record.Memory && m.record.CPUSets && !m.policy.NovaCPUSets
	isWanted := m.policy.WantsMemory() || outlives
	if m.key != policy.ComputeKey || !isWanted || !handover.IsWired(m.spec) || handover.IsMemoryWired(m.spec) {
		return
	}
	wired, isUnasked := m.spec.DeepCopy(), m.policy.NovaMemory == nil && !m.history.record.Memory
	switch err := handover.WireMemory(wired); {
	case err != nil:
		m.withholdf("novaMemory is not in place: %v", err)
	case isUnasked && !m.getsNewPods():
		// An upgrade of the controller alone must not replace pods.
		m.withholdf("the memory settings wait for the next change of the pod template, such as kubectl rollout restart")
	default:
		*m.spec, m.record.Memory = *wired, true
	}
}
