package responder

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// reported is what the fake Placement has.
var reported = nodeapi.NovaMemory{ReservedMB: 4096}

// wireMemory gives the world a running pod that was started with these settings.
func (w *world) wireMemory(memory nodeapi.NovaMemory) {
	w.t.Helper()
	w.editPod(func(pod *corev1.Pod) {
		w.check(handover.WireMemory(&pod.Spec))
		pod.Annotations = handover.Annotate(podinfo.Of(pod), handover.SettingsFor(podinfo.Of(pod), sets, memory))
	})
	pod := w.pod()
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: podinfo.ComputeContainer, ContainerID: "1", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	w.check(w.client.Status().Update(w.t.Context(), pod))
}

func TestConfirmedCoversMemory(t *testing.T) {
	more, paged := nodeapi.NovaMemory{ReservedMB: 8192}, nodeapi.NovaMemory{ReservedMB: 4096, ReservedPages: "node:0,size:2048,count:1"}
	for name, c := range map[string]struct {
		// pod is nil for one that is not wired for memory.
		pod   *nodeapi.NovaMemory
		node  nodeapi.NovaMemory
		state nodeapi.ServiceState
		part  string
	}{
		"in effect":                      {&reported, reported, nodeapi.ServiceConfirmed, ""},
		"another reserve in Placement":   {&more, more, nodeapi.ServiceQuiet, "has 4096 MiB of MEMORY_MB reserved in Placement, and its Node asks for 8192"},
		"other pages without a restart":  {&reported, paged, nodeapi.ServiceQuiet, "still runs with other memory settings"},
		"a split ends without a restart": {&reported, nodeapi.NovaMemory{}, nodeapi.ServiceQuiet, "still runs with other memory settings"},
		"Nova's own reserve":             {&nodeapi.NovaMemory{}, nodeapi.NovaMemory{}, nodeapi.ServiceConfirmed, ""},
		"not wired":                      {nil, more, nodeapi.ServiceConfirmed, ""},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, nodeapi.StepVerify)
			w.nodes[0].Memory = c.node
			if c.pod != nil {
				w.wireMemory(*c.pod)
			}
			w.settle()
			w.wantAnswer(c.state, c.part)
			if answer, _ := nodeapi.ParseAnswer(w.pod().Annotations); answer.Memory != c.node {
				t.Errorf("the answer is about %+v", answer.Memory)
			}
		})
	}
}

func TestARestartWaitsForTheMemorySettings(t *testing.T) {
	w := newWorld(t, nodeapi.StepRestart)
	w.wireMemory(nodeapi.NovaMemory{})
	w.nodes[0].Memory = reported
	w.settle()
	w.wantAnswer(nodeapi.ServiceWaiting, "has not been given")

	w.editPod(func(pod *corev1.Pod) { pod.Annotations[handover.MemoryAnnotation] = reported.Conf() })
	w.cloud.onRequest = func(path string) {
		if path == migrationsPath {
			w.nodes[0].Memory.ReservedMB++
		}
	}
	w.pass()
	w.wantAnswer(nodeapi.ServiceWaiting, "has just changed")

	w.nodes[0].Memory, w.cloud.onRequest = reported, func(string) {}
	w.pass()
	if len(w.deletes) != 1 {
		t.Errorf("deletions: %+v", w.deletes)
	}
}
