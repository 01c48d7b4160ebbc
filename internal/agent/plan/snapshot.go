package plan

import (
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Site is where a round works.
type Site struct {
	Host     *host.Host
	Link     *kube.Link
	Settings *config.Config
	Log      *slog.Logger
	// Booting says that kubelet's start waits for this round, and that neither systemd nor the API server may be called.
	Booting bool
}

// Stops reports whether some findings stop a change, despite what a person has allowed.
func (s Site) Stops(found finding.List) bool {
	return code.Stops(s.Settings.Override.Apply(found...)...)
}

// Snapshot is one look at a node, which all parts share. Nothing changes it once it is made.
type Snapshot struct {
	Site
	// SettingsAreLost says that the config is invalid or gone, so that Settings
	// hold only flags and defaults.
	SettingsAreLost bool
	// ReadOnly says that nothing will be changed.
	ReadOnly bool

	Now      time.Time
	BootID   string
	Topology *cpupool.Topology
	RAM      ram.Machine
	// Node is nil if it could not be read.
	Node    *corev1.Node
	Kubelet *kubeletfacts.Kubelet
	Census  *census.Census

	// Applied is the last applied layout as it was recorded, and Last the same on today's CPUs.
	// Want is the one to reach. Each may be nil.
	Applied    *state.Applied
	Want, Last *layout.Layout
}

// Unseen describes a gate that stays shut because something about the node's tasks cannot be read.
func Unseen(question string, cause error) finding.Finding {
	return code.TasksUnknown.Error("the agent cannot tell "+question+": "+cause.Error(), "Run the agent as root, with the host's /proc and /sys. The daemon tries again.")
}
