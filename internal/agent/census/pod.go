package census

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// IsActive reports whether a pod holds its resources, as one that is being
// deleted still does.
func IsActive(pod *corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

// activeAmong returns the pods that hold their resources, oldest first.
func activeAmong(all []corev1.Pod) []*corev1.Pod {
	var pods []*corev1.Pod
	for i := range all {
		if IsActive(&all[i]) {
			pods = append(pods, &all[i])
		}
	}
	slices.SortStableFunc(pods, func(a, b *corev1.Pod) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	return pods
}

// Selects reports whether kubelet would admit the pod to a Node with these labels.
func Selects(pod *corev1.Pod, node *corev1.Node) bool {
	matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node)
	return matches
}

// LocalUID returns the UID by which kubelet knows a pod, which for a static pod
// is not that of its mirror.
func LocalUID(pod *corev1.Pod) string {
	return cmp.Or(pod.Annotations[corev1.MirrorPodAnnotationKey], string(pod.UID))
}

// NameOf returns namespace/name.
func NameOf(pod *corev1.Pod) string { return cmp.Or(pod.Namespace, "default") + "/" + pod.Name }

// IsReady reports whether the pod passes its readiness probes.
func IsReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// IsMirror reports whether the pod stands for a static pod in the API server.
func IsMirror(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, corev1.MirrorPodAnnotationKey)
}

// IsStatic reports whether the pod comes from a manifest on the node, with or without a mirror.
func IsStatic(pod *corev1.Pod) bool { return IsMirror(pod) || pod.Spec.NodeName == "" }

// isHelperProgram reports whether a process of this name is one that the container runtime keeps in a pod's
// cgroup: the sandbox, or CRI-O's monitor of a container. They sleep, and kubelet never confines them.
func isHelperProgram(name string) bool {
	return name == "pause" || name == "conmon" || name == "conmonrs"
}

// loggedPodNames returns namespace/name by pod UID, from the names of the pods' log
// directories, so that it works without the API server.
func loggedPodNames(h *host.Host) map[string]string {
	names := map[string]string{}
	entries, _ := h.List("/var/log/pods")
	for _, e := range entries {
		if parts := strings.Split(e.Name(), "_"); len(parts) == 3 {
			names[parts[2]] = parts[0] + "/" + parts[1]
		}
	}
	return names
}
