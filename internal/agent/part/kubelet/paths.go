package kubelet

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/edit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

const lastResort = "/var/lib/kubelet/config.yaml"

// namedPaths returns the settings. If they are lost, and kubelet's flags are not known
// either, the file that the agent last wrote stands in for the one that they named.
func (o *Observed) namedPaths() *config.Config {
	if !o.SettingsAreLost || o.Kubelet.Known || len(o.State.Owned) == 0 {
		return o.Settings
	}
	c, name := *o.Settings, o.State.Owned[0].Path
	if path.Base(name) == edit.DropInName {
		c.KubeletConfigDir = path.Dir(name)
	} else {
		c.KubeletConfig = name
	}
	return &c
}

// configPaths returns the file and the directory that kubelet reads. Where its flags
// are known they beat the settings, and a setting that disagrees is a finding.
func configPaths(h *host.Host, c *config.Config, k distro.Kubelet) (file, dir string, found finding.List) {
	if c.KubeletUnit != "" && k.Running != nil && k.Unit != c.KubeletUnit {
		found = append(found, finding.Error("wrong-unit",
			fmt.Sprintf("the settings name the unit %s, but kubelet runs in %s", c.KubeletUnit, k.Unit), "Correct --kubelet-unit, or leave it out."))
	}
	file, dir = k.PathFlag("config"), k.PathFlag("config-dir")
	// Kubelet finds no drop-in behind a link, unless a slash follows it.
	if dir != "" && !strings.HasSuffix(k.Args.Value("config-dir"), "/") && h.IsLink(dir) {
		found = append(found, finding.Warning("drop-ins-ignored",
			"kubelet ignores its --config-dir "+dir+", because that is a symbolic link", "End the flag's value with a slash."))
		dir = ""
	}
	choose := func(flag, given, discovered string) string {
		if given != "" && k.Known && !samePath(h, given, discovered) {
			found = append(found, finding.Error("config-not-read",
				fmt.Sprintf("the settings name %s, but kubelet's --%s is %q", given, flag, discovered), "Leave --kubelet-"+flag+" out, or correct it."))
			given = ""
		}
		if name := cmp.Or(given, discovered); name != "" {
			return path.Clean(name)
		}
		return ""
	}
	file, dir = choose("config", c.KubeletConfig, file), choose("config-dir", c.KubeletConfigDir, dir)
	switch {
	case file == "" && !k.Known && (dir == "" || h.Exists(lastResort)):
		file = lastResort
	case file == "" && dir == "":
		found = append(found, finding.Error("no-config-file",
			"the kubelet of "+k.Unit+" has neither --config nor --config-dir, so it would read nothing that the agent writes",
			"Give kubelet a config file. k3s and RKE2 have a drop-in directory from 1.32."))
	}
	return file, dir, found
}

func samePath(h *host.Host, a, b string) bool {
	localA, errA := h.Path(a)
	localB, errB := h.Path(b)
	return errA == nil && errB == nil && localA == localB
}
