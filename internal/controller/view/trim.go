package view

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// trim cuts an object down, in place, before it is cached. Nodes and pods come by the thousand.
func trim(item any) (any, error) {
	switch object := item.(type) {
	case *corev1.Node:
		*object = *fleet.Trim(object)
	case *corev1.Pod:
		trimPod(object)
	case metav1.Object:
		object.SetManagedFields(nil)
	}
	return item, nil
}

func trimPod(pod *corev1.Pod) {
	pod.ManagedFields = nil
	maps.DeleteFunc(pod.Annotations, func(key, _ string) bool { return !strings.HasPrefix(key, nodeapi.Domain+"/") })
	pod.Spec.Volumes, pod.Spec.EphemeralContainers = nil, nil
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i, c := range containers {
			containers[i] = corev1.Container{Name: c.Name, SecurityContext: c.SecurityContext}
		}
	}
	status := corev1.PodStatus{Phase: pod.Status.Phase}
	if i := slices.IndexFunc(pod.Status.ContainerStatuses, func(s corev1.ContainerStatus) bool { return s.Name == handover.ComputeContainer }); i >= 0 {
		s := pod.Status.ContainerStatuses[i]
		status.ContainerStatuses = []corev1.ContainerStatus{{Name: s.Name, ContainerID: s.ContainerID, State: s.State}}
	}
	pod.Status = status
}
