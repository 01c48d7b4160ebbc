package plan

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// IsActive reports whether a pod holds its resources, as one that is being
// deleted still does.
func IsActive(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// Selects reports whether kubelet would admit the pod to a Node with these labels.
func Selects(pod *corev1.Pod, node *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return matches
}

// LocalUID returns the UID by which kubelet knows a pod, which for a static pod
// is not that of its mirror.
func LocalUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

// Name returns namespace/name.
func Name(pod *corev1.Pod) string { return cmp.Or(pod.Namespace, "default") + "/" + pod.Name }

// activePods returns the pods that kubelet would admit again, oldest first.
func (p *planner) activePods() []*corev1.Pod {
	w := p.in.Workload
	if w == nil {
		return nil
	}
	var pods []*corev1.Pod
	for i := range w.Pods {
		if IsActive(&w.Pods[i]) {
			pods = append(pods, &w.Pods[i])
		}
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var unmirrored []*corev1.Pod
	for i := range w.StaticPods {
		static := &w.StaticPods[i]
		if !slices.ContainsFunc(pods, func(pod *corev1.Pod) bool {
			_, isMirror := pod.Annotations[corev1.MirrorPodAnnotationKey]
			return isMirror && Name(pod) == Name(static)+"-"+pod.Spec.NodeName
		}) {
			unmirrored = append(unmirrored, static)
		}
	}
	return append(unmirrored, pods...)
}

func (p *planner) podName(uid string) string {
	for _, pod := range p.activePods() {
		if LocalUID(pod) == uid {
			return Name(pod)
		}
	}
	return "the pod with UID " + uid
}

// cpuRequest counts as kubelet does: init containers, sidecars, overhead,
// pod-level requests, and the larger side of a resize that is under way.
func cpuRequest(pod *corev1.Pod) cpupool.Millicores {
	// No API server has defaulted a static pod's requests to its limits.
	pod = pod.DeepCopy()
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			r := &containers[i].Resources
			if _, given := r.Requests[corev1.ResourceCPU]; !given {
				r.Requests = corev1.ResourceList{corev1.ResourceCPU: *r.Limits.Cpu()}
			}
		}
	}
	requests := resource.PodRequests(pod, resource.PodResourcesOptions{UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true})
	return cpupool.Millicores(requests.Cpu().MilliValue())
}

// podsAreKnown also covers a node whose only pods can be static ones.
func (p *planner) podsAreKnown() bool {
	k, w := p.in.Kubelet, p.in.Workload
	standalone := k.Known && k.Args.Value("kubeconfig") == "" && max(k.PodDirs, len(w.RunningPods)) <= len(w.StaticPods)
	return w.Unlisted == "" || standalone || k.Running == nil && !p.in.hasRunPods()
}

// checkPods finds the pods that kubelet would fail when it admits them again.
func (p *planner) checkPods() {
	if !p.RestartRequired && !p.Shrinks {
		return
	}
	if p.Shrinks && !p.podsAreKnown() {
		p.add(finding.Error("pods-unknown",
			fmt.Sprintf("allocatable would fall to %s, and the node's pods cannot be listed to see whether they fit: %s", p.Want.Allocatable, p.in.Workload.Unlisted),
			"The daemon goes ahead once it can list them. Offline, pass --pods with the output of kubectl get pods -A -o json."))
	}
	var total, admitted cpupool.Millicores
	var failing, others, stale []string
	for _, pod := range p.activePods() {
		request := cpuRequest(pod)
		entry := fmt.Sprintf("%s (%s)", Name(pod), request)
		if total += request; admitted+request > p.Want.Allocatable {
			failing = append(failing, entry)
		} else if admitted += request; request > 0 {
			others = append(others, entry)
		}
		if p.in.Node != nil && pod.Spec.NodeName != "" && !Selects(pod, p.in.Node) {
			stale = append(stale, Name(pod))
		}
	}
	if len(failing) > 0 {
		message := fmt.Sprintf("pods request %s CPUs and only %s would be allocatable, so kubelet would fail %s", total, p.Want.Allocatable, list(failing))
		if len(others) > 0 {
			message += "; the rest goes to " + list(others)
		}
		p.add(finding.Error("pods-do-not-fit", message,
			fmt.Sprintf("Move pods that request %s CPUs off the node; the daemon then goes ahead.", total-p.Want.Allocatable)))
	}
	if len(stale) > 0 && p.RestartRequired {
		p.add(finding.Error("pod-selector-stale",
			"any restart of kubelet would fail pods that select labels which the Node no longer has: "+list(stale),
			"Put the labels back, or move the pods."))
	}
}
