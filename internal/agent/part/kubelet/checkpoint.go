package kubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// planCheckpoint sets cpu_manager_state aside if kubelet would not start from
// it, which is safe only while no container holds pinned CPUs.
func (o *Observed) planCheckpoint(t *target) (*state.File, finding.List) {
	file, online := o.Kubelet.CPUState, o.Topology.Online
	before, after := o.Kubelet.Config.CPU(), t.next.CPU()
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
	cause := fmt.Sprintf("kubelet would not start from %s: %s", file.Path, conflict)
	switch {
	case o.running != nil && !t.restartRequired:
		return nil, staleCheckpoint(cause)
	case o.running == nil && errors.Is(conflict, kubeletcfg.ErrNoSharedCPUs):
		// Kubelet cannot come back in any other way, and it pins the same pods again in the same pool.
		return aside, finding.List{code.CheckpointStale.Warning(cause+"; without the file, kubelet pins those pods again, perhaps to other CPUs",
			"Keep one CPU of the default pool free of pinned pods.")}
	}
	found := o.checkStopped(t, cause)
	if pinned := o.pinnedPods(checkpoint); len(pinned) > 0 {
		found = append(found, losesPins(cause+"; and setting it aside", "CPUs", pinned))
	}
	return aside, found
}

func staleCheckpoint(cause string) finding.List {
	return finding.List{code.CheckpointStale.Warning(cause, "Keep the daemon running. It repairs the file as soon as kubelet is down.")}
}

// checkStopped finds that nobody would stop kubelet for a checkpoint to be set aside.
func (o *Observed) checkStopped(t *target, cause string) finding.List {
	if o.running == nil || o.restarts(t) {
		return nil
	}
	return finding.List{code.CheckpointNeedsStop.Error(cause+"; it can be set aside only while kubelet is stopped",
		"Set restart: auto, or stop kubelet and run apply.")}
}

func losesPins(subject, what string, pods []string) finding.Finding {
	return code.PinnedPods.Error(subject+" would take the pinned "+what+" from "+code.Enumerate(pods),
		"Move those pods off the node; the daemon then goes ahead.")
}

// pinnedPods passes over the entries of pods that are gone. Where the file is
// corrupt, any pod that the static policy could have pinned counts.
func (o *Observed) pinnedPods(checkpoint *kubeletcfg.Checkpoint) []string {
	var names []string
	if checkpoint == nil {
		for _, pod := range o.pods().active {
			if o.Kubelet.Config.CPU().Static && census.QOSClass(pod) == corev1.PodQOSGuaranteed && census.CPURequest(pod) >= 1000 {
				names = append(names, census.NameOf(pod))
			}
		}
		return names
	}
	for _, uid := range slices.Sorted(maps.Keys(checkpoint.Pinned)) {
		if o.holdsPins(uid) {
			names = append(names, fmt.Sprintf("%s (CPUs %s)", o.Census.PodName(uid), checkpoint.Pinned[uid]))
		}
	}
	return names
}

// holdsPins reports whether a checkpoint's entry is that of a pod which is still there.
func (o *Observed) holdsPins(uid string) bool {
	hasProcess := len(o.pods().processes[uid]) > 0 || o.pods().unseen != nil
	// With kubelet down, a pod that has no process holds nothing.
	return hasProcess || o.running != nil && slices.ContainsFunc(o.pods().active, func(pod *corev1.Pod) bool { return census.LocalUID(pod) == uid })
}

// checkLastCheckpoints reads what a stopped kubelet has left in the checkpoints that a target sets aside.
func (o *Observed) checkLastCheckpoints(ctx context.Context, t *target) error {
	if t.checkpoint != nil {
		if err := o.checkLatePins(ctx, o.Kubelet.CPUState, "CPUs", cpuPins); err != nil {
			return err
		}
	}
	if t.memoryCheckpoint != nil {
		return o.checkLatePins(ctx, o.Kubelet.MemoryState, "memory", memoryPins)
	}
	return nil
}

// cpuPins returns the pods that a cpu_manager_state pins, in the form of checkLatePins.
func cpuPins(data []byte) map[string]string {
	pins := map[string]string{}
	if checkpoint, err := kubeletcfg.ParseCheckpoint(data); err == nil {
		for uid, cpus := range checkpoint.Pinned {
			pins[uid] = fmt.Sprintf(" (CPUs %s)", cpus)
		}
	}
	return pins
}

// checkLatePins proves each entry stale once more, since a closed Node does not stop a pod that was already
// on its way. PinsOf returns the UIDs in a checkpoint, each with the words that follow the pod's name.
func (o *Observed) checkLatePins(ctx context.Context, file kubeletcfg.File, what string, pinsOf func([]byte) map[string]string) error {
	data, err := o.Host.Read(file.Path)
	seen, final := pinsOf(file.Data), pinsOf(data)
	if err != nil || len(final) == 0 || o.Settings.Override.Has(code.PinnedPods) {
		return err
	}
	now := census.New(o.Host, func() ([]corev1.Pod, error) {
		if o.Link.Node == nil {
			return nil, nil
		}
		return o.Link.Pods(ctx)
	})
	var names []string
	for _, uid := range slices.Sorted(maps.Keys(final)) {
		_, wasSeen := seen[uid]
		if isThere, unseen := now.HasPod(uid).Get(); !wasSeen || isThere || unseen != nil {
			names = append(names, now.PodName(uid)+final[uid])
		}
	}
	if len(names) == 0 {
		return nil
	}
	return losesPins("kubelet may have pinned a pod just before it stopped, and was started again with its old config; setting "+file.Path+" aside", what, names)
}

// checkpointDisagrees reports whether kubelet's checkpoint was written under other settings than its files have now.
func (o *Observed) checkpointDisagrees() bool {
	checkpoint := o.Kubelet.Checkpoint()
	if checkpoint == nil {
		return false
	}
	conflict := checkpoint.Conflict(o.Kubelet.Config.CPU(), o.Topology.Online)
	return conflict != nil && !errors.Is(conflict, kubeletcfg.ErrNoSharedCPUs)
}
