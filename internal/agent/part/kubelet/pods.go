package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts/distro"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// pods is what kubelet has to admit again when it starts.
type pods struct {
	// active holds the static pods that have no mirror, and then the others, oldest first.
	active []*corev1.Pod
	static int
	// unlisted says why the API server's pods are not among them.
	unlisted error
	// processes holds, by UID, those of the pods that have any. Unseen says why there may be more.
	processes map[string][]*census.Process
	unseen    error
	devices   census.Devices
	free      corev1.ResourceList
	use       memoryUse
}

func (o *Observed) readPods() *pods {
	listed, unlisted := o.Census.Pods().Get()
	p := &pods{active: listed.Active(), unlisted: unlisted}
	p.processes, p.unseen = o.Census.PodProcesses().Get()
	p.devices, p.free, p.use = census.ReadDevices(o.Host), o.readFree(), o.measureMemory()
	if dir := o.Kubelet.Config.Get("staticPodPath").Value; dir != "" {
		if !path.IsAbs(dir) {
			dir = path.Join(path.Dir(o.Kubelet.MainFile), dir)
		}
		var unmirrored []*corev1.Pod
		for _, static := range distro.StaticPods(o.Host, dir) {
			p.static++
			if !slices.ContainsFunc(p.active, func(pod *corev1.Pod) bool {
				return census.IsMirror(pod) && census.NameOf(pod) == census.NameOf(&static)+"-"+pod.Spec.NodeName
			}) {
				unmirrored = append(unmirrored, &static)
			}
		}
		p.active = append(unmirrored, p.active...)
	}
	return p
}

// podsAreKnown also covers a node whose only pods can be static ones.
func (o *Observed) podsAreKnown() bool {
	k, p := o.Kubelet, o.pods()
	standalone := k.Known && k.Args.Value("kubeconfig") == "" && p.unseen == nil && max(k.PodDirs, len(p.processes)) <= p.static
	return p.unlisted == nil || standalone || o.running == nil && !k.HasRunPods()
}

// checkUnlisted lets a list that failed open no gate. Only a saved host, which
// has no API server to ask, may plan a growth without one. Fall says what shrinks, or is "".
func (o *Observed) checkUnlisted(t *target, fall string) finding.List {
	const remedy = "The daemon goes ahead once it can list them. Offline, pass --pods with the output of kubectl get pods -A -o json."
	switch cause := o.pods().unlisted; {
	case o.podsAreKnown():
	case fall != "":
		return finding.List{code.PodsUnknown.Error(
			fmt.Sprintf("%s, and the node's pods cannot be listed to see whether they fit: %s", fall, cause), remedy)}
	case o.restarts(t) && (o.Host.Live || !errors.Is(cause, kube.ErrNoCredentials)):
		return finding.List{code.PodsUnknown.Error(
			fmt.Sprintf("the node's pods cannot be listed to see whether a restart of kubelet would fail one: %s", cause), remedy)}
	}
	return nil
}

// checkFencedTasks finds pods that pin themselves outside the allowed CPUs, as Open vSwitch and libvirt do.
func (o *Observed) checkFencedTasks(allowed cpuset.CPUSet) finding.List {
	wouldMove, unseen := census.PerList(o.movedBy(allowed)), o.pods().unseen
	var fenced []string
	for _, uid := range slices.Sorted(maps.Keys(o.pods().processes)) {
		for _, p := range o.pods().processes[uid] {
			if p.Owner != census.Container {
				continue
			}
			threads, err := p.Threads().Get()
			unseen = cmp.Or(unseen, err)
			if i := slices.IndexFunc(threads, func(t census.Thread) bool { return wouldMove(t.CPUList) }); i >= 0 {
				fenced = append(fenced, fmt.Sprintf("%s (%q on CPUs %s)", o.Census.PodName(uid), threads[i].Name, threads[i].CPUs))
				break
			}
		}
	}
	var found finding.List
	if len(fenced) > 0 {
		found = append(found, code.StrictFencesTask.Error(
			fmt.Sprintf("strict would move pinned tasks into the default pool %s: %s", allowed, code.Enumerate(fenced)),
			"Set reserve: cpuset, or run those workloads on the host."))
	}
	if unseen != nil {
		found = append(found, plan.Unseen("whether strict would move a pinned task", unseen))
	}
	return found
}

// movedBy returns the test of whether a task with some affinity has chosen CPUs outside the allowed ones.
// One that may run on all of those, or on all of the pods' fence, is not pinned at all.
func (o *Observed) movedBy(allowed cpuset.CPUSet) func(cpuset.CPUSet) bool {
	wholes := []cpuset.CPUSet{allowed.Difference(o.Topology.Isolated)}
	if o.Last != nil && o.Last.Fences.Has(config.FencePods) {
		wholes = append(wholes, o.Last.Inside(config.FencePods, o.Topology).Intersection(o.Topology.Online).Difference(o.Topology.Isolated))
	}
	var byKubelet cpuset.CPUSet
	if o.running != nil && o.running.Runtime.Static {
		byKubelet = layout.CPUs(o.running.Runtime.PodCPUs)
	}
	return func(affinity cpuset.CPUSet) bool {
		isPinned := !slices.ContainsFunc(wholes, func(whole cpuset.CPUSet) bool { return whole.IsSubsetOf(affinity) })
		return isPinned && !affinity.IsSubsetOf(allowed) && !affinity.IsSubsetOf(byKubelet)
	}
}
