package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// observeWorkload adds what runs on the node to the input that gave p.
func (s *session) observeWorkload(ctx context.Context, in *plan.Input, p *plan.Plan) {
	k := in.Kubelet
	w := &plan.Workload{RunningPods: map[string][]host.Thread{}, BinaryReplaced: p.RestartRequired && k.BinaryReplaced(s.Host)}
	in.Workload = w
	var err error
	if w.Pods, err = s.pods(ctx); err != nil {
		w.Unlisted = err.Error()
		if f, ok := errors.AsType[finding.Finding](err); ok {
			in.Findings = append(in.Findings, f)
		}
	}
	if dir := p.Current.Get("staticPodPath").Value; dir != "" {
		if !path.IsAbs(dir) {
			dir = path.Join(path.Dir(k.MainFile), dir)
		}
		w.StaticPods = distro.StaticPods(s.Host, dir)
	}
	processes := s.Host.Processes()
	// The quick look may have passed over a second kubelet.
	if _, err := distro.Discover(s.Host, processes, s.config.KubeletUnit); err != nil {
		if f := finding.From(err, "unit-unreadable", ""); !in.Findings.Has(f.Code) {
			in.Findings = append(in.Findings, f)
		}
	}
	for _, process := range processes {
		if guest, ok := workload.AsGuest(process); ok {
			w.Guests = append(w.Guests, guest)
		} else if compute, ok := nova.AsCompute(process); ok {
			w.NovaComputes = append(w.NovaComputes, compute)
		}
		if process.InPod {
			tasks := w.RunningPods[process.PodUID]
			if p.Want.Strict && !workload.IsSandbox(process) {
				tasks = append(tasks, process.Threads()...)
			}
			w.RunningPods[process.PodUID] = tasks
		}
	}
}

func (s *session) pods(ctx context.Context) ([]corev1.Pod, error) {
	switch {
	case s.PodsFile != "":
		return s.savedPods()
	case s.node == nil:
		return nil, s.apiFault
	}
	return s.cluster.Pods(ctx)
}

// savedPods takes this node's pods from a list that may hold other nodes' too.
func (s *session) savedPods() ([]corev1.Pod, error) {
	pods, err := kube.ReadPodList(s.PodsFile)
	if err != nil {
		return nil, finding.Error("pods-invalid", s.PodsFile+": "+err.Error(),
			"Save it with: kubectl get pods -A --field-selector spec.nodeName=NODE -o json")
	}
	var nodes []string
	for _, pod := range pods {
		if name := pod.Spec.NodeName; name != "" && !slices.Contains(nodes, name) {
			nodes = append(nodes, name)
		}
	}
	name := cmp.Or(s.nodeName, s.config.NodeName)
	switch {
	case len(nodes) == 0:
		return pods, nil
	case name == "" && len(nodes) == 1:
		name = nodes[0]
	case name == "":
		name = s.Host.Hostname()
	}
	if !slices.Contains(nodes, name) {
		return nil, finding.Error("pods-invalid", fmt.Sprintf("%s has pods of %d nodes such as %q, and none of %q", s.PodsFile, len(nodes), nodes[0], name),
			"Pass --node-name, or save only this node's pods.")
	}
	return slices.DeleteFunc(pods, func(pod corev1.Pod) bool { return pod.Spec.NodeName != name }), nil
}
