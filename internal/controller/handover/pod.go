package handover

import (
	"encoding/json"
	"maps"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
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
func SettingsFor(pod *podinfo.Pod, cpus nodeapi.NovaCPUs, memory nodeapi.NovaMemory) Settings {
	if !IsMemoryWired(pod.Spec) {
		return Settings{NovaCPUs: cpus}
	}
	return Settings{cpus, memory.Conf()}
}

// Annotate returns the pod's annotations with the settings handed over. A running
// pod gets them too: after a crash or a reboot its container must not come
// back with CPUs or memory that have since gone to pods.
func Annotate(pod *podinfo.Pod, s Settings) map[string]string {
	out := map[string]string{}
	maps.Copy(out, pod.Annotations)
	out[DedicatedAnnotation], out[SharedAnnotation] = s.Dedicated, s.Shared
	if IsMemoryWired(pod.Spec) {
		out[MemoryAnnotation] = s.MemoryConf
	}
	delete(out, StartedAnnotation)
	if running, ok := Running(pod); ok && running != s {
		text, _ := json.Marshal(started{startedVersion, pod.ComputeID, running}) // Strings and numbers always encode.
		out[StartedAnnotation] = string(text)
	}
	return out
}

// None is what a pod gets once its Node has no CPU left for Nova. Nova refuses
// to start on it, whereas it would take two empty sets to mean every CPU, and
// the init container does not run again when only Nova restarts.
func None() nodeapi.NovaCPUs { return nodeapi.NovaCPUs{Dedicated: "none", Shared: "none"} }

// Running returns the settings that the pod's nova-compute runs with, if it runs.
func Running(pod *podinfo.Pod) (Settings, bool) {
	if pod.ComputeID == "" {
		return Settings{}, false
	}
	var s started
	if json.Unmarshal([]byte(pod.Annotations[StartedAnnotation]), &s) == nil && s.ContainerID == pod.ComputeID {
		return s.Settings, true
	}
	return Given(pod), true
}

// Given returns the settings that the pod's nova-compute gets at its next start.
func Given(pod *podinfo.Pod) Settings {
	given := Settings{NovaCPUs: nodeapi.NovaCPUs{Dedicated: pod.Annotations[DedicatedAnnotation], Shared: pod.Annotations[SharedAnnotation]}}
	if IsMemoryWired(pod.Spec) {
		given.MemoryConf = pod.Annotations[MemoryAnnotation]
	}
	return given
}
