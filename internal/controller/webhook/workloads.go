// Package webhook answers admission requests. It is the only place where the
// controller changes a workload: what admission adds belongs to no field
// manager, so Helm and server-side apply neither strip it nor conflict with it.
package webhook

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/metrics"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/podinfo"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// deadline is short of the 2 s in the webhook configuration, so that the user
// gets a warning and not silence.
const deadline = 1500 * time.Millisecond

// View is what the webhook reads.
type View interface {
	Ready() error
	Policies(ctx context.Context, namespace string) ([]v1alpha1.NovaWorkloadPolicy, error)
	Cluster(ctx context.Context, namespace string) (workload.Cluster, error)
	Job(ctx context.Context, namespace, name string) (*batchv1.Job, error)
}

// Workloads admits workloads and pods. It never refuses one.
type Workloads struct {
	View    View
	Metrics *metrics.Metrics
}

// Handle implements admission.Handler.
func (h Workloads) Handle(ctx context.Context, req admission.Request) admission.Response {
	kind, ok := workload.KindOf(metav1.GroupVersion{Group: req.Kind.Group, Version: req.Kind.Version}.String(), req.Kind.Kind)
	if !ok || kind == workload.Pod && req.Operation != admissionv1.Create {
		return admission.Allowed("")
	}
	ctx, cancel := context.WithTimeout(ctx, deadline)
	defer cancel()
	response, err := h.respond(ctx, kind, req)
	result := "unchanged"
	if err != nil {
		log.FromContext(ctx).Error(err, "Admitting unchanged")
		result, response = "failed", admission.Allowed("").WithWarnings("the policy was not applied: "+err.Error())
	} else if len(response.Patches) > 0 {
		result = "changed"
	}
	h.Metrics.Admitted(string(kind), result)
	for i, text := range response.Warnings {
		response.Warnings[i] = fmt.Sprintf("%s: %s %q: %s", v1alpha1.Kind, kind, req.Name, text)
	}
	return response
}

func (h Workloads) respond(ctx context.Context, kind workload.Kind, req admission.Request) (admission.Response, error) {
	w, err := workload.Decode(kind, req.Object.Raw)
	if err != nil || w.Meta.DeletionTimestamp != nil {
		return admission.Allowed(""), err
	}
	var old *workload.Workload
	if req.Operation == admissionv1.Update {
		decoded, err := workload.Decode(kind, req.OldObject.Raw)
		if err != nil {
			return admission.Response{}, err
		}
		old = &decoded
	}
	a, err := h.decide(ctx, req.Namespace, old, w)
	if err != nil {
		// Even with no decision, applying a manifest again must not roll pods.
		held, _ := workload.Hold(old, w)
		if workload.Equal(held, w) {
			return admission.Response{}, err
		}
		a = workload.Admission{Result: workload.Result{Workload: held, Warnings: []string{"kept as it was: " + err.Error()}}}
	}
	warnings := slices.Concat(a.Withheld, a.Warnings)
	if len(a.Deferred) > 0 {
		warnings = append(warnings, "a change to "+strings.Join(a.Deferred, ", ")+" waits for a write that replaces the pods")
	}
	response, err := patch(w, a.Workload)
	return response.WithWarnings(warnings...), err
}

// patch compares two partial views, so it drops no field that is unknown here.
func patch(from, to workload.Workload) (admission.Response, error) {
	// Comparing JSON is most of a request's time, so the bulky parts stay out of
	// it unless they changed.
	from.Meta.ManagedFields, to.Meta.ManagedFields = nil, nil
	a, b := &from.Template.Spec, &to.Template.Spec
	omitIfEqual(&a.Containers, &b.Containers)
	omitIfEqual(&a.InitContainers, &b.InitContainers)
	omitIfEqual(&a.Volumes, &b.Volumes)
	omitIfEqual(&a.Affinity, &b.Affinity)
	omitIfEqual(&from.Template.ObjectMeta, &to.Template.ObjectMeta)
	omitIfEqual(&from.Meta.Labels, &to.Meta.Labels)
	omitIfEqual(&from.Selector, &to.Selector)
	before, err := from.MarshalJSON()
	if err != nil {
		return admission.Response{}, err
	}
	after, err := to.MarshalJSON()
	if err != nil {
		return admission.Response{}, err
	}
	return admission.PatchResponseFromRaw(before, after), nil
}

func omitIfEqual[T any](a, b *T) {
	if reflect.DeepEqual(a, b) {
		var zero T
		*a, *b = zero, zero
	}
}

func (h Workloads) decide(ctx context.Context, namespace string, old *workload.Workload, w workload.Workload) (workload.Admission, error) {
	if err := h.View.Ready(); err != nil {
		return workload.Admission{}, err
	}
	cluster, err := h.View.Cluster(ctx, namespace)
	if err != nil {
		return workload.Admission{}, err
	}
	resources, err := h.View.Policies(ctx, namespace)
	if err != nil {
		return workload.Admission{}, err
	}
	if w.Kind == workload.Pod && handover.IsWired(&w.Template.Spec) {
		return h.admitComputePod(ctx, namespace, w, resources, cluster)
	}
	p, err := policy.Acting(resources)
	if err != nil {
		return workload.Admission{}, invalid(resources[0])
	}
	if w.Kind != workload.Pod {
		return workload.Admit(old, w, p, cluster)
	}
	result, err := h.admitPod(ctx, namespace, w, p, cluster)
	return workload.Admission{Result: result}, err
}

func invalid(resource v1alpha1.NovaWorkloadPolicy) error {
	return fmt.Errorf("the policy %q is invalid; see its status", resource.Name)
}

// admitComputePod gives a wired pod its settings and its answer, even if the policy has gone or is invalid.
func (h Workloads) admitComputePod(ctx context.Context, namespace string, pod workload.Workload, resources []v1alpha1.NovaWorkloadPolicy, cluster workload.Cluster) (workload.Admission, error) {
	result := workload.Result{Workload: pod}
	p, err := policy.Acting(resources)
	if err != nil {
		result.Warnings = []string{invalid(resources[0]).Error()}
	} else if result, err = h.admitPod(ctx, namespace, pod, p, cluster); err != nil {
		return workload.Admission{}, err
	}
	meta := result.Workload.Meta.DeepCopy()
	created := podinfo.Of(&corev1.Pod{ObjectMeta: *meta, Spec: pod.Template.Spec})
	node, _ := cluster.Fleet.Node(created.Node)
	if node.HasCPUs() {
		// The pod is to keep others' annotations too.
		created.Annotations = meta.Annotations
		meta.Annotations = handover.Annotate(created, handover.SettingsFor(created, node.CPUs, node.Memory))
	}
	if answer, due := handover.OfferOf(resources).FirstAnswer(node.Handover); due {
		metav1.SetMetaDataAnnotation(meta, nodeapi.AnswerAnnotation, nodeapi.Encode(answer))
	}
	result.Workload.Meta = *meta
	return workload.Admission{Result: result}, nil
}

func (h Workloads) admitPod(ctx context.Context, namespace string, pod workload.Workload, p *policy.Policy, cluster workload.Cluster) (workload.Result, error) {
	result := workload.Result{Workload: pod}
	if p != nil {
		result = workload.AdmitPod(pod, *p, cluster)
	}
	if owner := metav1.GetControllerOfNoCopy(&pod.Meta); owner != nil && !workload.Equal(pod, result.Workload) {
		job, err := h.View.Job(ctx, namespace, owner.Name)
		if err != nil {
			return workload.Result{}, err
		}
		if workload.IsFromCronJob(job) {
			result = workload.Result{Workload: pod}
		}
	}
	return result, nil
}
