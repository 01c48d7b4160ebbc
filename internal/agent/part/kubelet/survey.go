package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"sync"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// glance returns kubelet as it is before a layout is chosen.
func (p *Part) glance(s *plan.Snapshot, record Record) *Observed {
	o := &Observed{Snapshot: s, part: p, record: record, running: s.Kubelet.Instance}
	o.pods = sync.OnceValue(o.readPods)
	return o
}

// Survey implements plan.Holder. The reservation is among the facts about kubelet, so it adds only why that may be wrong.
func (*Part) Survey(s *plan.Snapshot, _ Record) layout.Survey {
	if faults := s.Kubelet.Findings.Errors(); len(faults) > 0 {
		return layout.Survey{Unseen: errors.New(faults[0].Message)}
	}
	return layout.Survey{}
}

// Uses implements plan.Holder.
func (p *Part) Uses(s *plan.Snapshot, record Record) []layout.Use {
	o, use := p.glance(s, record), layout.Use{Role: cpupool.RoleDefault}
	if !o.podsAreKnown() {
		use.Unseen = fmt.Errorf("the node's pods cannot be listed: %w", o.pods().unlisted)
	}
	for _, pod := range o.pods().active {
		use.Asked += census.CPURequest(pod)
	}
	use.Need.CPUs = int((use.Asked + 999) / 1000)
	checkpoint := s.Kubelet.Checkpoint()
	if checkpoint == nil {
		return []layout.Use{use}
	}
	var pinned cpuset.CPUSet
	for uid, cpus := range checkpoint.Pinned {
		if o.holdsPins(uid) {
			pinned = pinned.Union(cpus)
		}
	}
	use.Pins, use.Unseen = []cpupool.Pin{layout.PinsOf(layout.Pods, pinned)}, cmp.Or(use.Unseen, o.pods().unseen)
	// All other pods need a CPU that is not pinned.
	use.Need.CPUs = max(use.Need.CPUs, pinned.Size()+1)
	if s.Kubelet.Config.CPU().Strict && !pinned.IsEmpty() {
		// Any change sets the checkpoint aside, and those pods would lose their CPUs.
		use.Floats = s.Topology.Present
	}
	return []layout.Use{use}
}
