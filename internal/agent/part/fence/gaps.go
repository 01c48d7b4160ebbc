package fence

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// checkGaps finds the ways in which the host's processes can still get past a host fence of these CPUs.
func (o *Observed) checkGaps(cpus cpuset.CPUSet) finding.List {
	if o.isForPods() {
		return nil
	}
	return slices.Concat(o.checkOutsiders(), o.checkLaterDropIns(cpus), o.checkKubeletOpens())
}

func (o *Observed) checkOutsiders() finding.List {
	var found finding.List
	if len(o.beyond.open) > 0 {
		found = append(found, code.FenceOpen.Warning("the host fence leaves out processes that can run on any side of it: "+code.Enumerate(o.beyond.open),
			"Start them in a slice. Give a service that is pinned outside the fence Slice=pinned.slice, restart it, and run apply --retry."))
	}
	if o.beyond.unseen != nil {
		found = append(found, code.FenceOpen.Warning("the agent cannot tell whether the host fence leaves a cgroup out: "+o.beyond.unseen.Error(),
			"Run the agent as root, with the host's /proc and /sys."))
	}
	return found
}

// checkLaterDropIns finds one that the live setting hides until the next reload or boot.
func (o *Observed) checkLaterDropIns(cpus cpuset.CPUSet) finding.List {
	var found finding.List
	search := systemd.ReadSearchPath(o.Host)
	for _, unit := range o.unitsWithDropIn() {
		loaded, files, err := search.LaterAllowedCPUs(unit, dropInName, o.allowed(unit, cpus))
		if loaded.IsEmpty() {
			loaded = o.Topology.Present
		}
		switch beyond := loaded.Intersection(o.Topology.Present).Difference(cpus); {
		case err != nil:
			found = append(found, code.FenceOpen.Warning(fmt.Sprintf("the agent cannot tell whether a drop-in widens %s: %s", unit, err), "Correct that file."))
		case len(files) > 0 && !beyond.IsEmpty():
			found = append(found, code.FenceOpen.Warning(
				fmt.Sprintf("%s gets CPUs %s back at the next reload or boot, from %s", unit, beyond, strings.Join(files, " and ")),
				"Take AllowedCPUs out of that file, or give it a name that sorts before "+dropInName+"."))
		}
	}
	return found
}

// opensCgroupsFrom is the first minor version of kubelet that gives all CPUs to each cgroup that it
// enforces a reservation on, unless its CPU manager is static.
const opensCgroupsFrom = 32

func (o *Observed) checkKubeletOpens() finding.List {
	if minor := o.Kubelet.Version.Minor(); minor != 0 && minor < opensCgroupsFrom || o.Kubelet.Config.CPU().Static {
		return nil
	}
	var found finding.List
	cgroups := o.Kubelet.Config.ReservedCgroups()
	for _, key := range slices.Sorted(maps.Keys(cgroups)) {
		if top := path.Join("/", strings.TrimSuffix(cgroups[key], ".slice")) + ".slice"; slices.Contains(o.hostGroups(), top) {
			found = append(found, code.FenceOpen.Warning(
				fmt.Sprintf("kubelet gives all CPUs to %s at each of its starts, until the daemon repairs that, because it is its %s", path.Base(top), key),
				"Take that reservation out of kubelet's enforceNodeAllocatable. It is still subtracted from what the Node offers."))
		}
	}
	return found
}
