package workload

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// RecordAnnotation holds what the controller added to a workload. It is on the
// workload and not on its template, so writing it restarts nothing.
const RecordAnnotation = nodeapi.Domain + "/applied"

const recordVersion = 1

type change[T comparable] struct {
	Was T `json:"was,omitzero"`
	Set T `json:"set"`
}

// record is stored on users' objects: a change that an older controller would
// misread needs a new recordVersion.
type record struct {
	Version int `json:"version"`
	// Immediate outlives the policy, so that deleting one needs no finalizer.
	Immediate bool `json:"immediate,omitempty"`

	PriorityClass priorityChange               `json:"priorityClassName,omitzero"`
	RuntimeClass  change[*string]              `json:"runtimeClassName,omitzero"`
	Tolerations   []change[*corev1.Toleration] `json:"tolerations,omitempty"`
	OpenTaintKeys []string                     `json:"openTaintKeys,omitempty"`
	Limits        resourceChanges              `json:"limits,omitempty"`
	Requests      resourceChanges              `json:"requests,omitempty"`
	RequiredPools []string                     `json:"requiredPools,omitempty"`
	CPUSets       bool                         `json:"cpuSets,omitempty"`
	Memory        bool                         `json:"memory,omitempty"`
	JobLabels     map[string]string            `json:"jobLabels,omitempty"`
}

func readRecord(w Workload) (record, error) {
	var r record
	text, ok := w.Meta.Annotations[RecordAnnotation]
	if ok && (json.Unmarshal([]byte(text), &r) != nil || r.Version != recordVersion) {
		return record{}, fmt.Errorf("annotation %s is damaged or from a newer controller; upgrade the controller, or remove the annotation to keep the workload's fields as its own", RecordAnnotation)
	}
	return r, nil
}

func (r record) writeTo(w *Workload) {
	if reflect.DeepEqual(r, record{Version: r.Version, Immediate: r.Immediate}) {
		delete(w.Meta.Annotations, RecordAnnotation)
		return
	}
	r.Version = recordVersion
	text, _ := json.Marshal(r) // No field of a record can fail to encode.
	metav1.SetMetaDataAnnotation(&w.Meta, RecordAnnotation, string(text))
}

// hasMoreThanWiring reports whether the template got anything but what gives nova-compute its settings.
func (r record) hasMoreThanWiring() bool {
	isOthers := func(c change[*corev1.Toleration]) bool {
		return c.Set != nil && !slices.Contains(agentsTaints(), c.Set.Key)
	}
	hasClass := r.PriorityClass.Set != "" || r.RuntimeClass.Set != nil
	return hasClass || len(r.Limits)+len(r.Requests)+len(r.RequiredPools) > 0 || slices.ContainsFunc(r.Tolerations, isOthers)
}

// undo returns w as its author wrote it. A field that someone has changed
// since it was recorded is theirs, and stays.
func (r record) undo(w Workload) Workload {
	w = w.clone()
	spec := &w.Template.Spec
	undoPriorityClass(spec, r.PriorityClass)
	undoRuntimeClass(spec, r.RuntimeClass)
	undoTolerations(spec, r.Tolerations)
	if container := manager(spec); container != nil {
		undoResources(container.Resources.Limits, r.Limits)
		undoResources(container.Resources.Requests, r.Requests)
	}
	for _, role := range r.RequiredPools {
		undoRequirement(spec, role)
	}
	if r.CPUSets {
		handover.Unwire(spec)
	}
	if r.Memory {
		handover.UnwireMemory(spec)
	}
	undoJobLabels(&w, r.JobLabels)
	return w
}
