package layout

import (
	"cmp"
	"fmt"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// reserve returns the mode of the settings, or else the one that suits kubelet.
func (in *Input) reserve() string {
	isStatic := in.IsStatic && (in.Applied == nil || in.Applied.Reserve != config.ReserveStrict)
	if in.Template != nil {
		isStatic = in.Template.CPU().Static
	}
	return ReserveFor(in.Settings, isStatic)
}

// ReserveFor returns the settings' mode for a kubelet. Given only a count, the static CPU manager would pin pods to other pools' CPUs.
func ReserveFor(c *config.Config, isStatic bool) string {
	if isStatic {
		return cmp.Or(c.Reserve, config.ReserveCPUSet)
	}
	return cmp.Or(c.Reserve, config.ReserveCount)
}

// chooseFences fences pods wherever there are guests to protect, unless the settings choose.
func (l *Layout) chooseFences(in *Input) finding.List {
	switch {
	case in.Settings.Fences != nil:
		l.Fences = in.Settings.Fences
	case !l.HasNova() || l.CPUsOf(Pods).IsEmpty():
	case in.HidesCgroups:
		return leftOut("cgroups", "the fence around pods", "/sys/fs/cgroup")
	default:
		l.Fences, l.FencesAreDefault = config.Fences{config.FencePods}, true
	}
	l.Record.Fences = l.Fences.String()
	return nil
}

func leftOut(hidden, what, file string) finding.List {
	return finding.List{code.DefaultLeftOut.Warning(
		fmt.Sprintf("the saved host does not show its %s, so the plan leaves out %s", hidden, what), "Save "+file+" too, or run the agent on the host itself.")}
}
