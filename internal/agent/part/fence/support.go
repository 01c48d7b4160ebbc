package fence

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// kernel is what a host's kernel and its cgroups can do.
type kernel struct {
	hasV2, hasCpusets bool
	// hasPodSlice and hasPodDir are the marks of kubelet's systemd driver and of its cgroupfs driver.
	hasPodSlice, hasPodDir bool
	// erasesPins says that a change of a cpuset resets the affinity of all its threads.
	erasesPins, mayPin bool
}

func readKernel(h *host.Host) kernel {
	controllers, hasV2 := census.Controllers(h)
	release, _ := h.Get("/proc/sys/kernel/osrelease")
	var major, minor int
	// A release that cannot be read counts as an old one.
	_, _ = fmt.Sscanf(release, "%d.%d", &major, &minor)
	return kernel{
		hasV2: hasV2, hasCpusets: len(controllers) == 0 || slices.Contains(controllers, "cpuset"),
		hasPodSlice: census.CgroupExists(h, census.PodsSlice), hasPodDir: census.CgroupExists(h, "/kubepods"),
		erasesPins: h.Live && (major < 6 || major == 6 && minor < 2), mayPin: h.Scheduler.MayPin(),
	}
}

// checkSupport finds why the fence would not work on this node.
func (o *Observed) checkSupport(want *layout.Layout) finding.List {
	var why string
	switch {
	case !o.kernel.hasV2:
		why = "needs cgroup v2, and the host has no /sys/fs/cgroup/cgroup.controllers"
	case !o.kernel.hasCpusets:
		why = "needs the cpuset controller, which /sys/fs/cgroup/cgroup.controllers does not list"
	case o.isForPods():
		// A config that cannot be loaded says nothing, and is a finding of kubelet's.
		if c, faults := o.Kubelet.Beneath(want.Role != ""); !o.Stops(faults) {
			why = o.podsLieElsewhere(c)
		}
	}
	if why == "" {
		return nil
	}
	return finding.List{unsupported(o.name, why)}
}

func unsupported(fence config.Fence, why string) finding.Finding {
	remedy := "Leave host out of the fence setting on this node. The mode reserve: strict can still keep pods off the guests' CPUs."
	if fence == config.FencePods {
		remedy = "Set reserve: strict, with which kubelet keeps pods in the default pool, and leave pods out of the fence setting."
	}
	return code.FenceUnsupported.Error(fmt.Sprintf("the %s fence %s", fence, why), remedy)
}

// podsLieElsewhere says why kubelet does not put pods into slices under kubepods.slice, or is "".
func (o *Observed) podsLieElsewhere(c *kubeletcfg.Config) string {
	// Kubelet may take its driver from the runtime, so the cgroups that it has made beat its config.
	usesSystemd := o.kernel.hasPodSlice
	if o.kernel.hasPodSlice == o.kernel.hasPodDir {
		usesSystemd = c.Get("cgroupDriver").Value == "systemd" || o.isOn()
	}
	if !usesSystemd {
		return "needs kubelet's systemd cgroup driver, and this kubelet uses cgroupfs"
	}
	return podsLieOutsideSlice(c)
}

// podsLieOutsideSlice is the part of podsLieElsewhere that kubelet's config alone decides.
func podsLieOutsideSlice(c *kubeletcfg.Config) string {
	switch root := cmp.Or(c.Get("cgroupRoot").Value, "/"); {
	case root != "/":
		return fmt.Sprintf("needs the pods in kubepods.slice, and kubelet's cgroupRoot is %.60q", root)
	case c.Get("cgroupsPerQOS").Value == "false":
		return "needs the pods in kubepods.slice, and kubelet's cgroupsPerQOS is false"
	}
	return ""
}

// checkSystemd runs before anything is written, so that a systemd which cannot fence leaves no trace.
func (o *Observed) checkSystemd(ctx context.Context) error {
	if o.systemd == nil {
		return nil
	}
	if _, err := o.systemd.AllowedCPUs(ctx, "system.slice"); err != nil {
		return code.BusUnavailable.Error(fmt.Sprintf("cannot ask systemd for AllowedCPUs, which the %s fence needs: %s", o.name, err),
			"Check that D-Bus runs, and that systemd is version 244 or later. With an older one, use reserve: strict instead.")
	}
	return nil
}
