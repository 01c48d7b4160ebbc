package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func (m *mutation) requireNodes() {
	for _, r := range m.rules {
		if !r.RequireNode {
			continue
		}
		m.Asked = true
		if requiresPool(m.spec, r.Role) || !requiresPool(&m.history.spec, r.Role) && !m.mayRequire(r) {
			continue
		}
		addRequirement(m.spec, r.Role)
		m.record.RequiredPools = append(m.record.RequiredPools, r.Role)
	}
}

func (m *mutation) mayRequire(r rule) bool {
	label := nodeapi.PoolLabel(r.Role)
	if !r.pool.Labelled {
		m.withholdf("node affinity waits for a Node with the label %s, which the agent sets", label)
		return false
	}
	return m.runsOnlyWhere("node affinity", "the label "+label, func(n fleet.Node) bool { return n.HasLabel(r.Role) })
}

// requiresPool reports whether the pod's affinity admits only Nodes with the
// label of the role.
func requiresPool(spec *corev1.PodSpec, role string) bool {
	terms := requiredTerms(spec)
	return len(terms) > 0 && !slices.ContainsFunc(terms, func(t corev1.NodeSelectorTerm) bool {
		return !matchesNothing(t) && lastRequirement(t, role) < 0
	})
}

// addRequirement narrows every term, because terms are alternatives.
func addRequirement(spec *corev1.PodSpec, role string) {
	requirement := corev1.NodeSelectorRequirement{Key: nodeapi.PoolLabel(role), Operator: corev1.NodeSelectorOpIn, Values: []string{"true"}}
	terms := requiredTerms(spec)
	for i, t := range terms {
		if !matchesNothing(t) {
			terms[i].MatchExpressions = append(terms[i].MatchExpressions, requirement)
		}
	}
	if len(terms) == 0 {
		setRequiredTerms(spec, []corev1.NodeSelectorTerm{{MatchExpressions: []corev1.NodeSelectorRequirement{requirement}}})
	}
}

func undoRequirement(spec *corev1.PodSpec, role string) {
	if !requiresPool(spec, role) {
		return
	}
	var terms []corev1.NodeSelectorTerm
	for _, t := range requiredTerms(spec) {
		if i := lastRequirement(t, role); i >= 0 {
			t.MatchExpressions = slices.Delete(t.MatchExpressions, i, i+1)
			if matchesNothing(t) {
				continue
			}
		}
		terms = append(terms, t)
	}
	setRequiredTerms(spec, terms)
}

func matchesNothing(t corev1.NodeSelectorTerm) bool {
	return len(t.MatchExpressions)+len(t.MatchFields) == 0
}

func lastRequirement(t corev1.NodeSelectorTerm, role string) int {
	for i, r := range slices.Backward(t.MatchExpressions) {
		if r.Key == nodeapi.PoolLabel(role) && r.Operator == corev1.NodeSelectorOpIn && slices.Equal(r.Values, []string{"true"}) {
			return i
		}
	}
	return -1
}

func requiredTerms(spec *corev1.PodSpec) []corev1.NodeSelectorTerm {
	a := spec.Affinity
	if a == nil || a.NodeAffinity == nil || a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return a.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// setRequiredTerms leaves no empty affinity behind.
func setRequiredTerms(spec *corev1.PodSpec, terms []corev1.NodeSelectorTerm) {
	var (
		affinity corev1.Affinity
		node     corev1.NodeAffinity
	)
	if spec.Affinity != nil {
		affinity = *spec.Affinity
	}
	if affinity.NodeAffinity != nil {
		node.PreferredDuringSchedulingIgnoredDuringExecution = affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution
	}
	if len(terms) > 0 {
		node.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	}
	affinity.NodeAffinity, spec.Affinity = nil, nil
	if len(terms)+len(node.PreferredDuringSchedulingIgnoredDuringExecution) > 0 {
		affinity.NodeAffinity = &node
	}
	if affinity != (corev1.Affinity{}) {
		spec.Affinity = &affinity
	}
}
