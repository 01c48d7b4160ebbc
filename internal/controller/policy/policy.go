// Package policy loads, checks and combines what users ask of the controller.
package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// Policy is a valid request from one or more sources. The zero Policy asks for
// nothing.
type Policy struct {
	v1alpha1.Spec

	// Namespace is where the policy acts; "" is everywhere.
	Namespace string
	// JobLabels and Operators are what a source asks for just by its kind:
	// Jobs labelled like their pods, and default tolerations on operators.
	JobLabels, Operators bool
	// Inherited says that the policy has not changed since an older controller
	// acted on it.
	Inherited bool
	// IsDefault says that the controller has made it, only to give nova-compute its settings.
	IsDefault bool
}

// The default policy has this name. The label tells it from a user's of the same name.
const (
	defaultName           = "default"
	managerLabel, manager = "app.kubernetes.io/managed-by", "nova-workload-controller"
)

// Default returns the policy that the controller keeps in a namespace which has no other.
func Default(namespace string, spec v1alpha1.Spec) *v1alpha1.NovaWorkloadPolicy {
	return &v1alpha1.NovaWorkloadPolicy{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: defaultName, Labels: map[string]string{managerLabel: manager}},
		Spec:       spec,
	}
}

// IsDefault reports whether a resource is that policy.
func IsDefault(r v1alpha1.NovaWorkloadPolicy) bool {
	return r.Name == defaultName && r.Labels[managerLabel] == manager
}

// FromResource returns the policy of a NovaWorkloadPolicy, or all its faults.
func FromResource(r *v1alpha1.NovaWorkloadPolicy) (Policy, error) {
	isUsers := !IsDefault(*r)
	return Policy{Spec: r.Spec, Namespace: r.Namespace, JobLabels: isUsers, Operators: isUsers, IsDefault: !isUsers}, validate(r.Spec)
}

// Acting returns the policy of the first resource, or nil if there is none.
func Acting(oldestFirst []v1alpha1.NovaWorkloadPolicy) (*Policy, error) {
	if len(oldestFirst) == 0 {
		return nil, nil
	}
	resource := &oldestFirst[0]
	p, err := FromResource(resource)
	inherited := InheritedGeneration(resource)
	p.Inherited = inherited != 0 && inherited == resource.Generation
	return &p, err
}

// InheritedGeneration returns the generation of a policy that an older controller
// last acted on, or 0. Such a controller wrote a status that lacks the field.
func InheritedGeneration(r *v1alpha1.NovaWorkloadPolicy) int64 {
	if r.Status.InheritedGeneration != nil {
		return *r.Status.InheritedGeneration
	}
	if ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		return ready.ObservedGeneration
	}
	return 0
}

// Set holds policies in the order given. A later one beats an earlier one,
// key by key, as with Helm's values files.
type Set []Policy

// For combines the policies that act in a namespace. Charts often leave the
// namespace out, and then every policy acts, if that is not ambiguous.
func (s Set) For(namespace string) (Policy, error) {
	var out Policy
	for _, p := range s {
		if !p.actsIn(namespace) {
			continue
		}
		// Operators live apart from Nova, so only whole policies can clash.
		if p.JobLabels && p.Namespace != "" {
			if out.Namespace != "" && out.Namespace != p.Namespace {
				return Policy{}, fmt.Errorf("there are policies for namespaces %q and %q; choose one with --namespace", out.Namespace, p.Namespace)
			}
			out.Namespace = p.Namespace
		}
		out.add(p)
	}
	return out, nil
}

// ActsIn reports whether any of the policies acts in a namespace.
func (s Set) ActsIn(namespace string) bool {
	return slices.ContainsFunc(s, func(p Policy) bool { return p.actsIn(namespace) })
}

func (p *Policy) actsIn(namespace string) bool {
	return namespace == "" || p.Namespace == "" || p.Namespace == namespace
}

func (p *Policy) add(later Policy) {
	p.PriorityClassName = addClasses(p.PriorityClassName, later.PriorityClassName)
	p.RuntimeClassName = addClasses(p.RuntimeClassName, later.RuntimeClassName)
	if p.Tolerations == nil {
		p.Tolerations = maps.Clone(later.Tolerations)
	} else {
		maps.Copy(p.Tolerations, later.Tolerations)
	}
	// The first match wins in both lists.
	p.OperatorOverrides = slices.Concat(later.OperatorOverrides, p.OperatorOverrides)
	p.Pools = slices.Concat(later.Pools, p.Pools)
	p.Rollout = cmp.Or(later.Rollout, p.Rollout)
	p.NovaRestart = cmp.Or(later.NovaRestart, p.NovaRestart)
	p.Cloud = cmp.Or(later.Cloud, p.Cloud)
	p.NovaCPUSets = p.NovaCPUSets || later.NovaCPUSets
	p.NovaMemory = cmp.Or(later.NovaMemory, p.NovaMemory)
	p.JobLabels = p.JobLabels || later.JobLabels
	p.Operators = p.Operators || later.Operators
}

func addClasses(classes, later v1alpha1.Classes) v1alpha1.Classes {
	if classes == nil {
		classes = v1alpha1.Classes{}
	}
	for key, name := range later {
		if name != "" {
			classes[key] = name
		}
	}
	return classes
}
