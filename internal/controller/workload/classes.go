package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// priorityChange also holds the fields that the API server derives from the
// class. It refuses a pod on which they disagree with it.
type priorityChange struct {
	change[string]
	Priority         *int32                   `json:"priority,omitempty"`
	PreemptionPolicy *corev1.PreemptionPolicy `json:"preemptionPolicy,omitempty"`
}

func (m *mutation) setPriorityClass() {
	name, _ := m.chooseClass(m.policy.PriorityClassName, func(r rule) string { return r.PriorityClassName })
	name = m.existingClass("PriorityClass", name, m.history.record.PriorityClass.Set, m.cluster.PriorityClasses)
	if name == "" || name == m.spec.PriorityClassName {
		return
	}
	m.record.PriorityClass = priorityChange{change[string]{m.spec.PriorityClassName, name}, m.spec.Priority, m.spec.PreemptionPolicy}
	m.spec.PriorityClassName, m.spec.Priority, m.spec.PreemptionPolicy = name, nil, nil
}

func undoPriorityClass(spec *corev1.PodSpec, c priorityChange) {
	if c.Set != "" && spec.PriorityClassName == c.Set {
		spec.PriorityClassName = c.Was
		if spec.Priority == nil && spec.PreemptionPolicy == nil {
			spec.Priority, spec.PreemptionPolicy = c.Priority, c.PreemptionPolicy
		}
	}
}

func (m *mutation) setRuntimeClass() {
	name, ownKey := m.chooseClass(m.policy.RuntimeClassName, func(r rule) string { return r.RuntimeClassName })
	if access := hostAccess(m.spec); name != "" && access != "" {
		if !ownKey {
			m.warnf("runtime class %s is left out, since the pod %s; give it under the workload's own key to set it anyway", name, access)
			return
		}
		m.warnf("runtime class %s is set, but the pod %s, which a sandboxed runtime cannot serve", name, access)
	}
	name = m.existingClass("RuntimeClass", name, ptr.Deref(m.history.record.RuntimeClass.Set, ""), m.cluster.RuntimeClasses)
	if name == "" || name == ptr.Deref(m.spec.RuntimeClassName, "") {
		return
	}
	m.record.RuntimeClass = change[*string]{m.spec.RuntimeClassName, &name}
	m.spec.RuntimeClassName = &name
	if m.Workload.Kind == Pod {
		// The API server filled this in from the class that the pod came with.
		m.spec.Overhead = nil
	}
}

func undoRuntimeClass(spec *corev1.PodSpec, c change[*string]) {
	if c.Set != nil && ptr.Equal(spec.RuntimeClassName, c.Set) {
		spec.RuntimeClassName = c.Was
	}
}

// chooseClass prefers the workload's own key, then a pool rule, then the
// default, which is only for workloads that have a key.
func (m *mutation) chooseClass(byKey v1alpha1.Classes, ofRule func(rule) string) (name string, ownKey bool) {
	if name := byKey[m.key]; name != "" {
		return name, true
	}
	for _, r := range m.rules {
		if name := ofRule(r); name != "" {
			return name, false
		}
	}
	if m.key == "" {
		return "", false
	}
	return byKey[policy.DefaultKey], false
}

// existingClass falls back on the class that was set earlier, so that a typo
// in the policy costs no rollout.
func (m *mutation) existingClass(kind, name, earlier string, existing sets.Set[string]) string {
	m.Asked = m.Asked || name != ""
	if name == "" || existing == nil || existing.Has(name) {
		return name
	}
	m.withholdf("%s %s does not exist and would stop pods from being created; create it, or correct the policy", kind, name)
	if existing.Has(earlier) {
		return earlier
	}
	return ""
}

// hostAccess says how a pod reaches into its host, or "" if it does not.
func hostAccess(spec *corev1.PodSpec) string {
	privileged := func(c corev1.Container) bool {
		return c.SecurityContext != nil && ptr.Deref(c.SecurityContext.Privileged, false)
	}
	switch {
	case spec.HostNetwork || spec.HostPID || spec.HostIPC:
		return "uses a host namespace"
	case slices.ContainsFunc(spec.Containers, privileged) || slices.ContainsFunc(spec.InitContainers, privileged):
		return "is privileged"
	}
	return ""
}
