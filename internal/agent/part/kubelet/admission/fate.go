package admission

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
)

// Note records what Fate needs to know of a pod from before a restart.
func Note(pod *corev1.Pod) Pod {
	return Pod{UID: pod.UID, Name: census.NameOf(pod), Scheduled: scheduled(pod), HadContainers: len(pod.Status.ContainerStatuses) > 0}
}

func scheduled(pod *corev1.Pod) time.Time {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled {
			return c.LastTransitionTime.Time
		}
	}
	return time.Time{}
}

// Fate reports whether kubelet has failed a pod since it was noted, with kubelet's reason if the
// status has it. A rejection replaces the whole status with a phase and a reason, but kubelet holds
// those two back until it has killed the containers, and drops them if the containers exit with 0.
func Fate(before Pod, pod *corev1.Pod) (isLost bool, why string) {
	status := pod.Status
	switch {
	case status.Phase == corev1.PodFailed && status.Reason != "":
		if isOwnDoing(status) {
			return false, ""
		}
		return true, strings.TrimSuffix(status.Reason+": "+strings.TrimSpace(status.Message), ": ")
	case pod.DeletionTimestamp != nil:
		return false, ""
	case before.HadContainers && len(status.ContainerStatuses) == 0:
		return true, ""
	case census.IsMirror(pod):
		// A mirror also ends when someone removes or changes the manifest.
		return false, ""
	}
	// The replaced status has no conditions, so kubelet dates them anew when it next reports.
	wasReplaced := !before.Scheduled.IsZero() && !scheduled(pod).Equal(before.Scheduled)
	if census.IsActive(pod) {
		return wasReplaced && isEnding(status), ""
	}
	return wasReplaced || !canEnd(pod, status.Phase), ""
}

// isEnding reports whether kubelet has given the pod up, while its containers use their grace period.
func isEnding(status corev1.PodStatus) bool {
	return slices.ContainsFunc(status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.ContainersReady && (c.Reason == "PodFailed" || c.Reason == "PodCompleted")
	})
}

// isOwnDoing reports whether any kubelet would have failed the pod: for its deadline,
// or for using more storage than its own limit.
func isOwnDoing(status corev1.PodStatus) bool {
	const evicted = "Evicted"
	isOverLimit := slices.ContainsFunc([]string{"Usage of EmptyDir volume", "ephemeral local storage usage exceeds", "exceeded its local ephemeral storage limit"},
		func(words string) bool { return strings.Contains(status.Message, words) })
	return status.Reason == "DeadlineExceeded" || status.Reason == evicted && isOverLimit
}

// canEnd reports whether the pod's restart policy lets it reach the phase by itself.
func canEnd(pod *corev1.Pod, phase corev1.PodPhase) bool {
	hasOwnPolicy := slices.ContainsFunc(pod.Spec.Containers, func(c corev1.Container) bool { return c.RestartPolicy != nil })
	policy := pod.Spec.RestartPolicy
	return hasOwnPolicy || policy == corev1.RestartPolicyNever || policy == corev1.RestartPolicyOnFailure && phase == corev1.PodSucceeded
}

// Pod is what a pod's status said before the restart.
type Pod struct {
	UID  types.UID `json:"uid"`
	Name string    `json:"name"`
	// Scheduled is the time of its PodScheduled condition.
	Scheduled time.Time `json:"scheduled,omitzero"`
	// HadContainers says that the status listed its containers.
	HadContainers bool `json:"hadContainers,omitempty"`
	// Lost says that the new kubelet has failed it, and Why is kubelet's reason, if it gave one.
	// They are kept because a controller soon deletes such a pod.
	Lost bool   `json:"lost,omitempty"`
	Why  string `json:"why,omitempty"`
}
