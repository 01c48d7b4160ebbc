package cli

import (
	"cmp"
	"context"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// showLocal prints what the host's state tells, and checks that against what runs now.
func (a *app) showLocal(ctx context.Context, ag *agent.Agent) error {
	h := ag.Host
	stored, standing, err := ag.Stored()
	if err != nil {
		return failure{err}
	}
	history, historyErr := state.OpenHistory(h)
	daemon, daemonErr := state.OpenDaemon(h)
	if err := cmp.Or(historyErr, daemonErr); err != nil {
		a.log.Warn("a part of the status is missing", "error", err)
	}
	kubelet, _ := distro.FindRunning(h, "")
	local := report.NewLocal(report.Host{
		State: stored, Parts: standing, History: history.History, Daemon: daemon.DaemonRecord,
		Now: h.Now(), IsLive: h.Live, DaemonRuns: state.IsHeld(h, state.DaemonLock), KubeletRuns: kubelet != nil,
		HasPauseFile: h.Exists(config.PauseFile), ConfigCopy: h.Exists(state.ConfigCopy), Proposal: ag.Propose(ctx, daemon.Warnings),
	})
	return show(a, local, func(t report.Terminal) { t.Local(local) })
}
