package kubeletfacts

import (
	"cmp"
	"context"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// askAtBoot is how long kubelet's binary gets to answer at boot, if an earlier version is known. It
// is large and not yet in memory, and kubelet waits only so long for its checkpoints to be repaired.
const askAtBoot = 2 * time.Second

// findVersion runs kubelet's binary only if nothing cheaper tells.
func (k *Kubelet) findVersion(ctx context.Context) kubeletcfg.Version {
	if k.in.Settings.KubeletVersion != "" {
		return k.in.Settings.KubeletVersion
	}
	var reported, recorded kubeletcfg.Version
	if k.in.Node != nil {
		reported, _ = kubeletcfg.ParseVersion(k.in.Node.Status.NodeInfo.KubeletVersion)
	}
	known, running := k.in.Seen, k.Running
	if known != nil {
		recorded = known.Version
	}
	switch {
	case reported != "" && k.NodeIsCurrent:
		return reported
	case recorded != "" && running != nil && known.ID == running.ID:
		return recorded
	case recorded != "" && k.in.Booting:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, askAtBoot)
		defer cancel()
	}
	// An earlier kubelet's version is better than none, which would change the plan.
	return cmp.Or(k.askOnce(ctx), reported, recorded)
}

// askOnce asks once a round, even if it gets no answer, since that is what takes longest.
func (k *Kubelet) askOnce(ctx context.Context) kubeletcfg.Version {
	id := ""
	if running := k.Running; running != nil {
		id = running.ID
	}
	if _, wasAsked := k.in.Versions[id]; !wasAsked {
		k.in.Versions[id] = k.AskVersion(ctx, k.in.Host)
	}
	return k.in.Versions[id]
}
