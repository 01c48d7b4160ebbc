package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
)

// A Node that leaves can take a taint with it, or the last pool of a role. What a template
// has for such a Node harms nothing, so it stays until the template changes anyway.

// beforeNodesLeft returns what the policy made of w while there were more Nodes, if that
// is the pod spec that is in place. Nothing records which Nodes there were, so it tries
// each choice of the idle roles, of which there are only a few.
func beforeNodesLeft(inPlace corev1.PodSpec, w Workload, p policy.Policy, c Cluster, h history, idleRoles []string) (*mutation, bool) {
	h.keepsSpareTolerations = true
	for _, h.formerRoles = range subsets(idleRoles) {
		m := mutate(w, w.Kind, p, c, h)
		// The order of the tolerations was that of the former Nodes' taints.
		if containsAll(inPlace.Tolerations, m.spec.Tolerations) && containsAll(m.spec.Tolerations, inPlace.Tolerations) {
			m.spec.Tolerations = inPlace.Tolerations
		}
		if len(Differences(inPlace, *m.spec)) == 0 {
			return m, true
		}
	}
	return nil, false
}

func subsets(all []string) [][]string {
	out := [][]string{nil}
	for _, member := range all {
		for _, without := range out {
			out = append(out, append(slices.Clone(without), member))
		}
	}
	return out
}

func containsAll(list, wanted []corev1.Toleration) bool {
	return !slices.ContainsFunc(wanted, func(t corev1.Toleration) bool { return !contains(list, t) })
}

func contains(list []corev1.Toleration, t corev1.Toleration) bool {
	return slices.ContainsFunc(list, func(other corev1.Toleration) bool {
		return t.MatchToleration(&other) && ptr.Equal(t.TolerationSeconds, other.TolerationSeconds)
	})
}

// tolerationsInPlace returns those that may be there for a former Node's taint with the key.
// It also reports whether the template has any for such a taint, from whatever source.
func (m *mutation) tolerationsInPlace(key string) (kept []corev1.Toleration, found bool) {
	if !m.history.keepsSpareTolerations {
		return nil, false
	}
	// A rule's tolerations take the place of these, so they must not be left out.
	weaker := slices.Concat(m.spec.Tolerations, m.policy.Tolerations[policy.DefaultKey])
	for _, t := range m.history.spec.Tolerations {
		if t.Key != key || t.Effect == "" {
			continue
		}
		found = true
		if isSpeltAsByRule := t.Operator != "" && t.TolerationSeconds == nil; isSpeltAsByRule || contains(weaker, t) {
			kept = append(kept, t)
		}
	}
	return kept, found
}

// untolerated takes tolerations and taints that all have one key.
func untolerated(taints []corev1.Taint, tolerations []corev1.Toleration) []corev1.Taint {
	return slices.DeleteFunc(slices.Clone(taints), func(taint corev1.Taint) bool {
		return slices.ContainsFunc(tolerations, func(t corev1.Toleration) bool {
			return t.Effect == taint.Effect && t.TolerationSeconds == nil && (t.Operator == corev1.TolerationOpExists || t.Value == taint.Value)
		})
	})
}
