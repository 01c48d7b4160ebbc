package kubelet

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
func (o *Observed) findVersion(ctx context.Context) kubeletcfg.Version {
	if o.Settings.KubeletVersion != "" {
		return o.Settings.KubeletVersion
	}
	var reported, recorded kubeletcfg.Version
	if o.Node != nil {
		reported, _ = kubeletcfg.ParseVersion(o.Node.Status.NodeInfo.KubeletVersion)
	}
	known, running := o.State.Kubelet, o.Kubelet.Running
	if known != nil {
		recorded = known.Version
	}
	switch {
	case reported != "" && o.nodeIsCurrent:
		return reported
	case recorded != "" && running != nil && known.ID == running.ID:
		return recorded
	case recorded != "" && o.part.Booting:
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, askAtBoot)
		defer cancel()
	}
	// An earlier kubelet's version is better than none, which would change the plan.
	return cmp.Or(o.askVersion(ctx), reported, recorded)
}

// askVersion asks once a round, even if it gets no answer, since that is what takes longest.
func (o *Observed) askVersion(ctx context.Context) kubeletcfg.Version {
	id := ""
	if running := o.Kubelet.Running; running != nil {
		id = running.ID
	}
	if _, wasAsked := o.part.Versions[id]; !wasAsked {
		o.part.Versions[id] = o.Kubelet.AskVersion(ctx, o.part.Host)
	}
	return o.part.Versions[id]
}
