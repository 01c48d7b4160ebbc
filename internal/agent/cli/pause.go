package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

func (a *app) pause() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "pause",
		Short:   "Stop all changes on this node",
		Long:    "Stop all changes on this node, repairs too, until resume. It needs no API server.",
		Example: "  sudo kubelet-cpu-agent pause",
	}
	return a.withSettings(cmd, func(_ context.Context, ag *agent.Agent) error {
		return a.showPause(true, ag.Pause())
	})
}

func (a *app) resume() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "resume",
		Short: "Let the agent change this node again after a pause",
		Long: "Lift a pause that was set on this node, or with the Node's annotation. While the\n" +
			"API server is away, the annotation is set aside until it is back.",
		Example: "  sudo kubelet-cpu-agent resume",
	}
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		return a.showPause(false, ag.Resume(ctx))
	})
}

func (a *app) showPause(wanted bool, found finding.List) error {
	failed := code.Stops(found...)
	result := report.Pause{Paused: wanted != failed, Findings: append(finding.List{}, found...)}
	return failIf(failed, show(a, result, func(t report.Terminal) { t.Pause(result) }))
}
