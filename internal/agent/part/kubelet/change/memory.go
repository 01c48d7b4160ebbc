package change

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// ExpectMemory notes what a change does to kubelet's memory, or for nil that it does
// nothing. Its caller saves that before Apply.
func (r *Runner) ExpectMemory(j *state.Journal, change *state.MemoryChange) {
	if change != nil {
		change.Change = changeID(j)
	}
	r.Memory.Change = change
}

// memoryChange returns nil for a change that leaves memory alone.
func (r *Runner) memoryChange(j *state.Journal) *state.MemoryChange {
	if change := r.Memory.Change; change != nil && change.Change == changeID(j) {
		return change
	}
	return nil
}

// forgetMemoryChange may fail to save, since the next change replaces the entry.
func (r *Runner) forgetMemoryChange(j *state.Journal) {
	if r.memoryChange(j) != nil {
		r.Memory.Change = nil
		_ = r.Memory.Save()
	}
}

// checkMemory compares what kubelet keeps from pods, and not what it offers them, because
// that also depends on the huge pages that it has found at its start.
func checkMemory(node *corev1.Node, want *state.MemoryChange) error {
	withheld, isShown := kube.WithheldMemory(node)
	if want == nil || node.Status.Capacity.Memory().IsZero() || isShown && withheld.IsNear(want.New.Withheld) {
		return nil
	}
	return fmt.Errorf("%w memory is %s and not %s", errAllocatable, ram.Of(node.Status.Allocatable.Memory()), want.New.Allocatable)
}
