package kubelet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// checkPages finds pods that hold Nova's huge pages, which kubelet has no setting to
// prevent. That stops a change only if it is the change that gives the pages to Nova.
// It goes by use: a pod that requests those pages and touches none is a way to keep other pods off them.
func (o *Observed) checkPages(t *target) finding.List {
	split := t.split()
	if split == nil || !t.layout.HasNova() {
		return nil
	}
	var found finding.List
	kept, novas := ram.BySize(ram.Pages(split.KeptPages)), ram.BySize(split.NovaPages())
	for _, size := range slices.Sorted(maps.Keys(novas)) {
		last := o.Applied.Split()
		givesMore := last != nil && novas[size] > ram.BySize(last.NovaPages())[size]
		used, unseen := census.HugePages(o.Host, size, o.Kubelet.PodCgroups()...)
		if unseen != nil && givesMore {
			found = append(found, plan.Unseen("whether pods hold the huge pages that Nova is to get", unseen))
		}
		if used <= kept[size] {
			continue
		}
		message := fmt.Sprintf("pods hold %s in huge pages of %s, and all but %s of those are Nova's, so a guest can be scheduled and then fail to start", used, size, kept[size])
		byPod := o.sumByPod(func(group string) ram.Bytes {
			held, _ := census.HugePages(o.Host, size, group)
			return held
		})
		if names := o.largestFirst(byPod); names != "" {
			message += ": " + names
		}
		f := code.PodsHoldNovaPages.Warning(message, "Move those pods, or give them the pages with hugePages. A ResourceQuota keeps new ones off; see docs/pools.md.")
		if givesMore {
			f.Severity = finding.SeverityError
		}
		found = append(found, f)
	}
	return found
}
