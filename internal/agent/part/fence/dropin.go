package fence

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
)

// everyPodSlice has a dash at the end of its name, so systemd applies its drop-ins to both
// QoS slices and to each pod's, also to those that kubelet makes later.
const everyPodSlice = "kubepods-.slice"

const unitDir, dropInName = "/etc/systemd/system", "90-kubelet-cpu-agent.conf"

// unitsWithDropIn has system.slice last, so that its drop-in is there for as long as any other is.
func (o *Observed) unitsWithDropIn() []string {
	if o.isForPods() {
		return []string{everyPodSlice}
	}
	var units []string
	for _, group := range slices.Backward(o.hostGroups()) {
		units = append(units, path.Base(group))
	}
	return units
}

func (o *Observed) readDropIns() {
	o.dropIns = map[string][]byte{}
	for _, unit := range o.unitsWithDropIn() {
		data, err := o.Host.Read(dropInPath(unit))
		o.dropIns[unit], o.unreadable = data, cmp.Or(o.unreadable, err)
	}
}

func dropInPath(unit string) string { return path.Join(unitDir, unit+".d", dropInName) }

// dropIn has an empty assignment first, because several lines add up.
func dropIn(unit string, cpus cpuset.CPUSet) []byte {
	return fmt.Appendf(nil, "# Written by kubelet-cpu-agent. Change its pools, or its fence setting, instead.\n[%s]\nAllowedCPUs=\nAllowedCPUs=%s\n",
		systemd.SectionOf(unit), cpus)
}

// writes returns the drop-ins that are not those of a fence.
func (o *Observed) writes(cpus cpuset.CPUSet) []state.File {
	return o.changes(func(unit string) []byte { return dropIn(unit, o.allowed(unit, cpus)) })
}

// removals returns the drop-ins that exist.
func (o *Observed) removals() []state.File { return o.changes(func(string) []byte { return nil }) }

func (o *Observed) changes(content func(unit string) []byte) []state.File {
	var files []state.File
	for _, unit := range o.unitsWithDropIn() {
		if now, next := o.dropIns[unit], content(unit); !host.Same(now, next) {
			files = append(files, state.File{Path: dropInPath(unit), Before: now, After: next})
		}
	}
	return files
}

func (o *Observed) write(files []state.File) error {
	for _, f := range files {
		if err := o.Host.Swap(f.Path, f.Before, f.After); err != nil {
			return state.WriteFailed(err)
		}
	}
	return nil
}

func (o *Observed) removeDirectories() {
	for _, unit := range o.unitsWithDropIn() {
		o.Host.RemoveDirOf(dropInPath(unit))
	}
}
