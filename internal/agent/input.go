package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// input is what a round is asked to do. It is read once, so that all of the round's
// plans are for the same thing, and so that a pipe works.
type input struct {
	settings *config.Config
	// settingsFault says why settings hold only the flags and the defaults, or is nil.
	settingsFault *finding.Finding
	// rejected describes a config that the daemon has passed over for its last good one, or is nil.
	rejected *finding.Finding
	// rejectedID is the ID of the config of either fault.
	rejectedID string
	// notes are warnings about the input.
	notes      finding.List
	facts      kubeletcfg.File
	factsFault *finding.Finding
	// savedPods is nil unless a file stands in for the API server's list.
	savedPods func() ([]corev1.Pod, error)

	// revert asks for no layout at all, and retry for one that has failed before.
	revert, retry bool
	// rescue is a revert beside a daemon, and proposing a plan for a config that is not in force.
	rescue, proposing bool
	// unattended says that no person is asking, and booting that neither systemd
	// nor the API server may be called.
	unattended, booting bool
}

func (a *Agent) readInput() input { return a.inputFor(a.Settings.Load()) }

// inputFor takes a relative path of the facts as one of the machine that runs the command.
func (a *Agent) inputFor(c *config.Config, fault error) input {
	in := input{settings: c, rejectedID: c.RejectedID}
	if fault != nil {
		in.settingsFault = new(code.SettingsInvalid.From(fault, ""))
	}
	if a.PodsFile != "" {
		in.savedPods = sync.OnceValues(func() ([]corev1.Pod, error) { return kube.ReadPodList(a.PodsFile) })
	}
	name := cmp.Or(c.Facts, config.DefaultFacts)
	if c.IgnoresFacts() || c.GuessesPools() {
		return in
	}
	read := a.Host.ReadLocalInput
	if path.IsAbs(name) {
		read = a.Host.ReadInput
	}
	data, err := read(name)
	in.facts = kubeletcfg.File{Path: name, Data: data}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		in.factsFault = new(host.ReadFailed(err, code.FactsUnreadable, "Make the file readable for the agent, and keep it under 1 MiB."))
	}
	return in
}

// podsOf takes one node's pods from a saved list that may hold other nodes' too.
// Name is "" if the Node's name is not known.
func (a *Agent) podsOf(name string, read func() ([]corev1.Pod, error)) ([]corev1.Pod, error) {
	pods, err := read()
	if err != nil {
		return nil, code.PodsInvalid.Error(a.PodsFile+": "+err.Error(),
			"Leave --pods out, or save one node's unfinished pods: kubectl get pods -A -o json --field-selector 'spec.nodeName=NODE,status.phase!=Succeeded,status.phase!=Failed'")
	}
	var nodes []string
	for _, pod := range pods {
		if node := pod.Spec.NodeName; node != "" && !slices.Contains(nodes, node) {
			nodes = append(nodes, node)
		}
	}
	switch {
	case len(nodes) == 0:
		return pods, nil
	case name == "" && len(nodes) == 1:
		name = nodes[0]
	case name == "":
		name = a.Host.Hostname()
	}
	if !slices.Contains(nodes, name) {
		return nil, code.PodsInvalid.Error(fmt.Sprintf("%s has pods of %d nodes such as %q, and none of %q", a.PodsFile, len(nodes), nodes[0], name),
			"Pass --node-name, or save only this node's pods.")
	}
	return slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName != name }), nil
}
