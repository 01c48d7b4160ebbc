package handover

import (
	"encoding/json"
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Annotations of a nova-compute pod. Kubelet reads the first two each time it
// starts the container.
const (
	DedicatedAnnotation = nodeapi.Domain + "/cpu-dedicated-set"
	SharedAnnotation    = nodeapi.Domain + "/cpu-shared-set"
	// StartedAnnotation remembers the sets of a container that was already
	// running when the other two changed.
	StartedAnnotation = nodeapi.Domain + "/started-with"
)

const startedVersion = 1

// started names the container by id, so that no two clocks are compared.
type started struct {
	Version     int    `json:"version"`
	ContainerID string `json:"containerID"`
	nodeapi.NovaCPUs
}

// NodeOf returns the Node that a pod is on or, for a DaemonSet's pod that is
// not bound yet, the only Node that its affinity admits. It is "" otherwise.
func NodeOf(spec *corev1.PodSpec) string {
	if spec.NodeName != "" || spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return spec.NodeName
	}
	required := spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
	if required == nil || len(required.NodeSelectorTerms) != 1 {
		return ""
	}
	for _, f := range required.NodeSelectorTerms[0].MatchFields {
		if f.Key == metav1.ObjectNameField && f.Operator == corev1.NodeSelectorOpIn && len(f.Values) == 1 {
			return f.Values[0]
		}
	}
	return ""
}

// Annotate returns the pod's annotations with the sets handed over. A running
// pod gets them too: after a crash or a reboot its container must not come
// back on CPUs that have since gone to pods.
func Annotate(pod *corev1.Pod, cpus nodeapi.NovaCPUs) map[string]string {
	out := map[string]string{}
	maps.Copy(out, pod.Annotations)
	out[DedicatedAnnotation], out[SharedAnnotation] = cpus.Dedicated, cpus.Shared
	delete(out, StartedAnnotation)
	if running, ok := Running(pod); ok && running != cpus {
		text, _ := json.Marshal(started{startedVersion, containerID(pod), running}) // Strings and numbers always encode.
		out[StartedAnnotation] = string(text)
	}
	return out
}

// None is what a pod gets once its Node has no CPU left for Nova. Nova refuses
// to start on it, whereas it would take two empty sets to mean every CPU, and
// the init container does not run again when only Nova restarts.
func None() nodeapi.NovaCPUs { return nodeapi.NovaCPUs{Dedicated: "none", Shared: "none"} }

// Running returns the sets that the pod's nova-compute runs with, if it runs.
func Running(pod *corev1.Pod) (nodeapi.NovaCPUs, bool) {
	id := containerID(pod)
	if id == "" {
		return nodeapi.NovaCPUs{}, false
	}
	var s started
	if json.Unmarshal([]byte(pod.Annotations[StartedAnnotation]), &s) == nil && s.ContainerID == id {
		return s.NovaCPUs, true
	}
	return Given(pod), true
}

// Given returns the sets that the pod's nova-compute gets at its next start.
func Given(pod *corev1.Pod) nodeapi.NovaCPUs {
	return nodeapi.NovaCPUs{Dedicated: pod.Annotations[DedicatedAnnotation], Shared: pod.Annotations[SharedAnnotation]}
}

func containerID(pod *corev1.Pod) string {
	for _, s := range pod.Status.ContainerStatuses {
		if s.Name == ComputeContainer && s.State.Running != nil {
			return s.ContainerID
		}
	}
	return ""
}
