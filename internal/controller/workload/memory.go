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
	if err := handover.WireMemory(m.spec); err != nil {
		m.withholdf("novaMemory is not in place: %v", err)
		return
	}
	m.record.Memory = true
}
