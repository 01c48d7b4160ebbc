package workload

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// NodesOf returns the Nodes that run a pod that the selector matches.
func NodesOf(pods []*podinfo.Pod, selector labels.Selector) sets.Set[string] {
	nodes := sets.New[string]()
	for _, pod := range pods {
		if pod.Bound && !pod.Finished && selector.Matches(labels.Set(pod.Labels)) {
			nodes.Insert(pod.Node)
		}
	}
	return nodes
}

// IsCompute reports whether a pod belongs to a nova-compute DaemonSet.
func IsCompute(pod *podinfo.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && policy.KeyOf(owner.Kind, pod.Labels) == policy.ComputeKey
}

// ReachesPod reports whether AdmitPod can have anything to say about a pod, under a policy
// with these pool rules.
func ReachesPod(rules []v1alpha1.PoolRule, pod *podinfo.Pod) bool {
	kind, isAdmitted := keyKindOf(pod)
	if !isAdmitted {
		return false
	}
	key := policy.KeyOf(string(kind), pod.Labels)
	return key != "" || slices.ContainsFunc(rules, func(r v1alpha1.PoolRule) bool { return selects(r, key, pod.Labels) })
}

// keyKindOf returns the kind that decides a pod's key, and whether the pod is bare or a
// Job's. Other pods get all they need from their template.
func keyKindOf(pod metav1.Object) (Kind, bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil {
		return Pod, true
	}
	kind, _ := KindOf(owner.APIVersion, owner.Kind)
	return kind, kind == Job
}
