package kubelet

import (
	"cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// ConfigFor returns the config that kubelet has under a layout, or its present one if that cannot be made.
func (o *Observed) ConfigFor(l *layout.Layout) *kubeletcfg.Config {
	return cmp.Or(o.target(l).next, o.current)
}

// AwaitsPerson reports whether kubelet gets to a layout only when someone restarts it.
func (o *Observed) AwaitsPerson(l *layout.Layout) bool {
	t := o.target(l)
	return t.restartRequired && !o.restarts(t)
}

// Checkpoint returns that of the CPU manager, or nil if there is none that can be read.
func (o *Observed) Checkpoint() *kubeletcfg.Checkpoint { return o.parsedCheckpoint() }
