package fence

import (
	"context"
	"path"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
)

// Before 252, systemd makes no transient unit of a slice that has a drop-in. A pod's slice is then an ordinary
// unit, which works as well, but whose limits systemd keeps in this directory after the pod has ended.
const controlDir = "/run/systemd/system.control"

// sweep returns the step that removes what the pods' fence has left there, if there is any.
func (o *Observed) sweep() []plan.Step {
	if !o.isForPods() || !o.isOn() || !o.Host.Live {
		return nil
	}
	// What cannot be listed now is found later.
	names, _ := o.Host.Subdirectories(controlDir)
	var ended []string
	for _, name := range names {
		// Kubelet makes a pod's cgroup before it sets any limit.
		if group := census.SliceCgroup(strings.TrimSuffix(name, ".d")); isPodsOwn(name) && census.CgroupIsGone(o.Host, group) {
			ended = append(ended, path.Join(controlDir, name))
		}
	}
	if len(ended) == 0 {
		return nil
	}
	return []plan.Step{{ID: "fence: sweep from " + ended[0], Phase: plan.Repair, Do: func(context.Context) error {
		for _, dir := range ended {
			if err := o.removeAll(dir); err != nil {
				return code.FenceFailed.Warning("cannot remove the settings of a pod that has ended: "+err.Error(), "Run the agent as root, with this version's systemd unit.")
			}
		}
		return nil
	}}}
}

func isPodsOwn(dir string) bool {
	return strings.HasPrefix(dir, "kubepods-") && strings.Contains(dir, "-pod") && strings.HasSuffix(dir, ".slice.d")
}

func (o *Observed) removeAll(dir string) error {
	entries, err := o.Host.List(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if err := o.Host.Remove(path.Join(dir, e.Name())); err != nil {
			return err
		}
	}
	return o.Host.Remove(dir)
}
