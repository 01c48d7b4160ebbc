package kubelet

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/edit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const lastResort = "/var/lib/kubelet/config.yaml"

// namedPaths returns the settings. Where neither they nor kubelet's flags can say which
// file it reads, the one that the agent last wrote stands in.
func (o *Observed) namedPaths() *config.Config {
	c := *o.Settings
	isUnnamed := o.SettingsAreLost || o.Kubelet.Unknown != nil && c.KubeletConfig == "" && c.KubeletConfigDir == ""
	if !isUnnamed || o.Kubelet.Known || len(o.State.Owned) == 0 {
		return o.Settings
	}
	if name := o.State.Owned[0].Path; edit.IsDropIn(name) {
		c.KubeletConfigDir = path.Dir(name)
	} else {
		c.KubeletConfig = name
	}
	return &c
}

// configPaths returns the file and the directory that kubelet reads. Where its flags
// are known they beat the settings, and a setting that disagrees is a finding.
func configPaths(h *host.Host, c *config.Config, k distro.Kubelet, v kubeletcfg.Version) (file, dir string, found finding.List) {
	if c.KubeletUnit != "" && k.Running != nil && k.Unit != "" && k.Unit != c.KubeletUnit {
		found = append(found, code.WrongUnit.Error(
			fmt.Sprintf("the settings name the unit %s, but kubelet runs in %s", c.KubeletUnit, k.Unit), "Correct the setting kubeletUnit, or leave it out."))
	}
	file, dir = k.PathFlag("config"), k.PathFlag("config-dir")
	// Kubelet finds no drop-in behind a link, unless a slash follows it.
	if dir != "" && !strings.HasSuffix(k.Args.Value("config-dir"), "/") && h.IsLink(dir) {
		found = append(found, code.DropInsIgnored.Warning(
			"kubelet ignores its --config-dir "+dir+", because that is a symbolic link", "End the flag's value with a slash."))
		dir = ""
	}
	choose := func(flag, given, discovered string) string {
		if given != "" && k.Known && !samePath(h, given, discovered) {
			found = append(found, code.ConfigNotRead.Error(
				fmt.Sprintf("the settings name %s, but kubelet's --%s is %q", given, flag, discovered), "Correct the setting "+config.Key("kubelet-"+flag)+", or leave it out."))
			given = ""
		}
		if name := cmp.Or(given, discovered); name != "" {
			return path.Clean(name)
		}
		return ""
	}
	file, dir = choose("config", c.KubeletConfig, file), choose("config-dir", c.KubeletConfigDir, dir)
	switch {
	case k.Unknown != nil && file == "" && dir == "":
		return "", "", append(found, *k.Unknown)
	case file == "" && !k.Known && (dir == "" || h.Exists(lastResort)):
		file = lastResort
	case file == "" && dir == "" && k.Unit != "":
		found = append(found, code.NoConfigFile.Error(
			"the kubelet of "+k.Unit+" has neither --config nor --config-dir, so it would read nothing that the agent writes", k.DropInStep(v)))
	}
	if k.Unknown != nil {
		found = append(found, finding.Warning(k.Unknown.Code, k.Unknown.Message, "The agent reads the flags from kubelet's process, once there is one."))
	}
	return file, dir, found
}

func samePath(h *host.Host, a, b string) bool {
	localA, errA := h.Path(a)
	localB, errB := h.Path(b)
	return errA == nil && errB == nil && localA == localB
}

// fileFor returns the file that takes a layout's keys.
func (o *Observed) fileFor(l *layout.Layout) string {
	// On 1.28 a drop-in resets each field that it omits.
	minor := o.version.Minor()
	usable := o.dropInDir != "" && (minor >= 29 || minor == 0 && !o.Kubelet.AlphaDropIns)
	if o.mainFile != "" && (!usable || l.Record.WholeFile) {
		return o.mainFile
	}
	late := path.Join(o.dropInDir, edit.LateDropInName)
	if slices.ContainsFunc(o.State.Owned, func(f state.File) bool { return f.Path == late }) || o.hasUnnumberedRival(l) {
		return late
	}
	return path.Join(o.dropInDir, edit.DropInName)
}

// hasUnnumberedRival reports whether a drop-in overrides a key of the agent's only because
// letters sort after digits. One with a higher number is meant to, and is a finding.
func (o *Observed) hasUnnumberedRival(l *layout.Layout) bool {
	return slices.ContainsFunc(o.dropIns, func(f kubeletcfg.File) bool {
		if name := path.Base(f.Path); path.Dir(f.Path) != o.dropInDir || name[0] <= '9' || name >= edit.LateDropInName {
			return false
		}
		alone, _ := o.parser.load(kubeletcfg.Sources{DropIns: []kubeletcfg.File{f}})
		return slices.ContainsFunc(o.assignments(l), func(a kubeletcfg.Assignment) bool { return alone.Get(a.Key).Value != "" && !alone.Holds(a) })
	})
}

// checkOwner refuses a main file that is the distribution's alone.
func (o *Observed) checkOwner(l *layout.Layout) finding.List {
	d := o.Kubelet.Distribution
	if l == nil || d.Owner == "" || o.fileFor(l) != o.mainFile {
		return nil
	}
	remedy := o.Kubelet.DropInStep(o.version)
	if l.Record.WholeFile {
		remedy = "Remove the setting role."
	} else if d.PasteInto != "" {
		remedy = "Run render, and paste its keys into " + d.PasteInto + "."
	}
	return finding.List{code.ConfigManaged.Error(fmt.Sprintf("on %s the agent does not write %s: %s", d.Name, o.mainFile, d.Owner), remedy)}
}

// adviseDropIn says how to keep the keys from being lost, in the plan that first puts them into a file which others rewrite.
func (o *Observed) adviseDropIn(t *target) finding.List {
	d, minor := o.Kubelet.Distribution, o.version.Minor()
	isFirstWrite := t.layout != nil && len(t.writes) > 0 && len(o.State.Owned) == 0
	if !isFirstWrite || d.Rewrites == "" || o.dropInDir != "" || t.record.WholeFile || minor != 0 && minor < distro.DropInsFrom || code.Stops(t.hazards...) {
		return nil
	}
	return finding.List{code.DropInAdvised.Warning(
		fmt.Sprintf("%s writes %s anew %s, and a kubelet that starts before the agent has put its keys back offers pods too many CPUs", d.Name, o.mainFile, d.Rewrites),
		o.Kubelet.DropInStep(o.version)+" The agent then moves its keys into a drop-in, with no further restart.")}
}
