package census

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Requests counts as kubelet does when it starts: init containers, sidecars, overhead,
// pod-level requests and DRA claims. Of a resize that kubelet has taken on, it counts the larger side.
func Requests(pod *corev1.Pod) corev1.ResourceList {
	return resource.PodRequests(AsAllocated(pod), resource.PodResourcesOptions{
		UseStatusResources: true, InPlacePodLevelResourcesVerticalScalingEnabled: true, UseDRANodeAllocatableResourceClaimStatus: true,
	})
}

// CPURequest returns the CPU of Requests.
func CPURequest(pod *corev1.Pod) cpupool.Millicores {
	requests := Requests(pod)
	return cpupool.Millicores(requests.Cpu().MilliValue())
}

// AsAllocated returns a copy of the pod with the requests that kubelet admits it with.
// While a resize is deferred or infeasible, those are the ones from before it.
func AsAllocated(pod *corev1.Pod) *corev1.Pod {
	pod = pod.DeepCopy()
	isPending := isResizePending(pod)
	for _, c := range Containers(pod) {
		// No API server has defaulted a static pod's requests to its limits.
		requests := corev1.ResourceList{}
		maps.Copy(requests, c.Resources.Limits)
		maps.Copy(requests, c.Resources.Requests)
		if status := StatusOf(pod, c.Name); isPending && status != nil {
			requests = beforeResize(requests, status.AllocatedResources, status.Resources)
		}
		c.Resources.Requests = requests
	}
	if whole := pod.Spec.Resources; isPending && whole != nil {
		whole.Requests = beforeResize(whole.Requests, pod.Status.AllocatedResources, pod.Status.Resources)
	}
	// The library would pass over the spec of an infeasible resize, which now holds the right values.
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodResizePending })
	return pod
}

func isResizePending(pod *corev1.Pod) bool {
	// Before 1.33 a field said so, and not a condition.
	return pod.Status.Resize == corev1.PodResizeStatusDeferred || pod.Status.Resize == corev1.PodResizeStatusInfeasible ||
		slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodResizePending && c.Status == corev1.ConditionTrue
		})
}

// beforeResize takes the values in force where kubelet does not report what it has allocated.
func beforeResize(wanted, allocated corev1.ResourceList, inForce *corev1.ResourceRequirements) corev1.ResourceList {
	if allocated == nil && inForce != nil {
		allocated = inForce.Requests
	}
	requests := maps.Clone(wanted)
	for name := range wanted {
		if amount, ok := allocated[name]; ok {
			requests[name] = amount
		}
	}
	return requests
}

// Containers returns the init containers and then the others, which is the order in which kubelet admits them.
func Containers(pod *corev1.Pod) []*corev1.Container {
	var all []*corev1.Container
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

// StatusOf returns the status of a container or an init container, or nil.
func StatusOf(pod *corev1.Pod, container string) *corev1.ContainerStatus {
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		if i := slices.IndexFunc(statuses, func(s corev1.ContainerStatus) bool { return s.Name == container }); i >= 0 {
			return &statuses[i]
		}
	}
	return nil
}

// QOSClass works the class out for a pod that has no status, as a static pod's manifest has none.
func QOSClass(pod *corev1.Pod) corev1.PodQOSClass {
	if pod.Status.QOSClass != "" {
		return pod.Status.QOSClass
	}
	asksForAny, isExact := false, true
	for _, c := range Containers(AsAllocated(pod)) {
		for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory} {
			request, limit := c.Resources.Requests[name], c.Resources.Limits[name]
			asksForAny = asksForAny || !request.IsZero() || !limit.IsZero()
			isExact = isExact && !limit.IsZero() && request.Equal(limit)
		}
	}
	switch {
	case !asksForAny:
		return corev1.PodQOSBestEffort
	case isExact:
		return corev1.PodQOSGuaranteed
	}
	return corev1.PodQOSBurstable
}
