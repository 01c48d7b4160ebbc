package workload

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// Admission is what to store for a write to a workload.
type Admission struct {
	Result
	// Deferred names the fields that wait for a write that replaces the pods.
	Deferred []string
}

// Admit decides a write of w over old, which is nil for a new workload. The
// policy is nil if the namespace has none. Admit takes away what the record
// lists, applies the policy afresh, and keeps the old pod template if only
// the policy's part of it would change. Under rollout: Immediate it keeps that
// only from the changes that an upgrade or a Node that has left would make.
func Admit(old *Workload, w Workload, p *policy.Policy, c Cluster) (Admission, error) {
	r, err := readRecord(w)
	if err != nil {
		return Admission{}, err
	}
	h := history{spec: w.Template.Spec, record: r}
	if old != nil {
		// Removing a damaged record is the remedy for one, so that has to pass.
		h.record, _ = readRecord(*old)
		h.spec = old.Template.Spec
	}
	current, immediate := policy.Policy{}, h.record.Immediate
	if p != nil {
		current, immediate = *p, p.Rollout == v1alpha1.Immediate
	}
	if current.IsDefault && h.record.hasMoreThanWiring() {
		// It has taken the place of a user's policy, whose own rollout says when that one's additions go.
		immediate = h.record.Immediate
	}

	held, unchanged := Hold(old, w)
	h.replacesPods = !unchanged
	m := mutate(r.undo(w), w.Kind, current, c, h)
	// A CronJob's template is only for Jobs to come, so changing it restarts nothing.
	wouldRoll := unchanged && w.Kind != CronJob
	if h.record.Memory && handover.HasLostMemoryFile(&held.Template.Spec) {
		// No pod of the stored template can start, so its repair must not wait.
		wouldRoll = false
	}
	if wouldRoll && immediate && current.Inherited {
		// An upgrade of the controller alone must not replace pods.
		h.opensNoTaintKeys = true
		if before := mutate(r.undo(w), w.Kind, current, c, h); len(Differences(held.Template.Spec, before.Workload.Template.Spec)) == 0 {
			m = before
		}
	}
	keepsTemplate := wouldRoll && !immediate
	if wouldRoll && len(Differences(held.Template.Spec, *m.spec)) > 0 {
		if before, ok := beforeNodesLeft(held.Template.Spec, r.undo(w), current, c, h, m.idleRoles); ok {
			m, keepsTemplate = before, true
		}
	}
	a, applied := Admission{Result: m.Result}, m.record
	if w.Kind == Job {
		// Its template can never change again, so a change now would break
		// every later upgrade. Its pods are changed instead.
		a.Workload.Template, applied = w.Template, record{}
	} else if keepsTemplate {
		a.Deferred = Differences(held.Template.Spec, a.Workload.Template.Spec)
		a.Workload.Template = held.Template
		applied, _ = readRecord(held) // It is one of the two that were read above.
	}
	applied.JobLabels, applied.Immediate = m.record.JobLabels, immediate
	applied.writeTo(&a.Workload)
	return a, nil
}

// Hold reports whether a write leaves the author's part of the pod template as
// it was. If so, it returns w with the template that is running now.
func Hold(old *Workload, w Workload) (Workload, bool) {
	if old == nil {
		return w, false
	}
	if equality.Semantic.DeepEqual(old.Template, w.Template) {
		return w, true
	}
	oldRecord, errOld := readRecord(*old)
	newRecord, errNew := readRecord(w)
	if errOld != nil || errNew != nil || !equality.Semantic.DeepEqual(authored(*old, oldRecord), authored(w, newRecord)) {
		return w, false
	}
	w = w.clone()
	w.Template = *old.Template.DeepCopy()
	oldRecord.writeTo(&w)
	return w, true
}

// authored drops an empty affinity, which charts render and undo cannot know of.
func authored(w Workload, r record) corev1.PodTemplateSpec {
	t := r.undo(w).Template
	setRequiredTerms(&t.Spec, requiredTerms(&t.Spec))
	return t
}

// AdmitPod returns a pod as the policy wants it, if the pod is bare or belongs
// to a Job. A pod cannot change after its creation, so nothing is recorded.
func AdmitPod(pod Workload, p policy.Policy, c Cluster) Result {
	kind, isAdmitted := keyKindOf(&pod.Meta)
	if !isAdmitted {
		return Result{Workload: pod}
	}
	return mutate(pod, kind, p, c, history{spec: pod.Template.Spec}).Result
}

// IsFromCronJob reports whether a Job comes from a CronJob. Its pods are left
// alone, since the CronJob's key has already decided their template.
func IsFromCronJob(job metav1.Object) bool {
	owner := metav1.GetControllerOfNoCopy(job)
	return owner != nil && Kind(owner.Kind) == CronJob
}

// Differences names the fields of the policy's concern in which two pods differ.
func Differences(a, b corev1.PodSpec) []string {
	var names []string
	note := func(name string, same bool) {
		if !same {
			names = append(names, name)
		}
	}
	same := equality.Semantic.DeepEqual
	note("priorityClassName", a.PriorityClassName == b.PriorityClassName)
	note("runtimeClassName", same(a.RuntimeClassName, b.RuntimeClassName))
	note("tolerations", same(a.Tolerations, b.Tolerations))
	note("affinity", same(requiredTerms(&a), requiredTerms(&b)))
	note("containers", same(a.Containers, b.Containers) && same(a.InitContainers, b.InitContainers))
	return names
}

// Equal reports whether two workloads mean the same.
func Equal(a, b Workload) bool { return equality.Semantic.DeepEqual(a, b) }
