package handover

import (
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func TestRunningFollowsTheContainer(t *testing.T) {
	a, b, c := nodeapi.NovaCPUs{Dedicated: "4-7", Shared: "2"}, nodeapi.NovaCPUs{Dedicated: "6-7"}, nodeapi.NovaCPUs{Shared: "7"}
	pod := podinfo.Of(new(corev1.Pod))
	give := func(cpus nodeapi.NovaCPUs) { pod.Annotations = Annotate(pod, Settings{NovaCPUs: cpus}) }
	start := func(id string) { pod.ComputeID = id }
	runsWith := func(when string, want nodeapi.NovaCPUs) {
		t.Helper()
		if got, _ := Running(pod); got.NovaCPUs != want {
			t.Errorf("%s: runs with %+v, want %+v", when, got, want)
		}
	}
	give(b)
	give(a)
	runsWith("before it starts", nodeapi.NovaCPUs{})
	start("1")
	runsWith("after it starts", a)
	give(b)
	give(c)
	runsWith("after two changes", a)
	start("2")
	runsWith("after a restart", c)
	give(c)
	if len(pod.Annotations) != 2 {
		t.Errorf("annotations after a restart: %v", pod.Annotations)
	}
}
