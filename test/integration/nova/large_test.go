//go:build integration

package nova_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	controllerfleet "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// This file has the objects of the benchmarks' large cluster.

// realSizeNode has node-feature-discovery's labels, all of the agent's annotations, and
// the conditions and 50 images that kubelet reports. No two have the same memory settings.
func realSizeNode(i int) *corev1.Node {
	node := &corev1.Node{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}, ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("compute-%d.cloud.example.com", i)}}
	withVMPool(node)
	tainted(node)
	node.Labels[corev1.LabelHostname], node.Labels["openstack-compute-node"] = node.Name, "enabled"
	for j := range 60 {
		node.Labels[fmt.Sprintf("feature.node.kubernetes.io/cpu-cpuid.FLAG%d", j)] = "true"
	}
	sets := nodeapi.NovaCPUs{Dedicated: "8-31,40-63,72-95,104-127", Shared: "4-7,36-39,68-71,100-103"}
	node.Annotations = map[string]string{
		nodeapi.PoolsAnnotation: nodeapi.Encode(nodeapi.Pools{
			"platform": {Role: "platform", CPUs: "0,32,64,96"}, "default": {Role: "default", CPUs: "1-3,33-35,65-67,97-99"},
			"vm": {Role: "vm", CPUs: sets.Dedicated}, "vm-shared": {Role: "vm-shared", CPUs: sets.Shared},
		}),
		nodeapi.NovaAnnotation: nodeapi.Encode(nodeapi.NovaSettings{NovaCPUs: sets, NovaMemory: nodeapi.NovaMemory{
			ReservedMB: int64(32768 + i), ReservedPages: "node:0,size:1048576,count:2 node:1,size:1048576,count:2",
		}}),
		nodeapi.ReservationAnnotation: nodeapi.Encode(nodeapi.Reservation{Total: "128", KubeReserved: "0", DefaultPool: "12", SystemReserved: "116"}),
		nodeapi.StatusAnnotation:      wordyStatus(0),
	}
	room := corev1.ResourceList{"cpu": resource.MustParse("128"), "memory": resource.MustParse("512Gi"), "hugepages-1Gi": resource.MustParse("64Gi"), "pods": resource.MustParse("110")}
	node.Status = corev1.NodeStatus{
		Capacity: room, Allocatable: room,
		Addresses: []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: node.Name}},
		NodeInfo:  corev1.NodeSystemInfo{MachineID: fmt.Sprintf("%032d", i), BootID: fmt.Sprintf("%036d", i), KubeletVersion: "v1.34.3", OSImage: "Debian GNU/Linux 12 (bookworm)"},
	}
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure, corev1.NodeNetworkUnavailable} {
		node.Status.Conditions = append(node.Status.Conditions, corev1.NodeCondition{
			Type: kind, Status: corev1.ConditionFalse, Reason: "KubeletHasNo" + string(kind), Message: "kubelet has sufficient resources available",
			LastHeartbeatTime: metav1.Now(), LastTransitionTime: metav1.Now(),
		})
	}
	for j := range 50 {
		image := fmt.Sprintf("registry.example.com/openstack/service-%d", j)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{image + "@sha256:" + strings.Repeat("0", 64), image + ":2026.1-ubuntu_noble"}, SizeBytes: 1 << 29,
		})
	}
	return node
}

// wordyStatus is an agent's status with 2 kB that the controller has no use for.
func wordyStatus(revision int) string {
	return fmt.Sprintf(`{"state":"Applied","reason":"","revision":"%d","warnings":[%q]}`, revision, strings.Repeat("word ", 410))
}

// corpusDaemonSet returns the first DaemonSet of a file of the corpus.
func corpusDaemonSet(b *testing.B, file string) string {
	manifests, err := os.ReadFile(tools.Corpus(b, "nova", file))
	check(b, err)
	for document := range strings.SplitSeq(string(manifests), "\n---\n") {
		if strings.Contains(document, "kind: DaemonSet") {
			return document
		}
	}
	b.Fatalf("%s has no DaemonSet", file)
	return ""
}

// realSizePod is what the DaemonSet controller, the API server and the webhook make of a template.
func realSizePod(ds *appsv1.DaemonSet, i int) *corev1.Pod {
	node, template := controllerfleet.Parse(realSizeNode(i)), ds.Spec.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	pod.Namespace, pod.Name, pod.Spec.NodeName = ds.Namespace, fmt.Sprintf("%s-%05d", ds.Name, i), node.Name
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(ds, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey], pod.Labels["pod-template-generation"] = "6d8f7c9b54", "1"
	pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node.Name}}}}},
	}}}
	for _, key := range []string{corev1.TaintNodeDiskPressure, corev1.TaintNodeMemoryPressure, corev1.TaintNodePIDPressure, corev1.TaintNodeUnschedulable, corev1.TaintNodeNetworkUnavailable} {
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule})
	}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: fmt.Sprintf("kube-api-access-%05d", i)})
	if info := podinfo.Of(pod); handover.IsWired(info.Spec) {
		info.Annotations = pod.Annotations
		pod.Annotations = handover.Annotate(info, handover.SettingsFor(info, node.CPUs, node.Memory))
	}
	return pod
}

// runningStatus is what kubelet reports of a pod that has started.
func runningStatus(pod *corev1.Pod) corev1.PodStatus {
	report := func(containers []corev1.Container, state corev1.ContainerState) (list []corev1.ContainerStatus) {
		for _, c := range containers {
			list = append(list, corev1.ContainerStatus{
				Name: c.Name, State: state, Ready: true, Image: c.Image, ImageID: c.Image + "@sha256:" + strings.Repeat("0", 64),
				ContainerID: fmt.Sprintf("containerd://%064s", string(pod.UID)+c.Name),
			})
		}
		return list
	}
	status := corev1.PodStatus{
		Phase: corev1.PodRunning, QOSClass: pod.Status.QOSClass, StartTime: new(metav1.Now()),
		InitContainerStatuses: report(pod.Spec.InitContainers, corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{Reason: "Completed"}}),
		ContainerStatuses:     report(pod.Spec.Containers, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}),
	}
	for _, kind := range []corev1.PodConditionType{corev1.PodScheduled, corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.ContainersReady, corev1.PodReady} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: kind, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	}
	return status
}
