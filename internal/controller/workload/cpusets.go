package workload

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func (m *mutation) wireCPUSets() {
	if !m.policy.NovaCPUSets || m.key != policy.ComputeKey {
		return
	}
	m.Asked = true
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
}
