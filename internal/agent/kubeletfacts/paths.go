package kubeletfacts

import (
	"cmp"
	"fmt"
	"path"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const lastResort = "/var/lib/kubelet/config.yaml"

// namedPaths returns the settings. Where neither they nor kubelet's flags can say which
// file it reads, the one that the agent last wrote stands in.
func (k *Kubelet) namedPaths() *config.Config {
	c := *k.in.Settings
	isUnnamed := k.in.SettingsAreLost || k.Unknown != nil && c.KubeletConfig == "" && c.KubeletConfigDir == ""
	if !isUnnamed || k.Known || len(k.in.Edited) == 0 {
		return k.in.Settings
	}
	if name := k.in.Edited[0]; IsOwnDropIn(name) {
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
	found = append(found, k.CheckStart(v)...)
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

// DropInName sorts after the numbered drop-ins of distributions, and LateDropInName after the others too.
const (
	DropInName     = "90-kubelet-cpu-agent.conf"
	LateDropInName = "zz-kubelet-cpu-agent.conf"
)

// IsOwnDropIn reports whether a file is the agent's own drop-in.
func IsOwnDropIn(name string) bool {
	return path.Base(name) == DropInName || path.Base(name) == LateDropInName
}
