package workload

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

const operatorSuffix = "-operator-controller-manager"

type resourceChanges map[corev1.ResourceName]change[*resource.Quantity]

// operatorOverride returns the policy's entry for the workload, which may be
// empty, and whether the workload is an operator that the policy covers.
func (m *mutation) operatorOverride() (v1alpha1.OperatorOverride, bool) {
	name, ok := strings.CutSuffix(m.Workload.Meta.Name, operatorSuffix)
	if !ok || m.Workload.Kind != Deployment || !m.policy.Operators {
		return v1alpha1.OperatorOverride{}, false
	}
	for _, o := range m.policy.OperatorOverrides {
		if o.Name == name {
			return o, true
		}
	}
	return v1alpha1.OperatorOverride{}, true
}

// manager returns an operator's own container, which may follow a proxy.
func manager(spec *corev1.PodSpec) *corev1.Container {
	if len(spec.Containers) == 1 {
		return &spec.Containers[0]
	}
	return containerNamed(spec.Containers, "manager")
}

func containerNamed(containers []corev1.Container, name string) *corev1.Container {
	if i := slices.IndexFunc(containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		return &containers[i]
	}
	return nil
}

func (m *mutation) setResources() {
	override, _ := m.operatorOverride()
	want := override.ControllerManager.Resources
	if len(want.Limits)+len(want.Requests) == 0 {
		return
	}
	container := manager(m.spec)
	if container == nil {
		m.withholdf("resources are not set, since no container is named manager")
		return
	}
	merged := container.Resources.DeepCopy()
	limits, requests := mergeResources(&merged.Limits, want.Limits), mergeResources(&merged.Requests, want.Requests)
	for _, name := range slices.Sorted(maps.Keys(merged.Limits)) {
		// The API server would refuse the Deployment.
		if request, limit := merged.Requests[name], merged.Limits[name]; request.Cmp(limit) > 0 {
			m.withholdf("resources are not set, since the %q request of %s would exceed the limit of %s; override both", name, &request, &limit)
			return
		}
	}
	container.Resources, m.record.Limits, m.record.Requests = *merged, limits, requests
}

func mergeResources(list *corev1.ResourceList, want corev1.ResourceList) resourceChanges {
	var changes resourceChanges
	for name, quantity := range want {
		// The API server rounds like this, and undo has to recognise the value.
		quantity = quantity.DeepCopy()
		quantity.RoundUp(resource.Milli)
		c := change[*resource.Quantity]{Set: &quantity}
		if was, ok := (*list)[name]; ok && was.Equal(quantity) {
			continue
		} else if ok {
			c.Was = &was
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		if changes == nil {
			changes = resourceChanges{}
		}
		(*list)[name], changes[name] = quantity, c
	}
	return changes
}

func undoResources(list corev1.ResourceList, changes resourceChanges) {
	for name, c := range changes {
		switch now, ok := list[name]; {
		case !ok || c.Set == nil || !now.Equal(*c.Set):
		case c.Was == nil:
			delete(list, name)
		default:
			list[name] = *c.Was
		}
	}
}
