package cli

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/spf13/cobra"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const (
	// signOffTime is well within the time that the unit gets to stop.
	signOffTime = 3 * time.Second
	// gcPercent is half of Go's default. An idle daemon has 2 MB in use, and the default lets that grow to 4.
	gcPercent = 50
)

func (a *app) run() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run as a daemon that applies every change and serves metrics",
		Example: `  sudo kubelet-cpu-agent run
  sudo kubelet-cpu-agent run --observe --listen 127.0.0.1:9858`,
	}
	a.podsFlag(cmd)
	probes := cmd.Flags().String("probe-address", a.Getenv(config.EnvName("probe-address")), "second `address` to serve on, for a pod's probes, whatever --listen says")
	return a.withSettings(cmd, func(ctx context.Context, ag *agent.Agent) error {
		if ag.Settings.Given["override"] != "" {
			return errors.New("a daemon takes no override, which would hold for ever; let one change go ahead with: kubelet-cpu-agent allow CODE --node NODE")
		}
		debug.SetGCPercent(gcPercent)
		if ag.Host.InPod {
			if err := host.ShieldSelf(); err != nil {
				a.log.Warn("the agent will be among the kernel's first victims when memory runs out", "error", err)
			}
		}
		m := report.NewMetrics(a.Version)
		daemon := &agent.Daemon{Agent: ag}
		metrics := &server{log: a.log, handler: m.Handler(daemon.Alive)}
		listen := func(c *config.Config) { metrics.moveTo(ctx, listenAddress(c, ag.Host)) }
		daemon.Reporter = reporter{m, listen}
		ag.Applying = func(status nodeapi.Status) {
			m.Applying()
			notifyStatus(status)
		}
		// Bad settings are the daemon's to report, for which it needs the port.
		settings, _ := ag.Settings.Load()
		listen(settings)
		(&server{log: a.log, handler: metrics.handler}).moveTo(ctx, *probes)
		go watchdog(ctx, daemon.Alive)
		daemon.Run(ctx)
		parting, cancel := context.WithTimeout(context.WithoutCancel(ctx), signOffTime)
		defer cancel()
		if err := daemon.SignOff(parting); err != nil {
			a.log.Warn("cannot tell the Node that the agent has stopped", "error", err)
		}
		return nil
	})
}

// reporter tells systemd, as well as Prometheus.
type reporter struct {
	*report.Metrics
	// listen moves the metrics to where the settings now want them.
	listen func(*config.Config)
}

func (reporter) Booted() { notify(systemd.SdNotifyReady) }

func (r reporter) Reconciled(result *outcome.Outcome, took time.Duration) {
	r.Metrics.Reconciled(result, took)
	r.listen(result.Settings)
	notifyStatus(result.Status)
	if result.Acted() {
		// Give back what the pod list took, rather than hold it until the next change.
		debug.FreeOSMemory()
	}
}

func notifyStatus(s nodeapi.Status) { notify("STATUS=" + report.Escape(string(s.State)+": "+s.Reason)) }

// notify does nothing outside a unit. If it fails, systemd's timeouts take over.
func notify(message string) { _, _ = systemd.SdNotify(false, message) }

func watchdog(ctx context.Context, alive func() bool) {
	interval, err := systemd.SdWatchdogEnabled(false)
	if err != nil || interval == 0 {
		return
	}
	for tick := time.Tick(interval / 3); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			if alive() {
				notify(systemd.SdNotifyWatchdog)
			}
		}
	}
}
