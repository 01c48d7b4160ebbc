package plan

import (
	"net/netip"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Purpose says who asks for a plan.
type Purpose int

// The purposes.
const (
	// Once is a person who runs plan or apply.
	Once Purpose = iota
	// Daemon never acts on a guess, and changes nothing that it cannot verify.
	Daemon
	// Upkeep keeps the last applied input in place, whatever the new one is.
	Upkeep
	// Revert takes the agent's edits away.
	Revert
)

// Input is all that was observed.
type Input struct {
	Purpose Purpose
	Config  *config.Config
	State   state.State
	Now     time.Time
	// Findings are those of observing.
	Findings finding.List
	// Partial says that one of them kept the facts and kubelet's files from being read.
	Partial bool

	BootID   string
	Topology *cpupool.Topology
	// Facts has no Data if the file is missing.
	Facts     kubeletcfg.File
	Addresses map[string][]netip.Addr
	PauseFile bool
	// AgentUnitEnabled says that the agent runs before kubelet at boot.
	AgentUnitEnabled bool

	Kubelet Kubelet
	// Files holds the content of each file that the plan may write or has
	// written; nil if it is missing.
	Files map[string][]byte
	// NovaFiles are the files that Nova reads beside the agent's.
	NovaFiles []kubeletcfg.File

	// Node is nil without an API server. NodeIsCurrent says that its status
	// comes from the kubelet that runs now.
	Node          *corev1.Node
	NodeIsCurrent bool
	// Workload is costly to observe, so it is nil until a plan needs it.
	Workload *Workload
}

// Kubelet is the node's kubelet and its files.
type Kubelet struct {
	distro.Kubelet
	Version kubeletcfg.Version
	// MainFile and DropInDir are "" if kubelet reads none.
	MainFile, DropInDir string
	DropIns             []kubeletcfg.File
	// FilesAreNewer says that a file changed after the process started.
	FilesAreNewer bool
	Checkpoint    kubeletcfg.File
	// PodDirs counts the pods that kubelet keeps files for.
	PodDirs int
}

// Workload is what runs on the node.
type Workload struct {
	Pods []corev1.Pod
	// Unlisted says why Pods is not known, and is "" if it is.
	Unlisted   string
	StaticPods []corev1.Pod
	// RunningPods holds, by UID, the pods that have a process. The tasks are
	// filled in only for the strict mode.
	RunningPods    map[string][]host.Thread
	Guests         []workload.Guest
	NovaComputes   []nova.Compute
	BinaryReplaced bool
}

// hasRunPods reports whether pods may be waiting for kubelet to come back.
func (in *Input) hasRunPods() bool {
	return in.Kubelet.PodDirs > 0 || in.Workload != nil && len(in.Workload.RunningPods) > 0
}
