package lab

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Pod returns a busybox pod in the default namespace that requests this much
// CPU, for a test to change before StartPod.
func Pod(name, cpu string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: metav1.NamespaceDefault},
		Spec: corev1.PodSpec{
			Containers: []corev1.Container{{
				Name:            "main",
				Image:           BusyboxImage,
				ImagePullPolicy: corev1.PullNever,
				Resources: corev1.ResourceRequirements{
					Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)},
				},
			}},
		},
	}
}

// GuaranteedPod is Pod with limits that equal its requests, so that a static CPU
// manager pins it if cpus is a whole number.
func GuaranteedPod(name, cpus string) *corev1.Pod {
	pod := Pod(name, cpus)
	resources := &pod.Spec.Containers[0].Resources
	resources.Requests[corev1.ResourceMemory] = resource.MustParse("64Mi")
	resources.Limits = resources.Requests.DeepCopy()
	return pod
}

// RunPod starts Pod(name, cpu).
func (n *Node) RunPod(t testing.TB, name, cpu string) *corev1.Pod {
	t.Helper()
	return n.StartPod(t, Pod(name, cpu))
}

// StartPod creates a pod and returns it once it is Ready.
func (n *Node) StartPod(t testing.TB, pod *corev1.Pod) *corev1.Pod {
	t.Helper()
	pods := n.Cluster.Client().CoreV1().Pods(pod.Namespace)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	created, err := pods.Create(ctx, pod, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	n.vm.Await(t, "pod "+created.Name+" to be Ready", patience, func(ctx context.Context) error {
		if pod, err = pods.Get(ctx, created.Name, metav1.GetOptions{}); err != nil {
			return err
		}
		if pod.Status.Phase == corev1.PodFailed {
			t.Fatalf("pod %s failed: %s: %s", pod.Name, pod.Status.Reason, pod.Status.Message)
		}
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
				return nil
			}
		}
		return fmt.Errorf("status: %s", &pod.Status)
	})
	return pod
}

// BusyPIDs is a script that prints the processes of the pods that MakeBusy has changed.
const BusyPIDs = "pgrep -f '^sh -c .*while :; do :; done'"

// MakeBusy has a pod use all the CPU time that it gets.
func MakeBusy(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Containers[0].Command = []string{"sh", "-c", "trap 'exit 0' TERM; while :; do :; done"}
	return pod
}
