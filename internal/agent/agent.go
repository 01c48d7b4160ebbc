// Package agent joins the stages: it observes a node, makes a plan, carries it
// out and publishes the result, once or as a daemon.
package agent

import (
	"context"
	"log/slog"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/unit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/change"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Cluster is the part of kube.Client that the agent uses.
type Cluster interface {
	fleet.API
	Node(ctx context.Context) (*corev1.Node, error)
	Pods(ctx context.Context) ([]corev1.Pod, error)
	Patch(ctx context.Context, patch kube.Patch) (*corev1.Node, error)
	Event(ctx context.Context, eventType, reason, message string) error
	Watch(ctx context.Context, changed func())
}

// Systemd is a change.Systemd whose connection can be dropped between changes.
type Systemd interface {
	change.Systemd
	Close()
}

// Agent looks after one node. Its methods must not be called concurrently.
type Agent struct {
	Host     *host.Host
	Settings config.Loader
	// PodsFile is a saved pod list that stands in for the API server's.
	PodsFile string
	Log      *slog.Logger

	// These reach outside the host's files. New sets the real ones.
	Systemd Systemd
	Connect func(Credentials) (client Cluster, node string, err error)
	Healthy func(ctx context.Context, url string) error
	Program string

	connection connection
	turn       turn
	setback    setback
}

// New returns the agent for a host.
func New(settings config.Loader, log *slog.Logger) *Agent {
	h, socket := settings.Host, "/run/dbus/system_bus_socket"
	if old := "/var" + socket; !h.Exists(socket) && h.Exists(old) {
		socket = old
	}
	// An unresolved path fails at the first call, with the name in the error.
	local, err := h.Path(socket)
	if err != nil {
		local = h.Root + socket
	}
	return &Agent{
		Host: h, Settings: settings, Log: log,
		Systemd: unit.NewManager(local), Connect: connect, Healthy: change.GetHealth,
		// This still works after a package upgrade has replaced the file.
		Program: "/proc/self/exe",
	}
}

// session is the work of one command, or of one round of the daemon.
type session struct {
	*Agent
	purpose plan.Purpose
	config  *config.Config
	store   *state.Store
	// faults are those of the settings and the state, which stop any plan.
	faults finding.List
	// offline keeps the API server out of it, as at boot.
	offline bool
	// readOnly says that the session only plans.
	readOnly bool

	// cluster and node are nil without an API server, and apiFault says why.
	cluster  Cluster
	nodeName string
	node     *corev1.Node
	apiFault error

	// cordoned says that this session has cordoned the Node.
	cordoned bool
	// stopRenewing is set while a slot is held, for the readyPods to recover.
	stopRenewing func()
	readyPods    map[string]bool

	result *Result
}

func (a *Agent) begin(purpose plan.Purpose) *session {
	s := &session{Agent: a, purpose: purpose, result: &Result{}}
	var err error
	if s.config, err = a.Settings.Load(); err != nil {
		s.faults = append(s.faults, finding.From(err, "settings-invalid", ""))
	}
	s.result.Config = s.config
	s.result.watchLocal(a.Settings.Path)
	s.result.watch(config.PauseFile, config.DefaultPath)
	return s
}

// open reads the state, and reports whether it may be written.
func (s *session) open() bool {
	var err error
	s.store, err = state.Open(s.Host)
	if err != nil {
		s.faults = append(s.faults, finding.From(err, "state-invalid", ""))
	}
	return err == nil
}

// Plan observes the node and plans. It changes nothing, and takes no lock.
func (a *Agent) Plan(ctx context.Context) *Result {
	s := a.begin(plan.Once)
	s.lookOnly(ctx)
	return s.result
}

func (s *session) lookOnly(ctx context.Context) {
	if s.readOnly = true; !s.open() && s.faults.Has("state-unreadable") && s.purpose == plan.Once {
		// Anyone may plan, and only root may read the state.
		s.faults[len(s.faults)-1].Severity = finding.SeverityWarning
	}
	if s.store.Journal != nil {
		s.result.add(finding.Warning("change-unfinished", "a change is under way, or was left open", "See status --local."))
	}
	_, p := s.plan(ctx)
	s.result.Plan, s.result.Final = p, p
	s.result.conclude()
}

// plan looks at the workload only if the plan without it turns out to need it.
func (s *session) plan(ctx context.Context) (*plan.Input, *plan.Plan) {
	in := s.observe(ctx)
	p := plan.Make(in)
	if p.NeedsWorkload {
		s.observeWorkload(ctx, in, p)
		p = plan.Make(in)
	}
	return in, p
}
