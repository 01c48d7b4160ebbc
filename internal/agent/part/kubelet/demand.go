package kubelet

import (
	"errors"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// CallsForSplit implements plan.Demanding.
func (*Part) CallsForSplit(*plan.Snapshot, Record) bool { return false }

// Demand implements plan.Demanding. Pods need the larger of what they request and the most that they were seen to use.
func (p *Part) Demand(s *plan.Snapshot, record Record) ram.Demand {
	o := p.glance(s, record)
	c, _ := s.Kubelet.Beneath(s.Kubelet.Template != nil)
	if c == nil {
		return ram.Demand{Unseen: errors.New("kubelet's config cannot be loaded")}
	}
	terms := o.memoryTerms(c)
	d := ram.Demand{Least: terms.KubeReserved + terms.Eviction}
	d.Withheld = d.Least + terms.SystemReserved

	var requested ram.Bytes
	for _, pod := range o.pods().active {
		requests := census.Requests(pod)
		requested += ram.Of(requests.Memory())
	}
	use := o.pods().use.pods
	p.mostUsed = max(p.mostUsed, use.used)
	d.Pods = max(requested, p.mostUsed.WithMargin())
	switch {
	case !s.Host.Live:
		// Nothing runs on a saved host.
	case !o.podsAreKnown():
		d.Unseen = fmt.Errorf("the node's pods cannot be listed: %w", o.pods().unlisted)
	case !use.isKnown && (len(o.pods().processes) > 0 || o.pods().unseen != nil):
		d.Unseen = errors.New("the pods' cgroup does not show how much memory they use")
	}
	return d
}

// noteUse keeps the pods' peak for the day on which a split is worked out.
func (o *Observed) noteUse() {
	if o.Want != nil && o.Want.MemoryIsDerived {
		used, _ := census.WorkingSet(o.Host, o.Kubelet.PodCgroups()...)
		o.part.mostUsed = max(o.part.mostUsed, used)
	}
}
