package novafacts

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
)

// ManagesPower reports whether Nova switches its idle dedicated CPUs off, or slows them down.
func ManagesPower(config novaconf.Config) bool {
	return slices.Contains([]string{"true", "yes", "on", "1"}, strings.ToLower(config.Get(novaconf.PowerManagement).Text))
}

// LowGovernor returns the governor that it gives them instead, or "".
func LowGovernor(config novaconf.Config) string {
	if !ManagesPower(config) || config.Get(novaconf.PowerStrategy).Text != "governor" {
		return ""
	}
	return cmp.Or(config.Get(novaconf.LowGovernor).Text, "powersave")
}
