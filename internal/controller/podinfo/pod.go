// Package podinfo is what the controller knows about a pod. A namespace has pods by the
// thousand, and even an empty corev1.Pod takes more than a kilobyte.
package podinfo

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// ComputeContainer is the chart's name for the container that runs Nova.
const ComputeContainer = "nova-compute"

// Pod is one pod, as far as the controller's work can depend on it. Its maps, slices
// and Spec may be shared with other pods, and must not be changed.
type Pod struct {
	// ObjectMeta has the pod's identity, labels, controller and time of deletion,
	// and this project's annotations.
	metav1.ObjectMeta
	// Spec has what a policy reads or sets, and the containers' names.
	Spec *corev1.PodSpec
	// Node is the Node that the pod is on or, for a DaemonSet's pod that is not
	// bound yet, the only Node that its affinity admits. It is "" otherwise.
	Node string
	// Bound says that the pod is on Node.
	Bound bool
	// Finished says that the pod will never run again.
	Finished bool
	// ComputeID is the id of the ComputeContainer while that runs.
	ComputeID string
}

// Of returns what matters of a pod.
func Of(pod *corev1.Pod) *Pod {
	p := &Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID, ResourceVersion: pod.ResourceVersion,
			DeletionTimestamp: pod.DeletionTimestamp, Labels: pod.Labels,
		},
		Spec:      trimSpec(&pod.Spec),
		Node:      nodeOf(&pod.Spec),
		Bound:     pod.Spec.NodeName != "",
		Finished:  pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed,
		ComputeID: computeID(&pod.Status),
	}
	for key, value := range pod.Annotations {
		if strings.HasPrefix(key, nodeapi.Domain+"/") {
			metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value)
		}
	}
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		p.OwnerReferences = []metav1.OwnerReference{*owner}
		if owner.Kind == "DaemonSet" {
			// It names the pod's Node, and so would keep the pods from sharing a Spec.
			p.Spec.Affinity = nil
		}
	}
	return p
}

// IsActive reports whether the pod is neither finished nor on its way out.
func (p *Pod) IsActive() bool { return p.DeletionTimestamp == nil && !p.Finished }

// Stub returns an object that names the pod in a request to the API server.
func (p *Pod) Stub() *corev1.Pod { return &corev1.Pod{ObjectMeta: *p.DeepCopy()} }

func trimSpec(spec *corev1.PodSpec) *corev1.PodSpec {
	out := &corev1.PodSpec{
		PriorityClassName: spec.PriorityClassName, RuntimeClassName: spec.RuntimeClassName, Tolerations: spec.Tolerations,
		HostNetwork: spec.HostNetwork, HostPID: spec.HostPID, HostIPC: spec.HostIPC,
		InitContainers: trimContainers(spec.InitContainers), Containers: trimContainers(spec.Containers),
	}
	if required := requiredNodes(spec); required != nil {
		out.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: required}}
	}
	return out
}

func trimContainers(containers []corev1.Container) []corev1.Container {
	out := make([]corev1.Container, len(containers))
	for i, c := range containers {
		out[i].Name = c.Name
		if c.SecurityContext != nil && c.SecurityContext.Privileged != nil {
			out[i].SecurityContext = &corev1.SecurityContext{Privileged: c.SecurityContext.Privileged}
		}
	}
	return out
}

func requiredNodes(spec *corev1.PodSpec) *corev1.NodeSelector {
	if spec.Affinity == nil || spec.Affinity.NodeAffinity == nil {
		return nil
	}
	return spec.Affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func nodeOf(spec *corev1.PodSpec) string {
	required := requiredNodes(spec)
	if spec.NodeName != "" || required == nil || len(required.NodeSelectorTerms) != 1 {
		return spec.NodeName
	}
	for _, f := range required.NodeSelectorTerms[0].MatchFields {
		if f.Key == metav1.ObjectNameField && f.Operator == corev1.NodeSelectorOpIn && len(f.Values) == 1 {
			return f.Values[0]
		}
	}
	return ""
}

func computeID(status *corev1.PodStatus) string {
	for _, s := range status.ContainerStatuses {
		if s.Name == ComputeContainer && s.State.Running != nil {
			return s.ContainerID
		}
	}
	return ""
}
