package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// These name what is under a limit, in messages.
const (
	whoPods   = "pods"
	whoSystem = "the processes in systemReservedCgroup"
)

// memoryUse is what runs under the limits that kubelet sets when it starts.
type memoryUse struct {
	pods, system measurement
	// byPod returns each pod's part, by UID. That takes two reads for each container, so it waits until a finding needs it.
	byPod func() map[string]ram.Bytes
}

type measurement struct {
	used    ram.Bytes
	isKnown bool
}

// systemCgroups returns the names that a config's systemReservedCgroup can have. The systemd driver adds the suffix by itself.
func systemCgroups(c *kubeletcfg.Config) []string {
	group := c.Get("systemReservedCgroup").Value
	if group == "" {
		return nil
	}
	return []string{path.Join("/", group), path.Join("/", group) + ".slice"}
}

func (o *Observed) measureMemory() memoryUse {
	h := o.Host
	var use memoryUse
	use.pods.used, use.pods.isKnown = census.WorkingSet(h, o.Kubelet.PodCgroups()...)
	use.system.used, use.system.isKnown = census.WorkingSet(h, systemCgroups(o.Kubelet.Config)...)
	use.byPod = sync.OnceValue(func() map[string]ram.Bytes {
		return o.sumByPod(func(group string) ram.Bytes {
			used, _ := census.WorkingSet(h, group)
			return used
		})
	})
	return use
}

// sumByPod adds something up over the cgroups of each pod's containers.
func (o *Observed) sumByPod(measure func(group string) ram.Bytes) map[string]ram.Bytes {
	sums, seen := map[string]ram.Bytes{}, map[string]bool{}
	// The sums only name pods, so one that cannot be read may be left out.
	processes, _ := o.Census.Processes().Get()
	for _, p := range processes {
		if p.InPod && !seen[p.Group] {
			seen[p.Group] = true
			sums[p.PodUID] += measure(p.Group)
		}
	}
	return sums
}

// largestFirst names the pods that have a MiB or more.
func (o *Observed) largestFirst(amounts map[string]ram.Bytes) string {
	var names []string
	for _, uid := range slices.SortedFunc(maps.Keys(amounts), func(a, b string) int {
		return cmp.Or(cmp.Compare(amounts[b], amounts[a]), strings.Compare(a, b))
	}) {
		if amounts[uid] >= ram.MiB {
			names = append(names, fmt.Sprintf("%s (%s)", o.Census.PodName(uid), amounts[uid].Roughly()))
		}
	}
	return code.Enumerate(names)
}

// startsAnew reports whether kubelet's next start is with something that the target changes.
func (o *Observed) startsAnew(t *target) bool {
	return t.restartRequired || o.running == nil && t.isNew
}

// lowersPodsMemory reports whether the next kubelet gives pods less. More huge pages alone
// lower no limit, so they count only where the agent answers for the pods' share.
func (o *Observed) lowersPodsMemory(t *target) bool {
	falls := t.memory.Withheld.Exceeds(o.memory.Withheld) || t.split() != nil && o.memory.Allocatable.Exceeds(t.memory.Allocatable)
	return falls && o.memory.Allocatable > 0 && o.startsAnew(t)
}

// checkMemoryUse is needed because kubelet lowers the limit of a cgroup as it starts, whatever
// is in use there, and the kernel then kills at once. No rollback undoes that.
func (o *Observed) checkMemoryUse(t *target) finding.List {
	return o.checkMeasured(t, o.pods().use)
}

// checkMemoryAgain measures once more, as the last thing before a restart.
func (o *Observed) checkMemoryAgain(t *target) error {
	if found := o.Settings.Override.Apply(o.checkMeasured(t, o.measureMemory())...).Errors(); len(found) > 0 {
		return found[0]
	}
	return nil
}

func (o *Observed) checkMeasured(t *target, use memoryUse) finding.List {
	var found finding.List
	if o.lowersPodsMemory(t) && (len(o.pods().processes) > 0 || o.pods().unseen != nil || len(o.pods().active) > 0 && o.running != nil) {
		found = o.checkLimit(whoPods, use.pods, t.memory.Allocatable, "Move pods off the node, or leave them more memory; the daemon then goes ahead.")
		if len(found) > 0 {
			found[0].Message += o.nameLargest(use.byPod())
		}
	}
	if limit := o.systemLimit(t.next); o.startsAnew(t) && isLower(limit, o.systemLimit(o.Kubelet.Config)) {
		found = append(found, o.checkLimit(whoSystem, use.system, limit,
			"Leave the platform more memory, or take system-reserved out of kubelet's enforceNodeAllocatable.")...)
	}
	return found
}

func (o *Observed) nameLargest(byPod map[string]ram.Bytes) string {
	if names := o.largestFirst(byPod); names != "" {
		return "\nthe pods that use most: " + names
	}
	return ""
}

// systemLimit returns the memory that kubelet limits systemReservedCgroup to, or 0 for no limit.
func (o *Observed) systemLimit(c *kubeletcfg.Config) ram.Bytes {
	if !c.LimitsSystem() {
		return 0
	}
	return o.memoryTerms(c).SystemReserved
}

// isLower compares two limits, for which 0 means none.
func isLower(limit, other ram.Bytes) bool { return limit > 0 && (other == 0 || limit < other) }

// raisedLimits returns the limits that the target raises, and that its rollback would therefore lower.
func (o *Observed) raisedLimits(t *target) []change.Limit {
	var limits []change.Limit
	if old := o.Kubelet.MemoryOf(o.Kubelet.Config); old.Allocatable > 0 && old.Withheld.Exceeds(t.memory.Withheld) {
		terms := o.memoryTerms(o.Kubelet.Config)
		hard := o.RAM.Total - terms.SystemReserved - terms.KubeReserved
		limits = append(limits, change.Limit{Who: whoPods, Cgroups: o.Kubelet.PodCgroups(), Share: old.Allocatable, Hard: hard})
	}
	if old := o.systemLimit(o.Kubelet.Config); isLower(old, o.systemLimit(t.next)) {
		limits = append(limits, change.Limit{Who: whoSystem, Cgroups: systemCgroups(o.Kubelet.Config), Share: old, Hard: old})
	}
	return limits
}

func (o *Observed) checkLimit(who string, m measurement, limit ram.Bytes, remedy string) finding.List {
	switch {
	case !m.isKnown:
		unknown := code.MemoryUseUnknown.Error(fmt.Sprintf("kubelet would limit %s to %s of memory, and their cgroup does not show how much they use", who, limit),
			"Check that the agent sees the host's /sys/fs/cgroup, and that the memory controller is on.")
		if !o.Host.Live {
			// Nothing runs on a saved host.
			return code.AsWarnings(unknown)
		}
		return finding.List{unknown}
	case m.used.WithMargin() > limit:
		return finding.List{code.MemoryInUse.Error(
			fmt.Sprintf("%s use %s of memory, or %s with a margin, and kubelet would limit them to %s, which kills at once what does not fit",
				who, m.used.Roughly(), m.used.WithMargin().Roughly(), limit), remedy)}
	}
	return nil
}
