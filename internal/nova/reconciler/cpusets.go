package reconciler

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nova/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nova/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nova/workload"
)

// handOverCPUSets keeps each wired pod's annotations equal to its Node's sets.
// It restarts nothing.
func (p *pass) handOverCPUSets(ctx context.Context) {
	for _, pod := range p.pods {
		name := handover.NodeOf(&pod.Spec)
		if !handover.IsWired(&pod.Spec) || name == "" || pod.DeletionTimestamp != nil || workload.IsFinished(pod) {
			continue
		}
		report := func(state v1alpha1.ComputeState, message string) {
			p.status.ComputePods = append(p.status.ComputePods, v1alpha1.ComputePodStatus{Name: pod.Name, Node: name, State: state, Message: message})
		}
		node, _ := p.cluster.Fleet.Node(name)
		if !node.HasCPUs() {
			// The pod keeps any sets that it has. Without them, a restarted
			// container would offer every CPU of the host to guests.
			report(v1alpha1.NoCPUSets, "its Node has no usable CPU sets in the annotation "+nodeapi.NovaAnnotation+"; check the agent there")
			continue
		}
		if err := p.annotate(ctx, pod, node.CPUs); err != nil {
			p.retry = true
			report(v1alpha1.NoCPUSets, "handing over the sets failed, and will be tried again: "+err.Error())
		} else if running, ok := handover.Running(pod); ok && running != node.CPUs {
			p.status.NeedRestart++
			report(v1alpha1.NeedsRestart, fmt.Sprintf("its Node now has dedicated %.200q and shared %.200q; delete the pod when it suits you", node.CPUs.Dedicated, node.CPUs.Shared))
		}
	}
}

func (p *pass) annotate(ctx context.Context, pod *corev1.Pod, cpus nodeapi.NovaCPUs) error {
	annotations := handover.Annotate(pod, cpus)
	if maps.Equal(annotations, pod.Annotations) {
		return nil
	}
	updated := pod.DeepCopy()
	updated.Annotations = annotations
	log.FromContext(ctx).Info("Handing over CPU sets", "namespace", pod.Namespace, "pod", pod.Name, "dedicated", cpus.Dedicated, "shared", cpus.Shared)
	// The lock keeps a container that has just started from being overlooked.
	return client.IgnoreNotFound(p.client.Patch(ctx, updated, client.MergeFromWithOptions(pod, client.MergeFromWithOptimisticLock{})))
}
