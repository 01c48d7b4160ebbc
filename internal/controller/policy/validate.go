package policy

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

const (
	// maxItems bounds each list, which bounds the work per workload.
	maxItems = 64
	// maxFaults keeps the report on a wrong file short.
	maxFaults = 20
	// maxCloudName is the limit in the CRD.
	maxCloudName = 253
)

// faults collects all that is wrong with a policy. The checks are as strict as
// the API server's, since a bad value would make it refuse the workloads.
type faults []error

func (f *faults) addf(path, format string, args ...any) {
	if len(*f) < maxFaults {
		*f = append(*f, fmt.Errorf("%s: %s", path, fmt.Sprintf(format, args...)))
	}
}

func validate(spec v1alpha1.Spec) error {
	var f faults
	f.classes("spec.priorityClassName", spec.PriorityClassName)
	f.classes("spec.runtimeClassName", spec.RuntimeClassName)
	for _, key := range slices.Sorted(maps.Keys(spec.Tolerations)) {
		if f.oneOf("spec.tolerations", "key", key, append(keyNames(), DefaultKey)...) {
			f.tolerations("spec.tolerations."+key, spec.Tolerations[key])
		}
	}
	f.operators("spec.operatorOverrides", spec.OperatorOverrides)
	if f.short("spec.pools", len(spec.Pools)) {
		for i, rule := range spec.Pools {
			f.rule(fmt.Sprintf("spec.pools[%d]", i), rule)
		}
	}
	if spec.Rollout != "" {
		f.oneOf("spec.rollout", "value", string(spec.Rollout), string(v1alpha1.OnTemplateChange), string(v1alpha1.Immediate))
	}
	if spec.WantsMemory() && !spec.NovaCPUSets {
		f.addf("spec.novaMemory", "needs spec.novaCPUSets, which holds a nova-compute pod back until it has its Node's settings; set that to true, or remove novaMemory")
	}
	f.novaRestart("spec.novaRestart", spec)
	if spec.Cloud != nil {
		f.cloud("spec.cloud", *spec.Cloud)
	}
	return errors.Join(f...)
}

func (f *faults) novaRestart(path string, spec v1alpha1.Spec) {
	if spec.NovaRestart != "" {
		f.oneOf(path, "value", string(spec.NovaRestart), string(v1alpha1.RestartNever), string(v1alpha1.RestartAuto), "never", "auto")
	}
	if !spec.NovaRestart.IsAuto() {
		return
	}
	if spec.Cloud == nil {
		f.addf(path, "Auto needs spec.cloud, or a restart could fail a build under way; name a Secret with a clouds.yaml in spec.cloud.secretName, or use Never")
	}
	if !spec.NovaCPUSets {
		f.addf(path, "Auto needs spec.novaCPUSets, or a restarted nova-compute would not get the new sets; set that to true, or use Never")
	}
}

func (f *faults) cloud(path string, cloud v1alpha1.Cloud) {
	if cloud.SecretName == "" {
		f.addf(path, "has no secretName; name a Secret in the policy's namespace that has the key clouds.yaml")
	}
	f.name(path+".secretName", cloud.SecretName)
	if len(cloud.CloudName) > maxCloudName {
		f.addf(path+".cloudName", "is longer than %d bytes; give the name of an entry in clouds.yaml", maxCloudName)
	}
}

func (f *faults) oneOf(path, what, word string, known ...string) bool {
	ok := slices.Contains(known, word)
	if !ok {
		f.addf(path, "unknown %s %.80q; %s", what, word, suggest(word, known))
	}
	return ok
}

func (f *faults) short(path string, length int) bool {
	if length > maxItems {
		f.addf(path, "has %d entries; keep it to %d", length, maxItems)
	}
	return length <= maxItems
}

func (f *faults) classes(path string, classes v1alpha1.Classes) {
	known := append(keyNames(), DefaultKey)
	for _, key := range slices.Sorted(maps.Keys(classes)) {
		if f.oneOf(path, "key", key, known...) {
			f.name(path+"."+key, classes[key])
		}
	}
}

func (f *faults) name(path, name string) {
	if name != "" && len(validation.IsDNS1123Subdomain(name)) > 0 {
		f.addf(path, "%.80q is not a valid name; use lower-case letters, digits, '-' and '.', with no spaces", name)
	}
}

func (f *faults) taintKey(path, key string) {
	if len(validation.IsQualifiedName(key)) > 0 {
		f.addf(path, "%.80q is not a taint key; write the key alone, such as node.example.com/compute", key)
	}
}

func (f *faults) tolerations(path string, list []corev1.Toleration) {
	if !f.short(path, len(list)) {
		return
	}
	for i, t := range list {
		path := fmt.Sprintf("%s[%d]", path, i)
		exists := t.Operator == corev1.TolerationOpExists
		if t.Key != "" {
			f.taintKey(path, t.Key)
		} else if !exists {
			f.addf(path, "has no key; give one, or use operator Exists to tolerate every taint")
		}
		if t.Operator != "" {
			f.oneOf(path, "operator", string(t.Operator), "Equal", "Exists")
		}
		if t.Effect != "" {
			f.oneOf(path, "effect", string(t.Effect), "NoSchedule", "PreferNoSchedule", "NoExecute")
		}
		if exists && t.Value != "" {
			f.addf(path, "operator Exists takes no value; remove the value, or use Equal")
		} else if len(validation.IsValidLabelValue(t.Value)) > 0 {
			f.addf(path, "%.80q is not a taint value; use up to 63 letters, digits, '-', '_' and '.'", t.Value)
		}
		if t.TolerationSeconds != nil && t.Effect != corev1.TaintEffectNoExecute {
			f.addf(path, "tolerationSeconds needs effect NoExecute; set that effect, or remove the seconds")
		}
	}
}

func (f *faults) operators(path string, overrides []v1alpha1.OperatorOverride) {
	if !f.short(path, len(overrides)) {
		return
	}
	seen := map[string]bool{}
	for i, o := range overrides {
		path := fmt.Sprintf("%s[%d]", path, i)
		if o.Name == "" {
			f.addf(path, "has no name; give the operator's short name, such as keystone")
		} else if seen[o.Name] {
			f.addf(path, "operator %.80q is listed twice; merge the entries", o.Name)
		}
		seen[o.Name] = true
		f.name(path+".name", o.Name)
		f.tolerations(path+".tolerations", o.Tolerations)
		f.tolerations(path+".controllerManager.tolerations", o.ControllerManager.Tolerations)
		f.resources(path+".controllerManager.resources.limits", o.ControllerManager.Resources.Limits)
		f.resources(path+".controllerManager.resources.requests", o.ControllerManager.Resources.Requests)
	}
}

func (f *faults) resources(path string, list corev1.ResourceList) {
	for _, name := range slices.Sorted(maps.Keys(list)) {
		quantity := list[name]
		if f.oneOf(path, "resource", string(name), "cpu", "memory", "ephemeral-storage") && quantity.Sign() < 0 {
			f.addf(path, "%s is negative; give zero or more", name)
		}
	}
}

func (f *faults) rule(path string, rule v1alpha1.PoolRule) {
	f.oneOf(path, "role", rule.Role, fleet.Roles()...)
	f.name(path+".priorityClassName", rule.PriorityClassName)
	f.name(path+".runtimeClassName", rule.RuntimeClassName)
	if f.short(path+".workloads", len(rule.Workloads)) {
		for _, key := range rule.Workloads {
			f.oneOf(path+".workloads", "key", key, keyNames()...)
		}
	}
	switch selector, err := metav1.LabelSelectorAsSelector(rule.Selector); {
	case err != nil:
		f.addf(path+".selector", "%s", strings.Trim(fmt.Sprintf("%.400q", err), `"`))
	case rule.Selector == nil && len(rule.Workloads) == 0:
		f.addf(path, "selects nothing; give it workloads or a selector")
	case rule.Selector != nil && selector.Empty():
		f.addf(path+".selector", "is empty, so it would select every workload; name a label")
	}
	if f.short(path+".tolerateTaints", len(rule.TolerateTaints)) {
		for _, key := range rule.TolerateTaints {
			f.taintKey(path+".tolerateTaints", key)
			if fleet.IsTransient(key) {
				f.addf(path+".tolerateTaints", "Kubernetes adds and removes %.80q by itself, and pods would restart each time; put it in spec.tolerations", key)
			}
		}
	}
}
