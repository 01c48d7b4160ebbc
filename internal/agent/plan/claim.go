package plan

import (
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Claim is what a part holds. Parts of different tenants are rivals.
type Claim struct {
	Tenant layout.Tenant
	CPUs   cpuset.CPUSet
	Memory ram.ByNode
	// Unseen says why the part cannot tell what it holds. It then holds all that a rival would take.
	Unseen error
	// Why describes a rival's wait. It is nil if the part's own findings already say why it keeps what it has.
	Why func(to layout.Tenant, wanted Share) finding.Finding
	// Vacate, if set, returns how the part leaves some CPUs ahead of its own plan, for a rival's Swap. Without that, each would wait for the other.
	Vacate func(cpuset.CPUSet) Proposal
}

// Share is what a rival waits for: either some CPUs, or that the part holds no more than some memory.
type Share struct {
	CPUs        cpuset.CPUSet
	MemoryLimit ram.ByNode
}

// Rivals returns the claims of the other tenants' parts. Those can take a census, so an idle part does not ask.
type Rivals func() []Claim

// Busy returns those of some CPUs that a rival holds.
func (r Rivals) Busy(cpus cpuset.CPUSet) cpuset.CPUSet {
	var busy cpuset.CPUSet
	if cpus.IsEmpty() {
		return busy
	}
	for _, claim := range r() {
		busy = busy.Union(claim.busy(cpus))
	}
	return busy
}

func (c Claim) busy(cpus cpuset.CPUSet) cpuset.CPUSet {
	if c.Unseen != nil {
		return cpus
	}
	return cpus.Intersection(c.CPUs)
}

func rivalsOf(tenant layout.Tenant, claims []Claim) []Claim {
	return slices.DeleteFunc(slices.Clone(claims), func(c Claim) bool { return c.Tenant == tenant })
}

// obstacle is a rival that holds some of what a step would take.
type obstacle struct {
	Claim
	wanted Share
}

// obstacles returns what keeps a step from being taken beside these rivals.
func obstacles(step Step, rivals []Claim) []obstacle {
	var held ram.ByNode
	for _, rival := range rivals {
		held = held.Plus(rival.Memory)
	}
	var found []obstacle
	for _, rival := range rivals {
		if step.Leaves != nil && (rival.Unseen != nil || rival.Memory.Total() > 0 && held.Exceeds(step.Leaves)) {
			others := held.Minus(rival.Memory)
			found = append(found, obstacle{rival, Share{MemoryLimit: step.Leaves.Minus(others)}})
		}
		if busy := rival.busy(step.Takes); !busy.IsEmpty() {
			found = append(found, obstacle{rival, Share{CPUs: busy}})
		}
	}
	return found
}

// makeWay returns the claims as they are once the rivals have vacated what a step takes, and how they do that.
func makeWay(step owned, claims []Claim) ([]Claim, Proposal) {
	var way Proposal
	if step.Phase != Swap {
		return claims, way
	}
	claims = slices.Clone(claims)
	for i, rival := range claims {
		busy := step.Takes.Intersection(rival.CPUs)
		if rival.Vacate == nil || rival.Tenant == claims[step.part].Tenant || busy.IsEmpty() {
			continue
		}
		own := rival.Vacate(busy)
		for _, s := range own.Steps {
			s.Phase = Shrink
			way.Steps = append(way.Steps, s)
		}
		way.Findings, claims[i].CPUs = append(way.Findings, own.Findings...), rival.CPUs.Difference(busy)
	}
	return claims, way
}
