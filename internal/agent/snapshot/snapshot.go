// Package snapshot is what the agent has read of a node at one moment, and all
// of its parts share.
package snapshot

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Snapshot is a value: nothing changes it once it is made.
type Snapshot struct {
	Settings *config.Config
	// SettingsAreLost says that the config is invalid or gone, so that Settings
	// hold only flags and defaults.
	SettingsAreLost bool
	// Unattended says that no person has asked for this change, so it may rest
	// on no guess.
	Unattended bool
	// ReadOnly says that nothing will be changed.
	ReadOnly bool
	// Facts has no Data if the file is missing, or if FactsFault says why it cannot be read.
	Facts      kubeletcfg.File
	FactsFault *finding.Finding

	State state.State
	// Fences are those that the agent's records show to be on.
	Fences config.Fences
	// Splits is the agent's record of memory, and RAM is what the machine has.
	Splits   state.MemoryRecord
	RAM      ram.Machine
	Now      time.Time
	BootID   string
	Topology *cpupool.Topology
	Kubelet  distro.Kubelet
	// Node is nil if it could not be read.
	Node *corev1.Node
	// Workload is costly to read, so it is nil until a plan has asked for it.
	Workload *workload.Workload
}
