package workload

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
)

// The controller reviews what it has kept of a pod, and only if ReachesPod says so.
func TestWhatIsKeptOfAPodIsEnoughToReviewIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, p := someWorkload(t), somePolicy(t)
		pod := &corev1.Pod{Spec: w.Template.Spec}
		pod.Labels = map[string]string{
			"application": rapid.SampledFrom([]string{"nova", "other"}).Draw(t, "application"),
			"component":   rapid.SampledFrom([]string{"test", "db-sync", "other"}).Draw(t, "component"),
		}
		pod.OwnerReferences = rapid.SampledFrom([][]metav1.OwnerReference{
			nil, {{APIVersion: "batch/v1", Kind: "Job", Controller: new(true)}}, {{APIVersion: "apps/v1", Kind: "DaemonSet", Controller: new(true)}},
		}).Draw(t, "owner")
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(rapid.Bool().Draw(t, "privileged"))}

		type review struct {
			Result
			Missed []string
		}
		reviewOf := func(meta metav1.ObjectMeta, spec *corev1.PodSpec) review {
			result := AdmitPod(FromPod(meta, spec), *p, vmCluster())
			missed := Differences(*spec, result.Workload.Template.Spec)
			result.Workload = Workload{}
			return review{result, missed}
		}
		var got review
		if kept := podinfo.Of(pod); ReachesPod(p.Pools, kept) {
			got = reviewOf(kept.ObjectMeta, kept.Spec)
		}
		same(t, "review", reviewOf(pod.ObjectMeta, &pod.Spec), got)
	})
}
