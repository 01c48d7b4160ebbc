package reconciler

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/view"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
)

func (p *pass) syncWorkload(ctx context.Context, object view.Object) {
	if object.GetDeletionTimestamp() != nil {
		return
	}
	a, due, err := p.review(object)
	if err != nil {
		p.report(object.Kind, object.GetName(), v1alpha1.Skipped, err.Error())
		return
	}
	var outstanding []string
	if due {
		if err := p.resubmit(ctx, object); err != nil {
			p.retry, outstanding = true, append(outstanding, err.Error())
		}
	}
	if p.policy == nil || object.Kind == workload.Job && workload.IsFromCronJob(object) {
		return
	}
	if len(a.Deferred) > 0 {
		outstanding = append(outstanding, deferral(a.Deferred))
	}
	if object.Kind == workload.Job {
		outstanding = append(outstanding, p.missedPodsOf(object)...)
	}
	p.reportResult(a.Result, outstanding)
}

// review asks what the webhook would make of a write that changes nothing,
// and whether that differs from what is stored.
func (p *pass) review(object view.Object) (a workload.Admission, due bool, err error) {
	data, err := json.Marshal(object.Object)
	if err != nil {
		return a, false, err
	}
	w, err := workload.Decode(object.Kind, data)
	if err != nil {
		return a, false, err
	}
	a, err = workload.Admit(&w, w, p.policy, p.cluster)
	return a, !workload.Equal(w, a.Workload), err
}

// resubmit sends an empty patch, for the webhook to act on. Had the reconciler
// written the fields itself it would own them, and Helm 4 would conflict.
func (p *pass) resubmit(ctx context.Context, object view.Object) error {
	err := p.client.Patch(ctx, object.Object, client.RawPatch(types.MergePatchType, []byte("{}")))
	if err != nil {
		if client.IgnoreNotFound(err) == nil {
			return nil
		}
		return fmt.Errorf("the update was refused: %w", err)
	}
	if _, due, _ := p.review(object); due {
		return errors.New("the webhook did not act; check that the API server can reach the Service nova-workload-controller")
	}
	log.FromContext(ctx).Info("Updated workload", "kind", object.Kind, "namespace", object.GetNamespace(), "name", object.GetName())
	return nil
}

func deferral(fields []string) string {
	return fmt.Sprintf("a change to %s waits for the next change of the pod template; use kubectl rollout restart, or set rollout: Immediate", strings.Join(fields, ", "))
}

func (p *pass) missedPodsOf(job metav1.Object) []string {
	var names []string
	for _, pod := range p.pods {
		if metav1.IsControlledBy(pod, job) && !pod.Finished {
			if _, missed := p.reviewPod(pod); len(missed) > 0 {
				names = append(names, pod.Name)
			}
		}
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return []string{"pods change only at creation, and these were created without the policy: " + workload.Names(names)}
}

func (p *pass) checkBarePods() {
	for _, pod := range p.pods {
		if p.policy == nil || metav1.GetControllerOfNoCopy(pod) != nil || !workload.ReachesPod(p.policy.Pools, pod) {
			continue
		}
		switch result, missed := p.reviewPod(pod); {
		case len(missed) == 0:
			p.reportResult(result, nil)
		case pod.Finished:
			p.report(workload.Pod, pod.Name, v1alpha1.Skipped, "it ran without the policy's "+strings.Join(missed, ", ")+", and has finished")
		default:
			p.reportResult(result, []string{"it was created without the policy's " + strings.Join(missed, ", ") + ", and pods change only at creation; create it again"})
		}
	}
}

func (p *pass) reviewPod(pod *podinfo.Pod) (result workload.Result, missed []string) {
	result = workload.AdmitPod(workload.FromPod(pod.ObjectMeta, pod.Spec), *p.policy, p.cluster)
	return result, workload.Differences(*pod.Spec, result.Workload.Template.Spec)
}

// reportResult leaves out workloads that are neither Nova's nor the policy's concern.
func (p *pass) reportResult(r workload.Result, outstanding []string) {
	w := r.Workload
	switch outstanding = append(outstanding, r.Withheld...); {
	case len(outstanding) > 0:
		p.report(w.Kind, w.Meta.Name, v1alpha1.Pending, append(outstanding, r.Warnings...)...)
	case r.Asked:
		p.report(w.Kind, w.Meta.Name, v1alpha1.InEffect, r.Warnings...)
	case len(r.Warnings) > 0:
		p.report(w.Kind, w.Meta.Name, v1alpha1.Skipped, r.Warnings...)
	case policy.KeyOf(string(w.Kind), w.Template.Labels) != "":
		p.report(w.Kind, w.Meta.Name, v1alpha1.Skipped, "the policy gives it nothing")
	}
}
