package kubeletfacts

import (
	"context"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Discover finds the node's kubelet. An error is a finding that leaves nothing safe to write.
//
// While the one that was last seen lives, it spares itself the other processes, and so
// can pass over a second kubelet. Nil for seen rules that out.
func Discover(ctx context.Context, finder distro.Finder, c *census.Census, seen *Instance) (distro.Kubelet, error) {
	if seen != nil {
		if p, _ := c.Process(seen.PID).Get(); p != nil && p.ID() == seen.ID {
			if k, err := finder.Find(ctx, []host.Process{p.Process}); err == nil && k.Running != nil {
				return k, nil
			}
		}
	}
	all, unseen := c.Processes().Get()
	processes := make([]host.Process, len(all))
	for i, p := range all {
		processes[i] = p.Process
	}
	k, err := finder.Find(ctx, processes)
	if err == nil && k.Running == nil && unseen != nil {
		err = code.KubeletUnseen.Error("the agent cannot tell whether a kubelet runs: "+unseen.Error(), "Run the agent as root, with the host's /proc.")
	}
	return k, err
}
