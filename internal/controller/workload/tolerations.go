package workload

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
)

const (
	defaultSeconds = 120
	// serverSeconds is what the API server gives a pod that says nothing.
	serverSeconds = 300
	// maxTaintValues keeps a taint whose value differs on each Node from
	// putting the whole fleet into the template.
	maxTaintValues = 16
)

func healthTaints() []string { return []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} }

func (m *mutation) setTolerations() {
	custom, given := m.customTolerations()
	if !given {
		return
	}
	m.Asked = true
	for _, t := range m.overDefaults(custom) {
		if m.Workload.Kind == DaemonSet && t.TolerationSeconds != nil && slices.ContainsFunc(healthTaints(), evictionDelay(t)) {
			m.warnf("the %d s toleration of %q is left out, since a DaemonSet's pods stay on an unhealthy Node without limit", *t.TolerationSeconds, t.Key)
			continue
		}
		m.tolerate(t)
	}
}

// customTolerations layers what the policy gives the workload. An empty list
// counts as given, and asks for just the defaults.
func (m *mutation) customTolerations() (custom []corev1.Toleration, given bool) {
	var byDefault, byPools []corev1.Toleration
	if m.key != "" {
		byDefault = m.policy.Tolerations[policy.DefaultKey]
	}
	for _, r := range m.rules {
		for _, key := range r.TolerateTaints {
			byPools = append(byPools, m.tolerationsOfKey(key, r.pool.Taints[key])...)
		}
	}
	override, given := m.operatorOverride()
	for _, layer := range [][]corev1.Toleration{byDefault, byPools, m.policy.Tolerations[m.key], override.Tolerations, override.ControllerManager.Tolerations} {
		given = given || layer != nil
		custom = slices.DeleteFunc(custom, func(weaker corev1.Toleration) bool {
			return slices.ContainsFunc(layer, func(t corev1.Toleration) bool { return t.Key == weaker.Key && t.Effect == weaker.Effect })
		})
		for _, t := range layer {
			if indexOfMatch(custom, t) < 0 {
				custom = append(custom, t)
			}
		}
	}
	return custom, given
}

// tolerationsOfKey leaves a key open, to any value and effect, if no Node of the pool has it
// yet. It stays open when the taint comes, or that would change the template after all.
func (m *mutation) tolerationsOfKey(key string, taints []corev1.Taint) []corev1.Toleration {
	kept, hadTaint := m.tolerationsInPlace(key)
	opens := len(taints) == 0 && !hadTaint && !m.history.opensNoTaintKeys
	if !opens && !slices.Contains(m.history.record.OpenTaintKeys, key) {
		return append(tolerationsOf(untolerated(taints, kept)), kept...)
	}
	if !slices.Contains(m.record.OpenTaintKeys, key) {
		m.record.OpenTaintKeys = append(m.record.OpenTaintKeys, key)
	}
	return append(kept, corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists})
}

// tolerationsOf takes taints that share a key and are in order of effect.
func tolerationsOf(taints []corev1.Taint) []corev1.Toleration {
	var out []corev1.Toleration
	for _, t := range taints {
		if len(taints) > maxTaintValues {
			out = slices.Compact(append(out, corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOpExists, Effect: t.Effect}))
		} else {
			out = append(out, corev1.Toleration{Key: t.Key, Operator: corev1.TolerationOpEqual, Value: t.Value, Effect: t.Effect})
		}
	}
	return out
}

// overDefaults puts each custom toleration in the place of the default with
// its key, or else at the end.
func (m *mutation) overDefaults(custom []corev1.Toleration) []corev1.Toleration {
	var out []corev1.Toleration
	for _, key := range healthTaints() {
		if i := slices.IndexFunc(custom, func(t corev1.Toleration) bool { return t.Key == key }); i >= 0 {
			out = append(out, custom[i])
			custom = slices.Delete(custom, i, i+1)
		} else if m.Workload.Kind != DaemonSet && !m.hasOwnDelay(key) {
			out = append(out, corev1.Toleration{
				Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute,
				TolerationSeconds: ptr.To[int64](defaultSeconds),
			})
		}
	}
	return append(out, custom...)
}

// hasOwnDelay reports whether the workload's author has already said how long
// its pods stay on a Node with the taint. That beats a mere default.
func (m *mutation) hasOwnDelay(taint string) bool {
	return slices.ContainsFunc(m.spec.Tolerations, func(t corev1.Toleration) bool {
		fromServer := m.Workload.Kind == Pod && t.Key == taint && ptr.Deref(t.TolerationSeconds, 0) == serverSeconds
		return evictionDelay(t)(taint) && !fromServer
	})
}

// evictionDelay returns a test for the taint keys whose eviction t delays.
func evictionDelay(t corev1.Toleration) func(taint string) bool {
	return func(taint string) bool {
		return (t.Key == "" || t.Key == taint) && (t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute)
	}
}

// tolerate adds t, or changes the time limit of its match. It takes no other
// toleration away, because that could evict pods.
func (m *mutation) tolerate(t corev1.Toleration) {
	c := change[*corev1.Toleration]{Set: t.DeepCopy()}
	switch i := indexOfMatch(m.spec.Tolerations, t); {
	case i < 0:
		m.spec.Tolerations = append(m.spec.Tolerations, *t.DeepCopy())
	case ptr.Equal(m.spec.Tolerations[i].TolerationSeconds, t.TolerationSeconds):
		return
	default:
		c.Was, m.spec.Tolerations[i] = m.spec.Tolerations[i].DeepCopy(), *t.DeepCopy()
	}
	m.record.Tolerations = append(m.record.Tolerations, c)
}

func undoTolerations(spec *corev1.PodSpec, changes []change[*corev1.Toleration]) {
	for _, c := range changes {
		if c.Set == nil {
			continue
		}
		switch i := indexOfMatch(spec.Tolerations, *c.Set); {
		case i < 0 || !ptr.Equal(spec.Tolerations[i].TolerationSeconds, c.Set.TolerationSeconds):
		case c.Was == nil:
			spec.Tolerations = slices.Delete(spec.Tolerations, i, i+1)
		default:
			spec.Tolerations[i] = *c.Was
		}
	}
}

// indexOfMatch finds the toleration that is t apart from its time limit.
func indexOfMatch(list []corev1.Toleration, t corev1.Toleration) int {
	// No operator means Equal.
	normal := func(t corev1.Toleration) corev1.Toleration {
		if t.Operator == "" {
			t.Operator = corev1.TolerationOpEqual
		}
		t.TolerationSeconds = nil
		return t
	}
	return slices.IndexFunc(list, func(other corev1.Toleration) bool { return normal(other) == normal(t) })
}
