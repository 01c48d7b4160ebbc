package responder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

const bindRestartRole = "bind the ClusterRole nova-workload-controller-restart in this namespace, as in examples/nova/unattended.yaml"

// restart deletes the pod that the Node names. It looks only among the Node's own wired
// pods, so any other UID is as good as that of a pod which has been replaced.
func (c consultation) restart(ctx context.Context, node fleet.Node) error {
	i := slices.IndexFunc(c.pods[node.Name], func(pod *podinfo.Pod) bool {
		return string(pod.UID) == node.Handover.RestartPod && pod.Bound
	})
	if i < 0 {
		return nil
	}
	pod := c.pods[node.Name][i]
	switch {
	case !node.HasCPUs():
		return errors.New("the Node has no CPU sets, so a new nova-compute pod would not start; give it a vm or vm-shared pool")
	case handover.Given(pod) != handover.SettingsFor(pod, node.CPUs, node.Memory):
		return fmt.Errorf("pod %s has not been given the Node's settings yet", pod.Name)
	}
	if err := c.checkReplacement(ctx, node, pod); err != nil {
		return err
	}
	// OpenStack may have taken long to answer.
	if now, _ := c.view.Fleet().Node(node.Name); now.Handover != node.Handover || now.CPUs != node.CPUs || now.Memory != node.Memory {
		return errors.New("the Node's handover has just changed")
	}
	if err := c.limit.check(node.Name, pod.UID, 1, c.now()); err != nil {
		return err
	}
	c.limit.note(node.Name, pod.UID, c.now())
	log.FromContext(ctx).Info("Deleting nova-compute, as its Node asks", "namespace", c.namespace, "pod", pod.Name, "node", node.Name)
	return c.delete(ctx, pod)
}

// rehearseRestart finds what would keep restart from deleting the Node's pod.
func (c consultation) rehearseRestart(ctx context.Context, node fleet.Node) error {
	for _, pod := range c.pods[node.Name] {
		if err := c.limit.check(node.Name, pod.UID, restartsPerHandover, c.now()); err != nil {
			return err
		}
		if err := c.checkReplacement(ctx, node, pod); err != nil {
			return err
		}
		if err := c.delete(ctx, pod, client.DryRunAll); err != nil {
			return err
		}
	}
	return nil
}

// delete leaves the pod its own grace period.
func (c consultation) delete(ctx context.Context, pod *podinfo.Pod, options ...client.DeleteOption) error {
	err := c.client.Delete(ctx, pod.Stub(), append(options, client.Preconditions{UID: &pod.UID})...)
	switch {
	case err == nil || apierrors.IsNotFound(err):
		return nil
	case apierrors.IsForbidden(err):
		return fmt.Errorf("the controller may not delete pod %s; %s. The API server said: %w", pod.Name, bindRestartRole, err)
	}
	return fmt.Errorf("deleting pod %s failed: %w", pod.Name, err)
}

// checkReplacement makes sure that a new pod would come, and would be like this one.
func (c consultation) checkReplacement(ctx context.Context, node fleet.Node, pod *podinfo.Pod) error {
	ds := c.ownerOf(pod)
	if ds == nil || ds.DeletionTimestamp != nil || !workload.IsCompute(pod) {
		return fmt.Errorf("pod %s does not belong to a nova-compute DaemonSet that would replace it; restart it yourself", pod.Name)
	}
	for _, taint := range node.Taints {
		tolerated := slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool {
			return t.ToleratesTaint(log.FromContext(ctx), &taint, true)
		})
		if !tolerated && taint.Effect != corev1.TaintEffectPreferNoSchedule {
			return fmt.Errorf("pod %s would not be replaced, because it does not tolerate its Node's taint %s; remove the taint, or have DaemonSet %s tolerate it", pod.Name, taint.ToString(), ds.Name)
		}
	}
	madeFrom, err := c.templateOf(ctx, ds, pod)
	if err != nil {
		return err
	}
	if !equality.Semantic.DeepEqual(madeFrom, ds.Spec.Template) {
		return fmt.Errorf("the template of DaemonSet %s has changed since pod %s was made, and a restart would bring that change along; finish or undo that rollout, or delete the pod yourself", ds.Name, pod.Name)
	}
	return nil
}

// templateOf returns the template that a pod was made from. The template's generation
// would not do: it also grows when a change is undone.
func (c consultation) templateOf(ctx context.Context, ds *appsv1.DaemonSet, pod *podinfo.Pod) (corev1.PodTemplateSpec, error) {
	var (
		revision appsv1.ControllerRevision
		saved    appsv1.DaemonSet
	)
	name := ds.Name + "-" + pod.Labels[appsv1.DefaultDaemonSetUniqueLabelKey]
	err := c.client.Get(ctx, client.ObjectKey{Namespace: ds.Namespace, Name: name}, &revision)
	if err == nil {
		err = json.Unmarshal(revision.Data.Raw, &saved)
	}
	switch {
	case apierrors.IsForbidden(err):
		return corev1.PodTemplateSpec{}, errors.New("the controller lacks the rights to restart nova-compute; " + bindRestartRole)
	case err != nil:
		return corev1.PodTemplateSpec{}, fmt.Errorf("it is unknown whether a restart would change pod %s: %w; delete the pod yourself", pod.Name, err)
	}
	return saved.Spec.Template, nil
}
