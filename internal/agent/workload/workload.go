// Package workload describes what runs on a node and must not be harmed: pods,
// as kubelet counts them, and guests.
package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Workload is what runs on the node.
type Workload struct {
	// Pods are those that are bound to the Node. Unlisted says why they are not
	// known, and is nil if they are.
	Pods     []corev1.Pod
	Unlisted error
	// Processes are all of the host's.
	Processes []host.Process
}

// ActivePods returns the pods that hold their resources, oldest first.
func (w *Workload) ActivePods() []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range w.Pods {
		if IsActive(&w.Pods[i]) {
			pods = append(pods, &w.Pods[i])
		}
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return pods
}

// HasPod reports whether the pod that kubelet knows by this UID is active, or has a process.
func (w *Workload) HasPod(uid string) bool {
	return slices.ContainsFunc(w.ActivePods(), func(pod *corev1.Pod) bool { return LocalUID(pod) == uid }) ||
		slices.ContainsFunc(w.Processes, func(p host.Process) bool { return p.PodUID == uid })
}

// PodName returns namespace/name for the UID by which kubelet knows a pod.
func (w *Workload) PodName(uid string) string {
	for i := range w.Pods {
		if LocalUID(&w.Pods[i]) == uid {
			return Name(&w.Pods[i])
		}
	}
	return "the pod with UID " + uid
}
