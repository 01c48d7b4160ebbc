package view

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
)

// cachedNode and cachedPod are what the informers hold in place of Nodes and pods, which
// come by the thousand. Neither ever changes, so each is its own copy. Only an
// informer's handlers can read them: a cache's Get and List expect the API's types.
type (
	cachedNode struct {
		metav1.ObjectMeta
		node fleet.Node
	}
	cachedPod struct{ *podinfo.Pod }
)

func (*cachedNode) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (n *cachedNode) DeepCopyObject() runtime.Object { return n }

func (cachedPod) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (p cachedPod) DeepCopyObject() runtime.Object { return p }

// trimmer cuts the objects of one cache down to what the controller reads.
type trimmer struct {
	// held has the pods that the cache holds already.
	held *podIndex

	labels shared[map[string]string]
	owners shared[[]metav1.OwnerReference]
	specs  shared[*corev1.PodSpec]
}

func newTrimmer(held *podIndex) trimmer {
	return trimmer{held, newShared[map[string]string](), newShared[[]metav1.OwnerReference](), newShared[*corev1.PodSpec]()}
}

// trim may change its argument. What it has returned once passes through unchanged.
func (t trimmer) trim(item runtime.Object) runtime.Object {
	switch object := item.(type) {
	case *cachedNode, cachedPod:
		return item
	case *corev1.Node:
		return t.node(object)
	case *corev1.Pod:
		return t.pod(object)
	// A workload's status follows the readiness of its pods, and decides nothing here.
	case *appsv1.DaemonSet:
		object.Status = appsv1.DaemonSetStatus{}
	case *appsv1.Deployment:
		object.Status = appsv1.DeploymentStatus{}
	case *appsv1.StatefulSet:
		object.Status = appsv1.StatefulSetStatus{}
	case *batchv1.CronJob:
		object.Status = batchv1.CronJobStatus{}
	case *batchv1.Job:
		object.Status = batchv1.JobStatus{}
	}
	if object, ok := item.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	return item
}

func (t trimmer) node(object *corev1.Node) *cachedNode {
	node := fleet.Parse(object)
	poolLabels := node.PoolLabels()
	node.Labels = t.labels.get(labels.FormatLabels(poolLabels), poolLabels)
	return &cachedNode{metav1.ObjectMeta{Name: object.Name, ResourceVersion: object.ResourceVersion}, node}
}

func (t trimmer) pod(object *corev1.Pod) cachedPod {
	// After a broken watch all pods are listed again, and would be in memory twice.
	if pod, ok := t.held.get(object.Name); ok && pod.ResourceVersion == object.ResourceVersion {
		return cachedPod{pod}
	}
	pod := podinfo.Of(object)
	pod.Labels = t.labels.get(labels.FormatLabels(pod.Labels), pod.Labels)
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		key, _ := owner.Marshal() // The API's own types always encode.
		pod.OwnerReferences = t.owners.get(string(key), pod.OwnerReferences)
	}
	key, _ := pod.Spec.Marshal()
	pod.Spec = t.specs.get(string(key), pod.Spec)
	return cachedPod{pod}
}
