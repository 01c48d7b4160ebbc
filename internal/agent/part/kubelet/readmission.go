package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/admission"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// checkPods finds the pods that kubelet would fail when it admits them again.
func (o *Observed) checkPods(t *target) finding.List {
	want := t.runtime.Allocatable
	shrinks := t.isNew && want < o.runtime(o.current).Allocatable
	if o.running != nil {
		shrinks = want < o.running.Runtime.Allocatable
	}
	if o.pods == nil || !shrinks && !o.changesNextStart(t) {
		return nil
	}
	return slices.Concat(o.checkUnlisted(t, shrinks), o.objections(t).Findings())
}

// changesNextStart reports whether a restart is due, or a stopped kubelet gets more than a new reservation.
func (o *Observed) changesNextStart(t *target) bool {
	return t.restartRequired || o.running == nil && t.isNew && t.next.Digest() != o.current.Digest()
}

// objections leaves out what passes by itself, unless it is the agent that restarts kubelet, and now.
func (o *Observed) objections(t *target) admission.Objections {
	if !o.restarts(t) {
		return o.lastingObjections(t)
	}
	return slices.Concat(o.lastingObjections(t), admission.CheckMoment(o.Node, o.pods.devices, o.pods.active), o.checkThresholds(t))
}

// lastingObjections are those that only moving a pod, or another input, takes away.
func (o *Observed) lastingObjections(t *target) admission.Objections {
	pods := o.pods.active
	found := slices.Concat(admission.CheckFit(o.machine().Allocatable(t.next), pods),
		admission.CheckPins(t.next, o.version, o.Topology, o.keptCheckpoint(t), pods))
	if t.restartRequired {
		found = append(found, admission.CheckSelectors(o.Node, pods)...)
	}
	return found
}

// survivors returns the pods that must outlive the target's restart. To override a refusal is to
// accept the loss of the pods that it names. To override a wait is only to hope that none is lost.
func (o *Observed) survivors(t *target) []*corev1.Pod {
	if o.pods == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(o.pods.active), o.lastingObjections(t).Rejects)
}

// machine takes from the Node what the host does not show.
func (o *Observed) machine() admission.Machine {
	m := admission.Machine{Online: o.Topology.Online, Capacity: corev1.ResourceList{}}
	m.IgnoresEviction, _ = strconv.ParseBool(o.Kubelet.Args.Value("experimental-allocatable-ignore-eviction"))
	if o.Node != nil {
		maps.Copy(m.Capacity, o.Node.Status.Capacity)
	}
	maps.Copy(m.Capacity, o.pods.machine.capacity)
	return m
}

// keptCheckpoint returns the checkpoint that the next kubelet starts from, or nil.
func (o *Observed) keptCheckpoint(t *target) *kubeletcfg.Checkpoint {
	if t.checkpoint != nil {
		return nil
	}
	checkpoint, _ := kubeletcfg.ParseCheckpoint(o.checkpoint.Data)
	return checkpoint
}

// checkThresholds finds the pressure that the change itself would bring, by raising an
// eviction threshold above what is free.
func (o *Observed) checkThresholds(t *target) admission.Objections {
	m := o.machine()
	var found admission.Objections
	for _, signal := range []struct {
		resource  corev1.ResourceName
		condition corev1.NodeConditionType
	}{{corev1.ResourceMemory, corev1.NodeMemoryPressure}, {corev1.ResourceEphemeralStorage, corev1.NodeDiskPressure}} {
		free, isKnown := o.pods.machine.available[signal.resource]
		threshold := bytesOf(m.Threshold(t.next, signal.resource))
		if isKnown && threshold.Value() > max(free.Value(), m.Threshold(o.current, signal.resource)) {
			cause := fmt.Sprintf("the new evictionHard wants %s of %s free and the node has %s, which means %s", &threshold, signal.resource, &free, signal.condition)
			found = append(found, admission.CheckPressure(cause, []string{string(signal.condition)}, o.pods.active)...)
		}
	}
	return found
}

// checkMemoryManager is needed because the Static memory manager, like the CPU manager, does not start
// from a checkpoint of another machine or other settings. If the machine changed, no rollback helps.
func (o *Observed) checkMemoryManager(t *target) finding.List {
	if o.pods == nil || !o.pods.machine.hasMemoryCheckpoint || !o.changesNextStart(t) {
		return nil
	}
	cause := o.memoryManagerChange(t)
	if cause == "" {
		return nil
	}
	name := memoryCheckpoint(o.Kubelet.RootDir())
	return finding.List{finding.Error("memory-checkpoint", fmt.Sprintf("kubelet would not start from %s, because %s", name, cause),
		"Drain the node, stop kubelet, remove that file, run apply, and start kubelet.")}
}

func (o *Observed) memoryManagerChange(t *target) string {
	policy := func(c *kubeletcfg.Config) string { return cmp.Or(c.Get("memoryManagerPolicy").Value, "None") }
	switch {
	case policy(o.current) != policy(t.next):
		return "memoryManagerPolicy would change"
	case policy(t.next) != "Static":
		return ""
	case o.current.Get("reservedMemory").Value != t.next.Get("reservedMemory").Value:
		return "reservedMemory would change"
	case !o.nodeIsCurrent:
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(o.pods.machine.capacity)) {
		now, counted := o.pods.machine.capacity[name], o.Node.Status.Capacity[name]
		if admission.IsHugePages(name) && !now.Equal(counted) {
			return fmt.Sprintf("the node has %s of %s, and had %s when kubelet started", &now, name, &counted)
		}
	}
	return ""
}
