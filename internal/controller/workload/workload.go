// Package workload is the pure function behind every entry to the controller:
// a workload, a policy and the cluster go in, and a workload comes out.
//
// Mutate is that function. Admit wraps it for a live cluster, where changes
// have to be undone later and must not restart pods by surprise.
//
// A value that the controller has added stays its own even if a manifest later names it, and a rollout undo can bring back
// additions of an earlier policy, which then count as the site's. A removed toleration whose key tolerateTaints lists can pass
// for that of a Node which has left, and stay until the template next changes.
package workload

import (
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "sigs.k8s.io/json"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
)

// Kind is a kind of workload.
type Kind string

// The kinds of workload.
const (
	CronJob     Kind = "CronJob"
	DaemonSet   Kind = "DaemonSet"
	Deployment  Kind = "Deployment"
	Job         Kind = "Job"
	Pod         Kind = "Pod"
	StatefulSet Kind = "StatefulSet"
)

// KindOf reports whether an object is a workload. Other API groups reuse the
// names of these kinds.
func KindOf(apiVersion, kind string) (Kind, bool) {
	switch apiVersion + " " + kind {
	case "apps/v1 DaemonSet", "apps/v1 Deployment", "apps/v1 StatefulSet", "batch/v1 CronJob", "batch/v1 Job", "v1 Pod":
		return Kind(kind), true
	}
	return "", false
}

// Workload is the part of an object that a policy reads or changes, in one
// shape for all kinds.
type Workload struct {
	Kind Kind
	Meta metav1.ObjectMeta
	// Selector finds the pods of a DaemonSet, Deployment or StatefulSet.
	Selector *metav1.LabelSelector
	// JobMeta is the metadata of a CronJob's job template.
	JobMeta metav1.ObjectMeta
	// Template is the pod template, or a Pod's own labels and spec.
	Template corev1.PodTemplateSpec
}

// FromPod returns a Pod as a workload.
func FromPod(meta metav1.ObjectMeta, spec *corev1.PodSpec) Workload {
	return Workload{Kind: Pod, Meta: meta, Template: corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: meta.Labels},
		Spec:       *spec,
	}}
}

func (w Workload) String() string { return fmt.Sprintf("%s %q", w.Kind, w.Meta.Name) }

func (w Workload) clone() Workload {
	w.Meta, w.JobMeta, w.Template = *w.Meta.DeepCopy(), *w.JobMeta.DeepCopy(), *w.Template.DeepCopy()
	return w
}

// jobMeta returns the metadata that a Job's labels go in, or nil.
func (w *Workload) jobMeta() *metav1.ObjectMeta {
	switch w.Kind {
	case Job:
		return &w.Meta
	case CronJob:
		return &w.JobMeta
	default:
		return nil
	}
}

type object[Spec corev1.PodSpec | templateSpec | cronSpec] struct {
	Metadata metav1.ObjectMeta `json:"metadata"`
	Spec     Spec              `json:"spec"`
}

type templateSpec struct {
	Selector *metav1.LabelSelector  `json:"selector,omitempty"`
	Template corev1.PodTemplateSpec `json:"template"`
}

type cronSpec struct {
	JobTemplate struct {
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     templateSpec      `json:"spec"`
	} `json:"jobTemplate"`
}

// Decode reads a workload from an object's JSON.
func Decode(kind Kind, data []byte) (Workload, error) {
	switch kind {
	case Pod:
		var o object[corev1.PodSpec]
		err := kjson.UnmarshalCaseSensitivePreserveInts(data, &o)
		return FromPod(o.Metadata, &o.Spec), err
	case CronJob:
		var o object[cronSpec]
		err := kjson.UnmarshalCaseSensitivePreserveInts(data, &o)
		job := o.Spec.JobTemplate
		return Workload{Kind: kind, Meta: o.Metadata, JobMeta: job.Metadata, Template: job.Spec.Template}, err
	default:
		var o object[templateSpec]
		err := kjson.UnmarshalCaseSensitivePreserveInts(data, &o)
		return Workload{Kind: kind, Meta: o.Metadata, Selector: o.Spec.Selector, Template: o.Spec.Template}, err
	}
}

// CheckQuantities finds a quantity that would keep Decode busy for minutes. It is for
// JSON that has not been through the API server.
func CheckQuantities(kind Kind, data []byte) error {
	switch kind {
	case Pod:
		return quantity.CheckJSON[object[corev1.PodSpec]](data)
	case CronJob:
		return quantity.CheckJSON[object[cronSpec]](data)
	default:
		return quantity.CheckJSON[object[templateSpec]](data)
	}
}

// MarshalJSON puts the fields where the object has them. The result is never
// the whole object: apply the difference between two results to the original.
func (w Workload) MarshalJSON() ([]byte, error) {
	switch w.Kind {
	case Pod:
		return json.Marshal(object[corev1.PodSpec]{w.Meta, w.Template.Spec})
	case CronJob:
		o := object[cronSpec]{Metadata: w.Meta}
		o.Spec.JobTemplate.Metadata, o.Spec.JobTemplate.Spec.Template = w.JobMeta, w.Template
		return json.Marshal(o)
	default:
		return json.Marshal(object[templateSpec]{w.Meta, templateSpec{w.Selector, w.Template}})
	}
}
