package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// planMemoryCheckpoint sets memory_manager_state aside if a split keeps kubelet from starting
// with it. As for the CPU manager's, that is safe only while it pins no container.
func (o *Observed) planMemoryCheckpoint(t *target) (*state.File, finding.List) {
	file := o.Kubelet.MemoryState
	aside := &state.File{Path: file.Path}
	switch {
	case !o.splitsMemory(t):
		return nil, nil
	case o.Kubelet.MemoryStateFaults != nil:
		return nil, o.Kubelet.MemoryStateFaults
	case file.Data == nil && o.restarts(t) && t.next.HasStaticMemory():
		// The one that the new kubelet writes must not outlive a rollback.
		return aside, nil
	case file.Data == nil:
		return nil, nil
	}
	var hugePages int64
	for size, count := range o.RAM.Counted {
		hugePages += int64(size) * count
	}
	checkpoint, conflict := kubeletcfg.ParseMemoryCheckpoint(file.Data)
	if conflict == nil {
		conflict = checkpoint.Conflict(t.next, hugePages)
	}
	if conflict == nil && o.isFromOtherBoot(checkpoint) {
		return aside, nil
	} else if conflict == nil {
		return nil, nil
	}
	if checkpoint != nil && checkpoint.Conflict(o.Kubelet.Config, hugePages) == nil {
		aside.Before = file.Data
	}
	cause := fmt.Sprintf("kubelet would not start from %s: %s", file.Path, conflict)
	if o.running != nil && !t.restartRequired {
		return nil, staleCheckpoint(cause)
	}
	found := o.checkStopped(t, cause)
	if pinned := o.memoryPinnedPods(checkpoint); len(pinned) > 0 {
		found = append(found, losesPins(cause+"; and setting it aside", "memory", pinned))
	}
	return aside, found
}

// isFromOtherBoot reports whether a checkpoint that pins nothing any more has other NUMA nodes than
// the machine. A few kB of difference are usual after a boot, and enough to keep kubelet from starting.
func (o *Observed) isFromOtherBoot(checkpoint *kubeletcfg.MemoryCheckpoint) bool {
	isSame := maps.EqualFunc(checkpoint.Totals, o.RAM.Nodes, func(then int64, now ram.Bytes) bool { return ram.Bytes(then) == now })
	return o.running == nil && !o.Kubelet.IsUnseen && len(checkpoint.Totals) > 0 && !isSame && len(o.memoryPinnedPods(checkpoint)) == 0
}

// memoryPinnedPods passes over the entries of pods that are gone. Where the file is
// corrupt, any pod that the Static policy could have pinned counts.
func (o *Observed) memoryPinnedPods(checkpoint *kubeletcfg.MemoryCheckpoint) []string {
	var names []string
	if checkpoint == nil {
		for _, pod := range o.pods().active {
			if o.Kubelet.Config.HasStaticMemory() && census.QOSClass(pod) == corev1.PodQOSGuaranteed {
				names = append(names, census.NameOf(pod))
			}
		}
		return names
	}
	for _, uid := range checkpoint.Pinned {
		if o.holdsPins(uid) {
			names = append(names, o.Census.PodName(uid))
		}
	}
	return names
}

// memoryPins returns the pods that a memory_manager_state pins, in the form of checkLatePins.
func memoryPins(data []byte) map[string]string {
	pins := map[string]string{}
	if checkpoint, err := kubeletcfg.ParseMemoryCheckpoint(data); err == nil {
		for _, uid := range checkpoint.Pinned {
			pins[uid] = ""
		}
	}
	return pins
}

// checkMemoryManager is needed because the Static memory manager, like the CPU manager, does not start
// from a checkpoint of another machine or other settings. If the machine changed, no rollback helps.
// On a node that splits its memory, the agent sets the checkpoint aside instead.
func (o *Observed) checkMemoryManager(t *target) finding.List {
	if o.Kubelet.MemoryState.Data == nil && o.Kubelet.MemoryStateFaults == nil || o.splitsMemory(t) || !o.changesNextStart(t) {
		return nil
	}
	cause := o.memoryManagerChange(t)
	if cause == "" {
		return nil
	}
	return finding.List{code.MemoryCheckpoint.Error(fmt.Sprintf("kubelet would not start from %s, because %s", o.Kubelet.MemoryState.Path, cause),
		"Drain the node, stop kubelet, remove that file, run apply, and start kubelet.")}
}

func (o *Observed) memoryManagerChange(t *target) string {
	policy := func(c *kubeletcfg.Config) string { return cmp.Or(c.Get(kubeletcfg.MemoryManagerPolicy).Value, "None") }
	switch {
	case policy(o.Kubelet.Config) != policy(t.next):
		return "memoryManagerPolicy would change"
	case !t.next.HasStaticMemory():
		return ""
	case o.Kubelet.Config.Get(kubeletcfg.ReservedMemory).Value != t.next.Get(kubeletcfg.ReservedMemory).Value:
		return "reservedMemory would change"
	case !o.Kubelet.NodeIsCurrent:
		return ""
	}
	capacity := o.Kubelet.Capacity()
	for _, name := range slices.Sorted(maps.Keys(capacity)) {
		now, counted := capacity[name], o.Node.Status.Capacity[name]
		if kubeletfacts.IsHugePages(name) && !now.Equal(counted) {
			return fmt.Sprintf("the node has %s of %s, and had %s when kubelet started", &now, name, &counted)
		}
	}
	return ""
}
