package podinfo

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
)

func TestNode(t *testing.T) {
	pinned := func(nodes ...string) *corev1.PodSpec {
		terms := []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{Key: "metadata.name", Operator: "In", Values: nodes}}}}
		return &corev1.PodSpec{Affinity: &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: terms},
		}}}
	}
	for spec, want := range map[*corev1.PodSpec]string{{}: "", {NodeName: "bound"}: "bound", pinned("a"): "a", pinned("a", "b"): ""} {
		if got := Of(&corev1.Pod{Spec: *spec}); got.Node != want || got.Bound != (want == "bound") {
			t.Errorf("got %q and bound: %t, want %q", got.Node, got.Bound, want)
		}
	}
}

func TestOnlyARunningNovaHasAnID(t *testing.T) {
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
	for status, want := range map[*corev1.ContainerStatus]string{
		{Name: ComputeContainer, ContainerID: "1", State: running}: "1",
		{Name: ComputeContainer, ContainerID: "2"}:                 "",
		{Name: "sidecar", ContainerID: "3", State: running}:        "",
	} {
		if got := Of(&corev1.Pod{Status: corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{*status}}}).ComputeID; got != want {
			t.Errorf("container %s: got %q, want %q", status.ContainerID, got, want)
		}
	}
}
