package handover

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func wiredForMemory(t *testing.T) *podinfo.Pod {
	t.Helper()
	pod := &podinfo.Pod{Spec: &corev1.PodSpec{Containers: []corev1.Container{{Name: podinfo.ComputeContainer}}}}
	if err := WireMemory(pod.Spec); err != nil {
		t.Fatal(err)
	}
	return pod
}

func TestTheGateOpensOnlyForTheCurrentFile(t *testing.T) {
	gate := wiredForMemory(t).Spec.InitContainers[0]
	older, newer := nodeapi.NovaMemory{ReservedMB: 1}.Conf(), nodeapi.NovaMemory{ReservedMB: 1, ReservedPages: "node:0,size:2048,count:1"}.Conf()
	for name, c := range map[string]struct {
		annotation string
		file       *string
		opens      bool
	}{
		"current":         {newer, &newer, true},
		"no split":        {"", new(""), true},
		"not yet written": {newer, new(""), false},
		"older":           {newer, &older, false},
		"not yet emptied": {"", &older, false},
		"missing":         {"", nil, false},
	} {
		cmd := exec.CommandContext(t.Context(), gate.Command[0], gate.Command[1:]...)
		cmd.Dir, cmd.Env = t.TempDir(), []string{gate.Env[0].Name + "=" + c.annotation}
		if c.file != nil {
			if err := os.WriteFile(filepath.Join(cmd.Dir, nodeapi.NovaMemoryFile), []byte(*c.file), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if out, err := cmd.CombinedOutput(); (err == nil) != c.opens {
			t.Errorf("%s: %v: %s", name, err, out)
		}
	}
}

func TestOnlyAWiredPodGetsMemory(t *testing.T) {
	cpus, memory := nodeapi.NovaCPUs{Shared: "1"}, nodeapi.NovaMemory{ReservedMB: 4096}
	for pod, want := range map[*podinfo.Pod]string{wiredForMemory(t): memory.Conf(), podinfo.Of(&corev1.Pod{}): ""} {
		pod.Annotations = Annotate(pod, SettingsFor(pod, cpus, memory))
		text, isSet := pod.Annotations[MemoryAnnotation]
		if text != want || isSet != (want != "") || Given(pod) != SettingsFor(pod, cpus, memory) {
			t.Errorf("got the annotations %q, want the file %q", pod.Annotations, want)
		}
	}
}

func TestRunningRemembersTheMemoryOfTheStart(t *testing.T) {
	pod, first := wiredForMemory(t), Settings{MemoryConf: "first"}
	pod.Annotations = Annotate(pod, first)
	pod.ComputeID = "1"
	pod.Annotations = Annotate(pod, Settings{})
	if got, _ := Running(pod); got != first || Given(pod) != (Settings{}) {
		t.Errorf("it runs with %+v, and is given %+v", got, Given(pod))
	}
}
