package kubelet

import (
	"fmt"
	"path"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// fileFor returns the file that takes a layout's keys.
func (o *Observed) fileFor(l *layout.Layout) string {
	// On 1.28 a drop-in resets each field that it omits.
	minor := o.Kubelet.Version.Minor()
	usable := o.Kubelet.DropInDir != "" && (minor >= 29 || minor == 0 && !o.Kubelet.AlphaDropIns)
	if o.Kubelet.MainFile != "" && (!usable || l.Record.WholeFile) {
		return o.Kubelet.MainFile
	}
	late := path.Join(o.Kubelet.DropInDir, kubeletfacts.LateDropInName)
	if slices.ContainsFunc(o.record.Owned, func(f state.File) bool { return f.Path == late }) || o.hasUnnumberedRival(l) {
		return late
	}
	return path.Join(o.Kubelet.DropInDir, kubeletfacts.DropInName)
}

// hasUnnumberedRival reports whether a drop-in overrides a key of the agent's only because
// letters sort after digits. One with a higher number is meant to, and is a finding.
func (o *Observed) hasUnnumberedRival(l *layout.Layout) bool {
	return slices.ContainsFunc(o.Kubelet.DropIns, func(f kubeletcfg.File) bool {
		if name := path.Base(f.Path); path.Dir(f.Path) != o.Kubelet.DropInDir || name[0] <= '9' || name >= kubeletfacts.LateDropInName {
			return false
		}
		alone, _ := o.Kubelet.Parser.Load(kubeletcfg.Sources{DropIns: []kubeletcfg.File{f}})
		return slices.ContainsFunc(o.assignments(l), func(a kubeletcfg.Assignment) bool { return alone.Get(a.Key).Value != "" && !alone.Holds(a) })
	})
}

// checkOwner refuses a main file that is the distribution's alone.
func (o *Observed) checkOwner(l *layout.Layout) finding.List {
	d := o.Kubelet.Distribution
	if l == nil || d.Owner == "" || o.fileFor(l) != o.Kubelet.MainFile {
		return nil
	}
	remedy := o.Kubelet.DropInStep(o.Kubelet.Version)
	if l.Record.WholeFile {
		remedy = "Remove the setting role."
	} else if d.PasteInto != "" {
		remedy = "Run render, and paste its keys into " + d.PasteInto + "."
	}
	return finding.List{code.ConfigManaged.Error(fmt.Sprintf("on %s the agent does not write %s: %s", d.Name, o.Kubelet.MainFile, d.Owner), remedy)}
}

// adviseDropIn says how to keep the keys from being lost, in the plan that first puts them into a file which others rewrite.
func (o *Observed) adviseDropIn(t *target) finding.List {
	d, minor := o.Kubelet.Distribution, o.Kubelet.Version.Minor()
	isFirstWrite := t.layout != nil && len(t.writes) > 0 && len(o.record.Owned) == 0
	if !isFirstWrite || d.Rewrites == "" || o.Kubelet.DropInDir != "" || t.record.WholeFile || minor != 0 && minor < distro.DropInsFrom || code.Stops(t.hazards...) {
		return nil
	}
	return finding.List{code.DropInAdvised.Warning(
		fmt.Sprintf("%s writes %s anew %s, and a kubelet that starts before the agent has put its keys back offers pods too many CPUs", d.Name, o.Kubelet.MainFile, d.Rewrites),
		o.Kubelet.DropInStep(o.Kubelet.Version)+" The agent then moves its keys into a drop-in, with no further restart.")}
}
