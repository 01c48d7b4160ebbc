// Package kubeletfacts says which kubelet runs on a node and with what, and which config it would have
// after some writes. It only reads, and knows nothing of what the agent is going to do.
package kubeletfacts

import (
	"context"
	"net/netip"
	"path"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Input is what the facts are read with.
type Input struct {
	Host     *host.Host
	Settings *config.Config
	// SettingsAreLost says that Settings hold only flags and defaults, ReadOnly that
	// nothing will be changed, and Booting that kubelet's start waits for the answer.
	SettingsAreLost, ReadOnly, Booting bool

	Topology *cpupool.Topology
	RAM      ram.Machine
	Census   *census.Census
	// Node is nil if it could not be read.
	Node *corev1.Node

	// Applied is the last applied layout, or nil. Edited names the files that carry the agent's keys.
	Applied *state.Applied
	Edited  []string
	// Seen is the kubelet that the agent last saw running, or nil.
	Seen *Instance

	Parser *Parser
	// Versions holds what kubelet's binary has answered in this round, by the ID of its process, or "" for none.
	Versions map[string]kubeletcfg.Version
}

// Kubelet is kubelet and its files at one moment.
type Kubelet struct {
	distro.Kubelet
	Parser  *Parser
	Version kubeletcfg.Version

	// MainFile and DropInDir are "" if kubelet reads none.
	MainFile, DropInDir string
	DropIns             []kubeletcfg.File
	// Files holds each file that the agent may write or has written; nil if it is missing.
	Files map[string][]byte
	// Config is what kubelet would start with now, and ConfigFaults are its faults.
	Config       *kubeletcfg.Config
	ConfigFaults finding.List
	// CPUState and MemoryState are the checkpoints of its CPU manager and of its memory manager.
	// MemoryStateFaults say why the second cannot be read, which matters only to a split.
	CPUState, MemoryState kubeletcfg.File
	MemoryStateFaults     finding.List
	// Checkpoint returns CPUState as parsed, or nil.
	Checkpoint func() *kubeletcfg.Checkpoint
	// PodDirs counts the pods that kubelet keeps files for.
	PodDirs int

	// Instance is nil if no kubelet runs, or if IsUnseen says that one may. NodeIsCurrent says that the Node's status comes from it.
	Instance                *Instance
	IsUnseen, NodeIsCurrent bool

	// Template and the machine's Addresses are nil unless the settings give a role.
	Template  *kubeletcfg.Config
	Addresses map[string][]netip.Addr

	// Findings are those of reading. IsBlind says that one of them leaves nothing safe to write.
	Findings finding.List
	IsBlind  bool
	// Watch names the files that were read; a name that ends in a slash is a directory of drop-ins.
	Watch []string

	in           Input
	templateData []byte
}

// Read returns the facts about a kubelet that Discover has found, with the error that it gave.
func Read(ctx context.Context, in Input, found distro.Kubelet, undiscovered error) *Kubelet {
	k := &Kubelet{Kubelet: found, Parser: in.Parser, IsUnseen: undiscovered != nil && found.Running == nil, in: in}
	if k.Running != nil {
		k.NodeIsCurrent = kube.IsCurrent(in.Node, in.Host.BootID(), k.Running.Started)
	} else {
		// Only a saved host can have a kubelet that the agent does not see.
		k.NodeIsCurrent = !in.Host.Live && kube.IsCurrent(in.Node, "", time.Time{})
	}
	k.Version = k.findVersion(ctx)

	var misnamed, faults finding.List
	if undiscovered != nil {
		faults = append(faults, code.KubeletUnseen.From(undiscovered, ""))
	}
	k.MainFile, k.DropInDir, misnamed = configPaths(in.Host, k.namedPaths(), found, k.Version)
	inputs, unread := k.readFiles()
	faults = append(faults, unread...)
	k.Findings = code.Join(faults, misnamed)
	k.IsBlind = code.Stops(faults...) || k.MainFile == "" && k.DropInDir == ""

	k.Checkpoint = sync.OnceValue(func() *kubeletcfg.Checkpoint {
		checkpoint, _ := kubeletcfg.ParseCheckpoint(k.CPUState.Data)
		return checkpoint
	})
	k.Config, k.ConfigFaults = k.After(nil)
	k.Instance = k.seeInstance(inputs)
	podDirs, _ := in.Host.List(path.Join(k.RootDir(), "pods"))
	k.PodDirs = len(podDirs)
	if in.Settings.Role != "" {
		k.readTemplate()
	}
	return k
}

// KubeReserved takes the last value that was seen over that of the files, where an unknown flag may override them.
func (k *Kubelet) KubeReserved() cpupool.Millicores {
	if last := k.in.Applied; k.Unknown != nil && last != nil && !last.SetsKubeReserved {
		return last.KubeReserved
	}
	return k.Config.CPU().KubeReserved
}

// HasRunPods reports whether pods may be waiting for kubelet to come back.
func (k *Kubelet) HasRunPods() bool {
	if k.PodDirs > 0 {
		return true
	}
	running, unseen := k.in.Census.PodProcesses().Get()
	return len(running) > 0 || unseen != nil
}

// AwaitsStart reports whether kubelet is down on a node that has been in use, so that
// nothing could verify a new layout or tell what it does to the pods.
func (k *Kubelet) AwaitsStart() bool {
	wasVerified := k.in.Applied != nil && k.in.Applied.Verified
	return k.Instance == nil && !k.IsUnseen && (wasVerified || k.HasRunPods())
}
