//go:build integration

package nova_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

const (
	kubeletPace  = 100 * time.Millisecond
	crashBackoff = time.Second
	// overridesAnnotation stands for the Secret in which the chart gives one host more of nova.conf.
	overridesAnnotation = "example.com/nova.conf"
	// novaConf has the chart's ratio. This release of Nova defaults to 1.5.
	novaConf = "[DEFAULT]\nram_allocation_ratio = 1.0\n"
)

// computeKubelet plays kubelet for the nova-compute pod of one Node. The pod itself comes
// from the real DaemonSet controller and scheduler.
type computeKubelet struct {
	client          client.Client
	namespace, node string
	host            *novalab.Host
	t               *testing.T

	// pod has passed its init containers, and container counts its starts.
	pod       types.UID
	container int
	nextStart time.Time
	// files are those of the running container.
	files map[string]string
}

// runComputePods runs the host's nova-compute for the Node's pod until t ends. Each start
// takes the pod's annotations of that moment as its environment, and the files that show
// annotations are kept current. A start that fails is tried again, and a pod that is deleted
// goes away only once nova-compute has stopped.
func (n *space) runComputePods(t *testing.T, node string, host *novalab.Host) {
	k := &computeKubelet{client: n.client, namespace: n.namespace, node: node, host: host, t: t}
	ctx, done := t.Context(), make(chan struct{})
	t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		for ; ctx.Err() == nil; time.Sleep(kubeletPace) {
			if err := k.sync(ctx); client.IgnoreNotFound(err) != nil && ctx.Err() == nil {
				t.Logf("kubelet of %s: %v", node, err)
			}
		}
	}()
}

func (k *computeKubelet) sync(ctx context.Context) error {
	var list corev1.PodList
	err := k.client.List(ctx, &list, client.InNamespace(k.namespace),
		client.MatchingLabels{"application": "nova", "component": "compute"}, client.MatchingFields{"spec.nodeName": k.node})
	if err != nil {
		return err
	}
	isAlive := func(pod corev1.Pod) bool { return pod.UID == k.pod && pod.DeletionTimestamp == nil }
	if k.pod != "" && !slices.ContainsFunc(list.Items, isAlive) {
		if err := k.host.StopCompute(ctx); err != nil {
			return err
		}
		k.pod, k.nextStart = "", time.Time{}
	}
	for _, pod := range list.Items {
		if pod.DeletionTimestamp != nil {
			return k.client.Delete(ctx, &pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
		}
		if k.pod == "" && k.passesInit(pod) {
			k.pod = pod.UID
		}
		if pod.UID == k.pod {
			k.start(ctx, pod)
			return errors.Join(k.refreshFiles(pod), k.report(ctx, pod))
		}
	}
	return nil
}

// passesInit runs the controller's init containers. The chart's own need its image.
func (k *computeKubelet) passesInit(pod corev1.Pod) bool {
	return !slices.ContainsFunc(pod.Spec.InitContainers, func(c corev1.Container) bool {
		if c.Name != "nova-cpu-sets" && c.Name != "nova-memory" {
			return false
		}
		cmd, err := gateCommand(k.t, pod, c)
		return err != nil || cmd.Run() != nil
	})
}

// chartCommand returns what the chart's script runs. The chart began to name the config
// directory when it began to mount a volume there.
func chartCommand(pod corev1.Pod) novalab.Command {
	compute := pod.Spec.Containers[0]
	command := novalab.Command{
		Argv:   []string{"/usr/bin/python3", "/usr/bin/nova-compute"},
		Env:    environment(pod, compute),
		Cgroup: fakenode.PodCgroup(string(pod.UID)),
		Files:  annotationFiles(pod, compute),
	}
	for _, file := range []string{"/etc/nova/nova.conf", "/tmp/pod-shared/nova-console.conf", "/tmp/pod-shared/nova-libvirt.conf", "/tmp/pod-shared/nova-compute-fqdn.conf", "/tmp/pod-shared/nova-hypervisor.conf"} {
		command.Argv, command.Files[file] = append(command.Argv, "--config-file", file), "[DEFAULT]\n"
	}
	command.Files["/etc/nova/nova.conf"] = novaConf + pod.Annotations[overridesAnnotation]
	if slices.ContainsFunc(compute.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == "nova-etc-snippets" }) {
		command.Argv, command.Files[confDir+"/keystone.conf"] = append(command.Argv, "--config-dir", confDir), "[DEFAULT]\n"
	}
	return command
}

func (k *computeKubelet) start(ctx context.Context, pod corev1.Pod) {
	if k.host.PID() != 0 || time.Now().Before(k.nextStart) {
		return
	}
	k.container++
	command := chartCommand(pod)
	k.files = maps.Clone(command.Files)
	if err := k.host.StartCompute(ctx, command); err != nil {
		k.t.Logf("pod %s: %v", pod.Name, err)
		k.nextStart = time.Now().Add(crashBackoff)
	}
}

func (k *computeKubelet) refreshFiles(pod corev1.Pod) error {
	for name, text := range annotationFiles(pod, pod.Spec.Containers[0]) {
		if k.host.PID() == 0 || k.files[name] == text {
			continue
		}
		if err := k.host.ReplaceFile(name, text); err != nil {
			return err
		}
		k.files[name] = text
	}
	return nil
}

func (k *computeKubelet) report(ctx context.Context, pod corev1.Pod) error {
	status := corev1.ContainerStatus{Name: podinfo.ComputeContainer, ContainerID: fmt.Sprintf("containerd://%d", k.container), Ready: k.host.PID() != 0}
	if was := pod.Status.ContainerStatuses; len(was) == 1 && was[0].ContainerID == status.ContainerID && was[0].Ready == status.Ready {
		return nil
	}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()}
	if status.Ready {
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: metav1.Now()}
	} else {
		status.State.Waiting, ready.Status = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}, corev1.ConditionFalse
	}
	updated := pod.DeepCopy()
	updated.Status.Phase, updated.Status.Conditions, updated.Status.ContainerStatuses = corev1.PodRunning, []corev1.PodCondition{ready}, []corev1.ContainerStatus{status}
	return k.client.Status().Patch(ctx, updated, client.MergeFrom(&pod))
}
