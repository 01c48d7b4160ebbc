package fence

import (
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// CheckPools finds, without a node, that the pods' fence would hold no CPU.
func CheckPools(c *config.Config, sketch layout.Sketch) finding.List {
	isForPods := func(pool cpupool.Pool) bool { return layout.Pods.Owns(pool.Role) }
	if !c.Fences.Has(config.FencePods) || len(sketch.Pools) == 0 || slices.ContainsFunc(sketch.Pools, isForPods) {
		return nil
	}
	return finding.List{code.FenceConflict.Error(sketch.Source+": the pools leave pods no CPU", "Change the pools, or leave pods out of the fence setting.")}
}

// CheckTemplate finds, without a node, that a whole config of kubelet's puts pods outside their fence.
func CheckTemplate(c *config.Config, whole *kubeletcfg.Config) finding.List {
	if why := podsLieOutsideSlice(whole); why != "" && c.Fences.Has(config.FencePods) {
		return finding.List{unsupported(config.FencePods, why)}
	}
	return nil
}
