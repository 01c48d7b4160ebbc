package layout

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// Input is all that a layout is chosen from.
type Input struct {
	Settings *config.Config
	// Unattended says that no person has asked for this change, so it may rest on no guess.
	Unattended bool
	// Facts has no Data if the file is missing, or if FactsFault says why it cannot be read.
	Facts      kubeletcfg.File
	FactsFault *finding.Finding
	Topology   *cpupool.Topology
	RAM        ram.Machine
	// Node is nil if it could not be read, and NodeName "" if that is not known either.
	Node     *corev1.Node
	NodeName string
	// Found returns what the node runs with, and Uses what its tenants need. An idle round calls neither.
	Found func() Found
	Uses  func() []Use

	// KubeReserved is the value in kubelet's config.
	KubeReserved cpupool.Millicores
	// IsStatic says that kubelet's config has the static CPU manager.
	IsStatic bool
	// HidesCgroups says that the host has no /sys/fs/cgroup, which only a saved one can lack.
	HidesCgroups bool
	// CallsForSplit reports whether Nova is on the node. Demand is called only if a split then has to be worked out.
	CallsForSplit func() bool
	Demand        func() ram.Demand
	// ClaimedPages returns the huge pages that Nova's own config keeps from its guests.
	ClaimedPages func() nodeapi.HugePages
	// Template is kubelet's whole config as the settings give it, without the layout's keys, or nil.
	Template *kubeletcfg.Config

	// Applied, Machine, Derived and Profile are what the state remembers. Each may be nil.
	Applied *state.Applied
	Machine *state.Machine
	Derived *ram.Derived
	Profile *string
	// Chosen is that of the last Choice. HasFailed says that a change was undone, and is not tried again.
	Chosen    nodeapi.Pools
	HasFailed bool
}

// kubeReserved returns the value of the settings, or else of the template, or else of kubelet.
func (in *Input) kubeReserved() cpupool.Millicores {
	switch {
	case in.Settings.KubeReserved != nil:
		return *in.Settings.KubeReserved
	case in.Template != nil && in.Template.Get(kubeletcfg.KubeReservedCPU).Value != "":
		return in.Template.CPU().KubeReserved
	}
	return in.KubeReserved
}
