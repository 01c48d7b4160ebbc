package kubelet

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// pods is what kubelet has to admit again when it starts.
type pods struct {
	// active holds the static pods that have no mirror, and then the others, oldest first.
	active []*corev1.Pod
	static int
	// tasks holds, by UID, the pods that have a process. The threads are read only
	// where strict may apply.
	tasks   map[string][]host.Thread
	devices workload.Devices
	free    corev1.ResourceList
	use     memoryUse
}

func (o *Observed) readPods() *pods {
	p := &pods{active: o.Workload.ActivePods(), tasks: map[string][]host.Thread{}}
	p.devices, p.free, p.use = workload.ReadDevices(o.part.Host), o.readFree(), o.measureMemory()
	if dir := o.current.Get("staticPodPath").Value; dir != "" {
		if !path.IsAbs(dir) {
			dir = path.Join(path.Dir(o.mainFile), dir)
		}
		var unmirrored []*corev1.Pod
		for _, static := range distro.StaticPods(o.part.Host, dir) {
			p.static++
			if !slices.ContainsFunc(p.active, func(pod *corev1.Pod) bool {
				return workload.IsMirror(pod) && workload.Name(pod) == workload.Name(&static)+"-"+pod.Spec.NodeName
			}) {
				unmirrored = append(unmirrored, &static)
			}
		}
		p.active = append(unmirrored, p.active...)
	}
	mayBeStrict := o.Settings.Reserve == config.ReserveStrict || o.current.CPU().Strict
	for _, process := range o.Workload.Processes {
		if !process.InPod {
			continue
		}
		tasks := p.tasks[process.PodUID]
		if mayBeStrict && !workload.IsRuntimeHelper(process) {
			tasks = append(tasks, process.Threads()...)
		}
		p.tasks[process.PodUID] = tasks
	}
	return p
}

// hasRunPods reports whether pods may be waiting for kubelet to come back.
func (o *Observed) hasRunPods() bool { return o.podDirs > 0 || o.pods != nil && len(o.pods.tasks) > 0 }

// podsAreKnown also covers a node whose only pods can be static ones.
func (o *Observed) podsAreKnown() bool {
	k := o.Kubelet
	standalone := k.Known && k.Args.Value("kubeconfig") == "" && max(o.podDirs, len(o.pods.tasks)) <= o.pods.static
	return o.Workload.Unlisted == nil || standalone || o.running == nil && !o.hasRunPods()
}

// checkUnlisted lets a list that failed open no gate. Only a saved host, which
// has no API server to ask, may plan a growth without one. Fall says what shrinks, or is "".
func (o *Observed) checkUnlisted(t *target, fall string) finding.List {
	const remedy = "The daemon goes ahead once it can list them. Offline, pass --pods with the output of kubectl get pods -A -o json."
	switch cause := o.Workload.Unlisted; {
	case o.podsAreKnown():
	case fall != "":
		return finding.List{code.PodsUnknown.Error(
			fmt.Sprintf("%s, and the node's pods cannot be listed to see whether they fit: %s", fall, cause), remedy)}
	case o.restarts(t) && (o.part.Host.Live || !errors.Is(cause, kube.ErrNoCredentials)):
		return finding.List{code.PodsUnknown.Error(
			fmt.Sprintf("the node's pods cannot be listed to see whether a restart of kubelet would fail one: %s", cause), remedy)}
	}
	return nil
}

// checkFencedTasks finds pods that pin themselves outside the allowed CPUs, as Open
// vSwitch and libvirt do. A task that may run on all of them, or on all of the pods' fence, is not pinned at all.
func (o *Observed) checkFencedTasks(allowed cpuset.CPUSet) finding.List {
	wholes := []cpuset.CPUSet{allowed}
	if o.Last != nil && o.Fences.Has(config.FencePods) {
		wholes = append(wholes, o.Last.Inside(config.FencePods, o.Topology).Intersection(o.Topology.Online))
	}
	isPinned := func(task host.Thread) bool {
		return !slices.ContainsFunc(wholes, func(whole cpuset.CPUSet) bool { return whole.Difference(o.Topology.Isolated).IsSubsetOf(task.CPUs) })
	}
	var byKubelet cpuset.CPUSet
	if o.running != nil && o.running.Runtime.Static {
		byKubelet = layout.CPUs(o.running.Runtime.PodCPUs)
	}
	var fenced []string
	for _, uid := range slices.Sorted(maps.Keys(o.pods.tasks)) {
		for _, task := range o.pods.tasks[uid] {
			if isPinned(task) && !task.CPUs.IsSubsetOf(allowed) && !task.CPUs.IsSubsetOf(byKubelet) {
				fenced = append(fenced, fmt.Sprintf("%s (%q on CPUs %s)", o.Workload.PodName(uid), task.Name, task.CPUs))
				break
			}
		}
	}
	if len(fenced) == 0 {
		return nil
	}
	return finding.List{code.StrictFencesTask.Error(
		fmt.Sprintf("strict would move pinned tasks into the default pool %s: %s", allowed, code.Enumerate(fenced)),
		"Set reserve: cpuset, or run those workloads on the host.")}
}
