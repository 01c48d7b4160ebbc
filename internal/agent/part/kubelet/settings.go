package kubelet

import (
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// CheckMode finds, without a node, what rules out the settings' mode of reserving.
func CheckMode(c *config.Config, sketch layout.Sketch) finding.List {
	if c.Reserve != config.ReserveStrict {
		return nil
	}
	found := checkStrictPools(sketch.Pools)
	for i := range found {
		found[i].Message = sketch.Source + ": " + found[i].Message
	}
	return append(found, checkStrictVersion(c.KubeletVersion)...)
}

// CheckTemplate returns the whole config for a role as far as it is known without a node, or nil
// if it does not render. Reserves says that some node is sure to have a CPU outside its default pool.
func CheckTemplate(c *config.Config, role string, reserves bool) (*kubeletcfg.Config, finding.List) {
	if found := checkHasTemplate(c, role); found != nil {
		return nil, found
	}
	mode := layout.ReserveFor(c, false)
	whole, found := loadTemplate(c, role, mode)
	if whole != nil && layout.ReserveFor(c, whole.CPU().Static) != mode {
		mode = config.ReserveCPUSet
		whole, found = loadTemplate(c, role, mode)
	}
	if whole == nil {
		return nil, found
	}
	switch {
	case mode == config.ReserveCount:
		found = append(found, checkCount(whole)...)
	case mode == config.ReserveCPUSet && !reserves:
		// A node that has no CPU to reserve is given a count, so only what stops that too is certain.
		_, certain := loadTemplate(c, role, config.ReserveCount)
		for i, f := range found {
			if !slices.ContainsFunc(certain, func(other finding.Finding) bool { return other.Message == f.Message }) {
				found[i] = code.AsWarnings(f)[0]
			}
		}
	}
	return whole, found
}

func loadTemplate(c *config.Config, role, mode string) (*kubeletcfg.Config, finding.List) {
	data, found := kubeletcfg.Render(kubeletcfg.Template{Layers: kubeletfacts.Layers(c, role), Set: sampleKeys(mode), Version: c.KubeletVersion})
	if data == nil {
		return nil, found
	}
	whole, faults := kubeletcfg.Load(kubeletcfg.Sources{Version: c.KubeletVersion, Main: &kubeletcfg.File{Path: c.Path + ": kubelet", Data: data}})
	return whole, append(found, faults...)
}

// sampleKeys stands for assignments, whose values only a node knows. They replace the template's own.
func sampleKeys(mode string) []kubeletcfg.Assignment {
	if mode == config.ReserveCount {
		return []kubeletcfg.Assignment{{Key: kubeletcfg.SystemReservedCPU, Value: "1"}, {Key: kubeletcfg.KubeReservedCPU, Value: "0"}}
	}
	keys := []kubeletcfg.Assignment{{Key: kubeletcfg.ReservedSystemCPUs, Value: "0"}}
	if mode == config.ReserveStrict {
		keys = append(keys, kubeletcfg.Assignment{Key: kubeletcfg.CPUManagerPolicy, Value: "static"})
	}
	return keys
}

func checkCount(whole *kubeletcfg.Config) finding.List {
	var found finding.List
	if reserved := whole.CPU().Reserved; !reserved.IsEmpty() {
		found = append(found, overridesCount(whole.Get(kubeletcfg.ReservedSystemCPUs).Origin, reserved, ""))
	}
	if whole.CPU().Static {
		found = append(found, staticDefeatsCount(whole.Get(kubeletcfg.CPUManagerPolicy).Origin))
	}
	return found
}
