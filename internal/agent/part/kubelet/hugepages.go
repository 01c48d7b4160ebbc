package kubelet

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// pageUse is the huge pages of one size that pods have.
type pageUse struct {
	used ram.Bytes
	// byPod is read only with a workload in the snapshot.
	byPod map[string]ram.Bytes
}

// readPageUse goes by use and not by requests. A pod that requests Nova's pages and
// touches none is a way to keep other pods off them.
func (o *Observed) readPageUse() map[ram.Bytes]pageUse {
	if !o.Settings.SplitsMemory() {
		return nil
	}
	uses := map[ram.Bytes]pageUse{}
	for size := range ram.BySize(o.RAM.Pages) {
		use := pageUse{used: cgroup.HugePages(o.part.Host, size, o.podsCgroups()...)}
		if use.used > 0 && o.Workload != nil {
			use.byPod = o.sumByPod(func(group string) ram.Bytes { return cgroup.HugePages(o.part.Host, size, group) })
		}
		uses[size] = use
	}
	return uses
}

// checkPages finds pods that hold Nova's huge pages, which kubelet has no setting to
// prevent. That stops a change only if it is the change that gives the pages to Nova.
func (o *Observed) checkPages(t *target) finding.List {
	split := t.split()
	if split == nil || !t.layout.HasNova() {
		return nil
	}
	var found finding.List
	kept, novas := ram.BySize(ram.Pages(split.KeptPages)), ram.BySize(split.NovaPages())
	for _, size := range slices.Sorted(maps.Keys(novas)) {
		use := o.pageUse[size]
		if use.used <= kept[size] {
			continue
		}
		message := fmt.Sprintf("pods hold %s in huge pages of %s, and all but %s of those are Nova's, so a guest can be scheduled and then fail to start", use.used, size, kept[size])
		if names := o.largestFirst(use.byPod); names != "" {
			message += ": " + names
		}
		f := code.PodsHoldNovaPages.Warning(message, "Move those pods, or give them the pages with hugePages. A ResourceQuota keeps new ones off; see docs/memory.md.")
		if last := o.lastSplit(); last != nil && novas[size] > ram.BySize(last.NovaPages())[size] {
			f.Severity = finding.SeverityError
		}
		found = append(found, f)
	}
	return found
}
