// Package agent brings the parts of a node to one layout: it looks at the node, takes
// the plan's next step, and looks again. It does so once, or as a daemon.
package agent

import (
	"context"
	"log/slog"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/backoff"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// lockWait outlasts another agent's look at the node, but not its restart.
const lockWait = 5 * time.Second

// Agent looks after one node. Its methods must not be called concurrently.
type Agent struct {
	Host     *host.Host
	Settings *config.Loader
	// PodsFile is a saved pod list that stands in for the API server's.
	PodsFile string
	Log      *slog.Logger
	Version  string
	// Applying, if set, hears of each step that disrupts the node, before it is taken.
	Applying func(nodeapi.Status)

	// New sets the real ones of these. They must not change after the first round.
	Reach
	Parts   func(*Agent) []plan.Registered
	Connect func(kube.Credentials) (api kube.API, node string, err error)
	Program string
	Parser  *kubeletfacts.Parser

	memory memory
}

// memory is what a process keeps from one round to the next. Losing it costs only time.
type memory struct {
	connection connection
	parts      []plan.Registered
	rollout    rollout.Memory
	publish    rollout.PublisherMemory
	health     health
	proposal   proposed
	sheet      balanceSheet
	// failures holds back steps that failed, and fights those that others undo.
	failures, fights backoff.Delays
	// isHeldUp says that the last round left a change that could not be made.
	isHeldUp bool
}

// New returns the agent for a host.
func New(settings *config.Loader, log *slog.Logger) *Agent {
	h, socket := settings.Host, busSocket(settings.Host)
	// An unresolved path fails at the first call, with the name in the error.
	local, err := h.Path(socket)
	if err != nil {
		local = h.Root + socket
	}
	return &Agent{
		Host: h, Settings: settings, Log: log,
		Reach: realReach(systemd.NewManager(local)), Parts: BuiltInParts, Connect: kube.Connect,
		// This still works after a package upgrade has replaced the file.
		Program: "/proc/self/exe",
		Parser:  &kubeletfacts.Parser{Limit: 16},
	}
}

func busSocket(h *host.Host) string {
	const socket = "/run/dbus/system_bus_socket"
	if old := "/var" + socket; !h.Exists(socket) && h.Exists(old) {
		return old
	}
	return socket
}

// Plan looks at the node and plans. It changes nothing, and takes no lock.
func (a *Agent) Plan(ctx context.Context) *outcome.Outcome {
	r := a.newRound(a.readInput())
	return r.forecast(r.preview(ctx))
}

// Apply brings the node to its plan once. Retry forgets the last failure.
func (a *Agent) Apply(ctx context.Context, retry bool) *outcome.Outcome {
	in := a.readInput()
	in.retry = retry
	if !a.Host.Exists(state.Dir) && !in.settings.Observe {
		// A refusal leaves no trace on a host that the agent has never changed.
		r := a.newRound(in)
		if v := r.preview(ctx); len(v.plan.Steps) == 0 && code.Stops(v.plan.Findings...) {
			o := r.forecast(v)
			r.announce(ctx, o, r.news(ctx, o))
			return o
		}
	}
	return a.newRound(in).reconcile(ctx)
}

// Layout returns the node's CPUs and the layout that the input asks for. That is nil
// if there is none that can be used, and the findings then say why.
func (a *Agent) Layout(ctx context.Context) (*cpupool.Topology, *layout.Layout, finding.List) {
	v := a.newRound(a.readInput()).preview(ctx)
	return v.snapshot.Topology, v.goal.Want, v.inputFindings
}

// Render returns kubelet's whole config if the settings give a role, and else the CPU keys
// alone. The findings are those that bear on the content.
func (a *Agent) Render(ctx context.Context) ([]byte, finding.List) {
	v := a.newRound(a.readInput()).preview(ctx)
	if v.goal.Want == nil {
		return nil, v.inputFindings
	}
	render := v.kubelet.Keys
	if v.goal.Want.Role != "" {
		render = v.kubelet.Render
	}
	data, found := render(v.goal.Want)
	return data, code.Join(v.inputFindings, found)
}

// Stored returns what the state says, without a look at the node.
func (a *Agent) Stored() (state.Document, plan.Standing, error) {
	r := a.newRound(input{})
	if err := r.readState(); err != nil || len(r.stateFaults) > 0 {
		return state.Document{}, plan.Standing{}, r.stateFaults[0]
	}
	return r.store.Document, r.standing(), nil
}
