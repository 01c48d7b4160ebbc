package kubelet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/verdict"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// planCheckpoint sets cpu_manager_state aside if kubelet would not start from
// it, which is safe only while no container holds pinned CPUs.
func (o *Observed) planCheckpoint(t *target) (*state.File, finding.List) {
	file, online := o.checkpoint, o.Topology.Online
	before, after := o.current.CPU(), t.next.CPU()
	aside := &state.File{Path: file.Path}
	if file.Data == nil {
		// The one that the new kubelet writes must not outlive a rollback.
		if o.restarts(t) && (before.Static || after.Static) {
			return aside, nil
		}
		return nil, nil
	}
	checkpoint, conflict := kubeletcfg.ParseCheckpoint(file.Data)
	if conflict == nil {
		conflict = checkpoint.Conflict(after, online)
	}
	if conflict == nil {
		return nil, nil
	}
	if checkpoint != nil && checkpoint.Conflict(before, online) == nil {
		aside.Before = file.Data
	}
	var found finding.List
	cause := fmt.Sprintf("kubelet would not start from %s: %s", file.Path, conflict)
	switch {
	case o.running != nil && !t.restartRequired:
		return nil, finding.List{finding.Warning("checkpoint-stale", cause, "Keep the daemon running: it repairs the file as soon as kubelet is down.")}
	case o.running == nil && errors.Is(conflict, kubeletcfg.ErrNoSharedCPUs):
		// Kubelet cannot come back in any other way, and it pins the same pods again in the same pool.
		return aside, finding.List{finding.Warning("checkpoint-stale", cause+"; without the file, kubelet pins those pods again, perhaps to other CPUs",
			"Keep one CPU of the default pool free of pinned pods.")}
	case o.running != nil && !o.restarts(t):
		found = append(found, finding.Error("checkpoint-needs-stop", cause+"; it can be set aside only while kubelet is stopped",
			"Use --restart auto, or stop kubelet and run apply."))
	}
	if pinned := o.pinnedPods(checkpoint); len(pinned) > 0 {
		found = append(found, losesPins(cause+"; and setting it aside", pinned))
	}
	return aside, found
}

func losesPins(subject string, pods []string) finding.Finding {
	return finding.Error("pinned-pods", subject+" would take the pinned CPUs from "+verdict.List(pods),
		"Move those pods off the node; the daemon then goes ahead.")
}

// pinnedPods passes over the entries of pods that are gone. Where the file is
// corrupt, any pod that the static policy could have pinned counts.
func (o *Observed) pinnedPods(checkpoint *kubeletcfg.Checkpoint) []string {
	if o.pods == nil {
		return nil
	}
	var names []string
	if checkpoint == nil {
		for _, pod := range o.pods.active {
			if o.current.CPU().Static && workload.QOSClass(pod) == corev1.PodQOSGuaranteed && workload.CPURequest(pod) >= 1000 {
				names = append(names, workload.Name(pod))
			}
		}
		return names
	}
	for _, uid := range slices.Sorted(maps.Keys(checkpoint.Pinned)) {
		_, hasProcess := o.pods.tasks[uid]
		// With kubelet down, a pod that has no process holds nothing.
		expected := o.running != nil && slices.ContainsFunc(o.pods.active, func(pod *corev1.Pod) bool { return workload.LocalUID(pod) == uid })
		if hasProcess || expected {
			names = append(names, fmt.Sprintf("%s (CPUs %s)", o.Workload.PodName(uid), checkpoint.Pinned[uid]))
		}
	}
	return names
}

// checkLatePins reads the checkpoint that a stopped kubelet has left. A cordon does not
// stop a pod that was already on its way, so each entry must be proved stale once more.
func (o *Observed) checkLatePins(ctx context.Context, data []byte) error {
	final, err := kubeletcfg.ParseCheckpoint(data)
	if err != nil || len(final.Pinned) == 0 || o.Settings.Override.Has("pinned-pods") {
		return nil
	}
	seen := cmp.Or(o.Checkpoint(), &kubeletcfg.Checkpoint{})
	now := workload.Workload{Processes: o.part.Host.Processes()}
	if link := o.part.Runner.Link; link.Node != nil {
		now.Pods, now.Unlisted = link.Pods(ctx)
	}
	var names []string
	for _, uid := range slices.Sorted(maps.Keys(final.Pinned)) {
		if _, wasSeen := seen.Pinned[uid]; !wasSeen || now.Unlisted != nil || now.HasPod(uid) {
			names = append(names, fmt.Sprintf("%s (CPUs %s)", now.PodName(uid), final.Pinned[uid]))
		}
	}
	if len(names) == 0 {
		return nil
	}
	return losesPins("kubelet may have pinned a pod just before it stopped, and was started again with its old config; setting "+o.checkpoint.Path+" aside", names)
}

// checkpointDisagrees reports whether kubelet's checkpoint was written under other settings than its files have now.
func (o *Observed) checkpointDisagrees() bool {
	checkpoint := o.Checkpoint()
	if checkpoint == nil {
		return false
	}
	conflict := checkpoint.Conflict(o.current.CPU(), o.Topology.Online)
	return conflict != nil && !errors.Is(conflict, kubeletcfg.ErrNoSharedCPUs)
}
