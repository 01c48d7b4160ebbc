package reconciler

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/view"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// handOverCPUSets keeps each wired pod's annotations equal to its Node's settings.
// It restarts nothing.
func (p *pass) handOverCPUSets(ctx context.Context) {
	for _, pod := range p.pods {
		if !handover.IsWired(pod.Spec) || pod.Node == "" || !pod.IsActive() {
			continue
		}
		node, _ := p.cluster.Fleet.Node(pod.Node)
		state, message := p.handOver(ctx, pod, node)
		if state == v1alpha1.NeedsRestart {
			p.status.NeedRestart++
		}
		if state != "" {
			p.status.ComputePods = append(p.status.ComputePods, v1alpha1.ComputePodStatus{Name: pod.Name, Node: pod.Node, State: state, Message: message})
		}
	}
}

func countWired(objects []view.Object) int {
	count := 0
	for _, o := range objects {
		if ds, isDaemonSet := o.Object.(*appsv1.DaemonSet); isDaemonSet && handover.IsWired(&ds.Spec.Template.Spec) {
			count++
		}
	}
	return count
}

// listUnwired finds the nova-compute pods that take no notice of their Node's sets.
func (p *pass) listUnwired(objects []view.Object, asked v1alpha1.Spec) {
	remedy := "set novaCPUSets: true in the policy"
	if asked.NovaCPUSets {
		remedy = "unless its DaemonSet is being rolled out or status.workloads says that it waits, use kubectl rollout restart on that, and delete the pod if that does not replace it"
	}
	for _, pod := range p.pods {
		if !workload.IsCompute(pod) || !pod.IsActive() || handover.IsWired(pod.Spec) {
			continue
		}
		node, _ := p.cluster.Fleet.Node(pod.Node)
		hasOwnSets := slices.ContainsFunc(objects, func(o view.Object) bool {
			return metav1.IsControlledBy(pod, o) && workload.HasOwnCPUSets(o.GetAnnotations())
		})
		if (node.HasCPUs() || node.Withdrawn) && !hasOwnSets {
			p.status.ComputePods = append(p.status.ComputePods, v1alpha1.ComputePodStatus{
				Name: pod.Name, Node: node.Name, State: v1alpha1.NotWired,
				Message: "it does not take its Node's CPU sets, and may offer every CPU; " + remedy,
			})
		}
	}
}

// handOver returns no state for a pod that is as it should be.
func (p *pass) handOver(ctx context.Context, pod *podinfo.Pod, node fleet.Node) (state v1alpha1.ComputeState, message string) {
	cpus := node.CPUs
	if node.Withdrawn {
		cpus = handover.None()
	} else if !node.HasCPUs() {
		// A source that has gone missing or bad is no reason to change anything.
		return v1alpha1.NoCPUSets, "its Node has no usable annotation " + nodeapi.NovaAnnotation + "; check the agent there"
	}
	wanted := handover.SettingsFor(pod, cpus, node.Memory)
	if err := p.annotate(ctx, pod, wanted); err != nil {
		p.retry = true
		return v1alpha1.NoCPUSets, "handing over the sets failed, and will be tried again: " + err.Error()
	}
	running, isRunning := handover.Running(pod)
	switch {
	case isRunning && running.NovaCPUs != cpus:
		return v1alpha1.NeedsRestart, fmt.Sprintf("its Node now has dedicated %.200q and shared %.200q; delete the pod when it suits you", cpus.Dedicated, cpus.Shared)
	case isRunning && running != wanted:
		return v1alpha1.NeedsRestart, describeMemory(node) + "; delete the pod when it suits you"
	case node.Withdrawn:
		return v1alpha1.NoCPUSets, "its Node has no CPU left for Nova; give it a vm or vm-shared pool, or take nova-compute off it"
	case node.SplitsMemory() && !handover.IsMemoryWired(pod.Spec):
		return v1alpha1.MemoryNotWired, "it does not take its Node's memory settings, and may offer the pods' memory to guests; take novaMemory: false out of the policy if it is there, and use kubectl rollout restart on its DaemonSet"
	}
	return "", ""
}

func describeMemory(node fleet.Node) string {
	if !node.SplitsMemory() {
		return "its Node no longer splits its memory"
	}
	return fmt.Sprintf("its Node now has reserved_host_memory_mb %d and reserved_huge_pages %.200q", node.Memory.ReservedMB, strings.Join(node.Memory.PageValues(), " "))
}

func (p *pass) annotate(ctx context.Context, pod *podinfo.Pod, s handover.Settings) error {
	annotations := handover.Annotate(pod, s)
	if maps.Equal(annotations, pod.Annotations) {
		return nil
	}
	updated := pod.Stub()
	updated.Annotations = annotations
	log.FromContext(ctx).Info("Handing over CPU sets", "namespace", pod.Namespace, "pod", pod.Name, "dedicated", s.Dedicated, "shared", s.Shared, "memory", s.MemoryConf)
	// The lock keeps a container that has just started from being overlooked.
	return client.IgnoreNotFound(p.client.Patch(ctx, updated, client.MergeFromWithOptions(pod.Stub(), client.MergeFromWithOptimisticLock{})))
}
