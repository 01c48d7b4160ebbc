package kubeletfacts

import (
	"context"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
)

// Discover finds the node's kubelet. An error is a finding that leaves nothing safe to write.
//
// While the one that was last seen lives, it spares itself the other processes, and so
// can pass over a second kubelet. Nil for seen rules that out.
func Discover(ctx context.Context, finder distro.Finder, c *census.Census, seen *Instance) (distro.Kubelet, error) {
	if seen != nil {
		if p, _ := c.Process(seen.PID).Get(); p != nil && p.ID() == seen.ID {
			if k, err := finder.Find(ctx, []*census.Process{p}); err == nil && k.Running != nil {
				return k, nil
			}
		}
	}
	processes, unseen := c.Processes().Get()
	k, err := finder.Find(ctx, processes)
	if err == nil && k.Running == nil && unseen != nil {
		err = code.KubeletUnseen.Error("the agent cannot tell whether a kubelet runs: "+unseen.Error(), "Run the agent as root, with the host's /proc.")
	}
	return k, err
}
