package kubelet

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/admission"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// checkPods finds the pods that kubelet would fail when it admits them again.
func (o *Observed) checkPods(t *target) finding.List {
	want := t.runtime.Allocatable
	shrinks := t.isNew && want < o.Kubelet.RuntimeOf(o.Kubelet.Config).Allocatable
	if o.running != nil {
		shrinks = want < o.running.Runtime.Allocatable
	}
	fall := ""
	if shrinks {
		fall = "allocatable would fall to " + want.String()
	} else if o.lowersPodsMemory(t) {
		fall = "allocatable memory would fall to " + t.memory.Allocatable.String()
	}
	if fall == "" && !o.changesNextStart(t) {
		return nil
	}
	return slices.Concat(o.checkUnlisted(t, fall), o.objections(t).Findings())
}

// changesNextStart reports whether a restart is due, or a stopped kubelet gets more than a new reservation.
func (o *Observed) changesNextStart(t *target) bool {
	return t.restartRequired || o.running == nil && t.isNew && t.next.Digest() != o.Kubelet.Config.Digest()
}

// objections leaves out what passes by itself, unless it is the agent that restarts kubelet, and now.
func (o *Observed) objections(t *target) admission.Objections {
	if !o.restarts(t) {
		return o.lastingObjections(t)
	}
	return slices.Concat(o.lastingObjections(t), admission.CheckMoment(o.Node, o.pods().devices, o.pods().active), o.checkThresholds(t))
}

// lastingObjections are those that only moving a pod, or another input, takes away.
func (o *Observed) lastingObjections(t *target) admission.Objections {
	pods := o.pods().active
	found := slices.Concat(admission.CheckFit(o.Kubelet.Machine().Allocatable(t.next), pods),
		admission.CheckPins(t.next, o.Kubelet.Version, o.Topology, o.keptCheckpoint(t), pods))
	if t.restartRequired {
		found = append(found, admission.CheckSelectors(o.Node, pods)...)
	}
	return found
}

// survivors returns the pods that must outlive the target's restart. To override a refusal is to
// accept the loss of the pods that it names. To override a wait is only to hope that none is lost.
func (o *Observed) survivors(t *target) []*corev1.Pod {
	return slices.DeleteFunc(slices.Clone(o.pods().active), o.lastingObjections(t).Rejects)
}

// keptCheckpoint returns the checkpoint that the next kubelet starts from, or nil.
func (o *Observed) keptCheckpoint(t *target) *kubeletcfg.Checkpoint {
	if t.checkpoint != nil {
		return nil
	}
	return o.Kubelet.Checkpoint()
}

// checkThresholds finds the pressure that the change itself would bring, by raising an
// eviction threshold above what is free.
func (o *Observed) checkThresholds(t *target) admission.Objections {
	m := o.Kubelet.Machine()
	var found admission.Objections
	for _, signal := range []struct {
		resource  corev1.ResourceName
		condition corev1.NodeConditionType
	}{{corev1.ResourceMemory, corev1.NodeMemoryPressure}, {corev1.ResourceEphemeralStorage, corev1.NodeDiskPressure}} {
		free, isKnown := o.pods().free[signal.resource]
		threshold := kubeletfacts.BytesOf(m.Threshold(t.next, signal.resource))
		if isKnown && threshold.Value() > max(free.Value(), m.Threshold(o.Kubelet.Config, signal.resource)) {
			cause := fmt.Sprintf("the new evictionHard wants %s of %s free and the node has %s, which means %s", &threshold, signal.resource, &free, signal.condition)
			found = append(found, admission.CheckPressure(cause, []string{string(signal.condition)}, o.pods().active)...)
		}
	}
	return found
}

// readFree returns the memory and the disk space that are free, as far as they can be read.
func (o *Observed) readFree() corev1.ResourceList {
	h, free := o.Host, corev1.ResourceList{}
	if o.RAM.Available > 0 {
		free[corev1.ResourceMemory] = *o.RAM.Available.Quantity()
	}
	var disk unix.Statfs_t
	if dir, err := h.Path(o.Kubelet.RootDir()); err == nil && h.Live && unix.Statfs(dir, &disk) == nil {
		free[corev1.ResourceEphemeralStorage] = kubeletfacts.BytesOf(int64(disk.Bavail) * int64(disk.Bsize)) //nolint:unconvert // Bsize is narrower on some platforms.
	}
	return free
}
