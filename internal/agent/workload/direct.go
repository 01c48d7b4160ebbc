package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// This file is for callers that have no census.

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
func (w *Workload) ActivePods() []*corev1.Pod { return ActiveAmong(w.Pods) }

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

// IsRuntimeHelper is IsHelperProgram for a process.
func IsRuntimeHelper(p host.Process) bool { return IsHelperProgram(p.Name()) }

// AsGuest returns the guest that a QEMU process runs.
func AsGuest(p host.Process) (Guest, bool) {
	g, _ := ReadRunning(p, p.Name(), func() ([]host.Thread, error) { return p.Threads(), nil })
	if g == nil {
		return Guest{}, false
	}
	return *g, true
}

// ReadGuests returns the guests that are defined on the host or run there, each once.
// Beside an error, it returns those that could be read.
func ReadGuests(h *host.Host, processes []host.Process) ([]Guest, error) {
	defined, err := ReadDefined(h, host.CPULists{})
	var running []Guest
	for _, p := range processes {
		if g, isGuest := AsGuest(p); isGuest {
			running = append(running, g)
		}
	}
	return MergeGuests(defined, running), err
}
