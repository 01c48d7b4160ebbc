package kubelet

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// checkUnit finds what else a restart of kubelet's unit would do.
func (o *Observed) checkUnit(*target) finding.List {
	var found finding.List
	k := o.Kubelet
	if k.SharesUnit() && o.Settings.KubeletUnit == "" {
		found = append(found, code.SharedUnit.Error("kubelet runs inside "+k.Unit+", and a restart of that restarts more than kubelet",
			"Set kubeletUnit: "+k.Unit+" to allow it, or restart: never."))
	}
	return code.Join(found, o.staged())
}

// checkWayBack keeps a unit running that would not come back by itself.
func (o *Observed) checkWayBack(*target) finding.List {
	if !o.Kubelet.StartNeedsAPI() || o.Node != nil {
		return nil
	}
	f := code.StartNeedsAPI.Error(o.Kubelet.Unit+" starts kubelet only once it has reached a server, and the Node cannot be read",
		"The daemon goes ahead once the API server answers.")
	if !o.Host.Live {
		return code.AsWarnings(f)
	}
	return finding.List{f}
}

// checkDeletedCheckpoint is for a unit that clears kubelet's record of pinned CPUs at each start, as OpenShift's does.
func (o *Observed) checkDeletedCheckpoint(*target) finding.List {
	if o.Kubelet.CPUState.Data == nil || !o.Kubelet.DeletesAtStart(o.Kubelet.CPUState.Path) {
		return nil
	}
	if pinned := o.pinnedPods(o.Kubelet.Checkpoint()); len(pinned) > 0 {
		return finding.List{losesPins(o.Kubelet.Unit+" deletes "+o.Kubelet.CPUState.Path+" at each start, which", "CPUs", pinned)}
	}
	return nil
}
