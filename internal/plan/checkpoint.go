package plan

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// checkCheckpoint sets cpu_manager_state aside if kubelet would not start from
// it, which is safe only while no container holds pinned CPUs.
func (p *planner) checkCheckpoint() {
	file, online := p.in.Kubelet.Checkpoint, p.Topology.Online
	before, after := p.Current.CPU(), p.Next.CPU()
	var checkpoint *kubeletcfg.Checkpoint
	var conflict error
	aside := &state.File{Path: file.Path}
	if file.Data == nil {
		// The one that the new kubelet writes must not outlive a rollback.
		if p.Restarts(p.in.Config) && (before.Static || after.Static) {
			p.Checkpoint = aside
		}
		return
	}
	if checkpoint, conflict = kubeletcfg.ParseCheckpoint(file.Data); conflict == nil {
		conflict = checkpoint.Conflict(after, online)
		if checkpoint.Conflict(before, online) == nil {
			aside.Before = file.Data
		}
	}
	if conflict == nil {
		return
	}
	cause := fmt.Sprintf("kubelet would not start from %s: %s", file.Path, conflict)
	switch {
	case p.Running != nil && !p.RestartRequired:
		p.add(finding.Warning("checkpoint-stale", cause, "Keep the daemon running: it repairs the file as soon as kubelet is down."))
		return
	case p.Running != nil && !p.Restarts(p.in.Config):
		p.add(finding.Error("checkpoint-needs-stop", cause+"; it can be set aside only while kubelet is stopped",
			"Use --restart auto, or stop kubelet and run apply."))
	}
	p.Checkpoint = aside
	if pinned := p.pinnedPods(checkpoint); len(pinned) > 0 {
		p.add(finding.Error("pinned-pods", cause+"; and setting it aside would take the pinned CPUs from "+list(pinned),
			"Move those pods off the node; the daemon then goes ahead."))
	}
}

// pinnedPods passes over the entries of pods that are gone. Where the file is
// corrupt, any pod that the static policy could have pinned counts.
func (p *planner) pinnedPods(checkpoint *kubeletcfg.Checkpoint) []string {
	w := p.in.Workload
	if w == nil {
		return nil
	}
	var names []string
	if checkpoint == nil {
		for _, pod := range p.activePods() {
			if p.Current.CPU().Static && pod.Status.QOSClass == corev1.PodQOSGuaranteed && cpuRequest(pod) >= 1000 {
				names = append(names, Name(pod))
			}
		}
		return names
	}
	for _, uid := range slices.Sorted(maps.Keys(checkpoint.Pinned)) {
		_, hasProcess := w.RunningPods[uid]
		// With kubelet down, a pod that has no process holds nothing.
		expected := p.Running != nil && slices.ContainsFunc(p.activePods(), func(pod *corev1.Pod) bool { return LocalUID(pod) == uid })
		if hasProcess || expected {
			names = append(names, fmt.Sprintf("%s (CPUs %s)", p.podName(uid), checkpoint.Pinned[uid]))
		}
	}
	return names
}
