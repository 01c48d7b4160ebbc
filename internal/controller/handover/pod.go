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
	// MemoryAnnotation is the text of the file nodeapi.NovaMemoryFile, which kubelet
	// keeps current. Only a pod that is wired for memory has it.
	MemoryAnnotation = nodeapi.Domain + "/memory-conf"
	// StartedAnnotation remembers the settings of a container that was already
	// running when the others changed.
	StartedAnnotation = nodeapi.Domain + "/started-with"
)

const startedVersion = 1

// started names the container by id, so that no two clocks are compared.
type started struct {
	Version     int    `json:"version"`
	ContainerID string `json:"containerID"`
	Settings
}

// Settings are what a nova-compute pod gets from its Node.
type Settings struct {
	nodeapi.NovaCPUs
	// MemoryConf is a section of nova.conf, or "".
	MemoryConf string `json:"memoryConf,omitempty"`
}

// SettingsFor returns as much of a Node's settings as the pod is wired for. No restart
// would give it the rest.
func SettingsFor(pod *corev1.Pod, cpus nodeapi.NovaCPUs, memory nodeapi.NovaMemory) Settings {
	if !IsMemoryWired(&pod.Spec) {
		return Settings{NovaCPUs: cpus}
	}
	return Settings{cpus, memory.Conf()}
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

// Annotate returns the pod's annotations with the settings handed over. A running
// pod gets them too: after a crash or a reboot its container must not come
// back with CPUs or memory that have since gone to pods.
func Annotate(pod *corev1.Pod, s Settings) map[string]string {
	out := map[string]string{}
	maps.Copy(out, pod.Annotations)
	out[DedicatedAnnotation], out[SharedAnnotation] = s.Dedicated, s.Shared
	if IsMemoryWired(&pod.Spec) {
		out[MemoryAnnotation] = s.MemoryConf
	}
	delete(out, StartedAnnotation)
	if running, ok := Running(pod); ok && running != s {
		text, _ := json.Marshal(started{startedVersion, containerID(pod), running}) // Strings and numbers always encode.
		out[StartedAnnotation] = string(text)
	}
	return out
}

// None is what a pod gets once its Node has no CPU left for Nova. Nova refuses
// to start on it, whereas it would take two empty sets to mean every CPU, and
// the init container does not run again when only Nova restarts.
func None() nodeapi.NovaCPUs { return nodeapi.NovaCPUs{Dedicated: "none", Shared: "none"} }

// Running returns the settings that the pod's nova-compute runs with, if it runs.
func Running(pod *corev1.Pod) (Settings, bool) {
	id := containerID(pod)
	if id == "" {
		return Settings{}, false
	}
	var s started
	if json.Unmarshal([]byte(pod.Annotations[StartedAnnotation]), &s) == nil && s.ContainerID == id {
		return s.Settings, true
	}
	return Given(pod), true
}

// Given returns the settings that the pod's nova-compute gets at its next start.
func Given(pod *corev1.Pod) Settings {
	given := Settings{NovaCPUs: nodeapi.NovaCPUs{Dedicated: pod.Annotations[DedicatedAnnotation], Shared: pod.Annotations[SharedAnnotation]}}
	if IsMemoryWired(&pod.Spec) {
		given.MemoryConf = pod.Annotations[MemoryAnnotation]
	}
	return given
}

func containerID(pod *corev1.Pod) string {
	for _, s := range pod.Status.ContainerStatuses {
		if s.Name == ComputeContainer && s.State.Running != nil {
			return s.ContainerID
		}
	}
	return ""
}
