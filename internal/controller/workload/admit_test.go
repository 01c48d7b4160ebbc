package workload

import (
	"encoding/json"
	"flag"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 picks a new seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

// admit also takes the result through JSON, as storing it would.
func admit(t fataler, old *Workload, w Workload, p *policy.Policy, c Cluster) Workload {
	a, err := Admit(old, w, p, c)
	if err != nil {
		t.Fatal(err)
	}
	data, err := json.Marshal(a.Workload)
	if err != nil {
		t.Fatal(err)
	}
	stored, err := Decode(w.Kind, data)
	if err != nil {
		t.Fatal(err)
	}
	stored.Selector = w.Selector
	return stored
}

func same[T any](t fataler, what string, want, got T) {
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatal(what + ":\n" + diff)
	}
}

// some joins one choice from each group, where any group may be left out.
func some(t *rapid.T, groups ...[]string) string {
	var parts []string
	for _, choices := range groups {
		if part := rapid.SampledFrom(append([]string{""}, choices...)).Draw(t, "part"); part != "" {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ", ")
}

func someTolerations(t *rapid.T) string {
	choices := []string{
		delay("not-ready", 300), delay("not-ready", 600), delay("unreachable", 120), "{operator: Exists}",
		"{key: compute, value: 'true', effect: NoSchedule}", "{key: compute, operator: Exists}", "{key: a, effect: NoExecute}", "{key: a, effect: NoExecute, tolerationSeconds: 5}",
	}
	return "[" + strings.Join(rapid.SliceOfN(rapid.SampledFrom(choices), 0, 4).Draw(t, "tolerations"), ", ") + "]"
}

func someWorkload(t *rapid.T) Workload {
	const pool = "{matchExpressions: [{key: pool.kubelet-cpu-agent.io/vm, operator: In, values: ['true']}]}"
	required := func(terms string) string {
		return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + terms + "]}}}"
	}
	spec := some(t,
		[]string{"priorityClassName: a", "priorityClassName: own, priority: 7"},
		[]string{"runtimeClassName: a", "runtimeClassName: own", "hostNetwork: true"},
		[]string{"tolerations: " + someTolerations(t)},
		[]string{"affinity: {podAffinity: {}}", required(pool), required(pool + ", {}, {matchFields: [{key: metadata.name, operator: In, values: [x]}]}")},
		[]string{"containers: [{name: nova-compute, env: [{name: A}], resources: {limits: {cpu: 1}}}], initContainers: [{name: init}]", snippets},
	)
	w := rapid.SampledFrom([]Workload{
		nova(t, DaemonSet, "compute", spec), nova(t, Deployment, "conductor", spec), nova(t, CronJob, "cell-setup", spec),
		nova(t, Job, "db-sync", spec), operator(t, "nova", spec),
	}).Draw(t, "workload").clone()
	// Without this the CPU sets stay on purpose, which has a test of its own.
	metav1.SetMetaDataAnnotation(&w.Meta, OwnCPUSetsAnnotation, "true")
	return w
}

func somePolicy(t *rapid.T) *policy.Policy {
	const rule = "pools: [{role: vm, selector: {matchLabels: {application: nova}}, "
	return new(policyOf(t, some(t,
		[]string{"priorityClassName: {default: a}", "priorityClassName: {default: b, nova_compute: c}"},
		[]string{"runtimeClassName: {default: a}", "runtimeClassName: {nova_compute: b}"},
		[]string{"tolerations: {default: " + someTolerations(t) + ", nova_conductor: " + someTolerations(t) + "}"},
		[]string{rule + "tolerateTaints: [compute], priorityClassName: p}]", rule + "requireNode: true}]"},
		[]string{"operatorOverrides: [{name: nova, tolerations: " + someTolerations(t) + ", controllerManager: {resources: {limits: {cpu: 2}, requests: {memory: 1024Mi}}}}]"},
		[]string{"novaCPUSets: true", withMemory},
	)))
}

func TestMutateIsPureAndIdempotent(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, p := someWorkload(t), somePolicy(t)
		original, spec := w.clone(), p.DeepCopy()
		once := Mutate(w, *p, vmCluster()).Workload
		same(t, "workload argument", original, w)
		same(t, "policy argument", *spec, p.Spec)
		same(t, "second application", once, Mutate(once, *p, vmCluster()).Workload)
	})
}

func TestEarlierPoliciesLeaveNoTrace(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, first, second, c := someWorkload(t), somePolicy(t), somePolicy(t), vmCluster()
		first.Rollout, second.Rollout = v1alpha1.Immediate, v1alpha1.Immediate
		stored := admit(t, nil, w, first, c)
		stored = admit(t, &stored, stored, second, c)
		same(t, "after a change of policy", admit(t, nil, w, second, c), stored)
		same(t, "after a write that changes nothing", stored, admit(t, &stored, stored, second, c))
		same(t, "after deleting the policy", w, admit(t, &stored, stored, nil, c))
	})
}

func TestOnlyTheAuthorStartsARollout(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w, c := someWorkload(t), vmCluster()
		stored := admit(t, nil, w, somePolicy(t), c)
		later := rapid.SampledFrom([]*policy.Policy{nil, somePolicy(t)}).Draw(t, "later")

		// A write may carry all of the stored object, none of it, or, as a
		// patch of the template does, just its annotations.
		patched := w.clone()
		patched.Meta.Annotations = stored.Meta.Annotations
		for _, write := range []Workload{stored, w, patched} {
			next := admit(t, &stored, write, later, c)
			if w.Kind != CronJob {
				same(t, "template", stored.Template, next.Template)
			}

			changed := next.clone()
			changed.Template.Spec.ServiceAccountName = "new"
			want := w.clone()
			want.Template.Spec.ServiceAccountName = "new"
			same(t, "after a real change", admit(t, nil, want, later, c), admit(t, &next, changed, later, c))
		}
	})
}

func TestACronJobChangesAtOnce(t *testing.T) {
	w := nova(t, CronJob, "cell-setup", "")
	a, err := Admit(&w, w, new(policyOf(t, "priorityClassName: {default: a}")), Cluster{})
	if got := a.Workload.Template.Spec.PriorityClassName; err != nil || got != "a" || len(a.Deferred) > 0 {
		t.Errorf("class %q, deferred %v, error %v", got, a.Deferred, err)
	}
}

func TestCPUSetsOutliveThePolicy(t *testing.T) {
	w, c := nova(t, DaemonSet, "compute", ""), vmCluster()
	stored := admit(t, nil, w, new(policyOf(t, "rollout: Immediate, novaCPUSets: true")), c)
	upgraded := w.clone()
	upgraded.Template.Spec.ServiceAccountName = "new"
	for _, p := range []*policy.Policy{nil, new(policyOf(t, "rollout: Immediate"))} {
		same(t, "after the policy stops asking", stored, admit(t, &stored, stored, p, c))
		same(t, "after kubectl replace", stored, admit(t, &stored, w, p, c))
		same(t, "wired after an upgrade", true, handover.IsWired(new(admit(t, &stored, upgraded, p, c).Template.Spec)))

		released := stored.clone()
		released.Meta.Annotations[OwnCPUSetsAnnotation] = "true"
		same(t, "with sets of its own", w.Template, admit(t, &stored, released, p, c).Template)
	}
}

const lateTaintRule = "rollout: Immediate, pools: [{role: vm, workloads: [nova_compute], tolerateTaints: [late]}]"

func TestALateTaintChangesNoTemplate(t *testing.T) {
	p, w := policyOf(t, lateTaintRule), nova(t, DaemonSet, "compute", "")
	stored := admit(t, nil, w, &p, vmCluster())
	same(t, "tolerations", []corev1.Toleration{{Key: "late", Operator: corev1.TolerationOpExists}}, stored.Template.Spec.Tolerations)

	tainted := Cluster{Fleet: fleet.New([]fleet.Node{{Name: "vm", Roles: []string{"vm"}, Taints: []corev1.Taint{{Key: "late", Value: "x", Effect: "NoExecute"}}}})}
	same(t, "once the taint is there", stored, admit(t, &stored, stored, &p, tainted))
	same(t, "without the policy", w, admit(t, &stored, stored, nil, tainted))
}

func TestAnUpgradeOfTheControllerRollsNothing(t *testing.T) {
	// An older controller gave this workload nothing, since no Node has the taint.
	p, stored := policyOf(t, lateTaintRule), nova(t, DaemonSet, "compute", "")
	p.Inherited = true
	same(t, "after the upgrade", stored, admit(t, &stored, stored, &p, vmCluster()))

	changed := stored.clone()
	changed.Template.Spec.ServiceAccountName = "new"
	rolled := admit(t, &stored, changed, &p, vmCluster())
	same(t, "with the next template", "late:", tolerationsIn(rolled))
	same(t, "from then on", rolled, admit(t, &rolled, rolled, &p, vmCluster()))

	p.Inherited = false
	same(t, "with the next policy", "late:", tolerationsIn(admit(t, &stored, stored, &p, vmCluster())))
}

func TestAJobKeepsItsTemplate(t *testing.T) {
	w := nova(t, Job, "db-sync", "")
	got := admit(t, nil, w, new(policyOf(t, "rollout: Immediate, priorityClassName: {default: a}")), Cluster{})
	same(t, "template", w.Template, got.Template)
	same(t, "labels", w.Template.Labels, got.Meta.Labels)
}

func TestWhatIsInPlaceIsNotWithheld(t *testing.T) {
	const spec = "rollout: Immediate, novaCPUSets: true, pools: [{role: vm, workloads: [nova_compute], requireNode: true}], priorityClassName: {default: "
	c := vmCluster("vm")
	c.PriorityClasses = sets.New("platform")
	w := nova(t, DaemonSet, "compute", "")
	stored := admit(t, nil, w, new(policyOf(t, spec+"platform}")), c)

	c.NodesRunning = vmCluster("vm", "plain").NodesRunning
	same(t, "after a typo and a stray pod", stored, admit(t, &stored, w, new(policyOf(t, spec+"plattform}")), c))
}

func TestUndoLeavesLaterEdits(t *testing.T) {
	stored := admit(t, nil, nova(t, Deployment, "conductor", ""), new(policyOf(t, "rollout: Immediate, priorityClassName: {default: a}, tolerations: {default: []}")), Cluster{})
	stored.Template.Spec.PriorityClassName = "edited"
	*stored.Template.Spec.Tolerations[1].TolerationSeconds = 7
	want := nova(t, Deployment, "conductor", "priorityClassName: edited, tolerations: ["+delay("unreachable", 7)+"]")
	same(t, "workload", want, admit(t, &stored, stored, nil, Cluster{}))
}

// Objects in users' clusters carry this text, so it must stay readable.
func TestRecordVersion1(t *testing.T) {
	w := nova(t, Deployment, "conductor", "priorityClassName: b, runtimeClassName: c, tolerations: [{key: d}]")
	w.Meta.Annotations = map[string]string{
		RecordAnnotation: `{"version":1,"immediate":true,"priorityClassName":{"was":"a","set":"b"},"runtimeClassName":{"set":"c"},"tolerations":[{"set":{"key":"d"}}]}`,
	}
	same(t, "undone", nova(t, Deployment, "conductor", "priorityClassName: a"), admit(t, &w, w, nil, Cluster{}))

	for _, text := range []string{`{"version":2}`, "{"} {
		w.Meta.Annotations[RecordAnnotation] = text
		if _, err := Admit(&w, w, nil, Cluster{}); err == nil {
			t.Errorf("the record %s was accepted", text)
		}
		adopted := w.clone()
		adopted.Meta.Annotations = nil
		same(t, "with the record removed", adopted, admit(t, &w, adopted, nil, Cluster{}))
	}
}

func TestAdmitPodGoesByTheOwner(t *testing.T) {
	p := policyOf(t, "priorityClassName: {db_sync: job, nova_tests: bare}, pools: [{role: vm, selector: {matchLabels: {application: nova}}, priorityClassName: pool}]")
	for _, c := range []struct{ owner, component, want string }{
		{"", "test", "bare"},
		{"batch/v1 Job", "db-sync", "job"},
		{"batch/v1 Job", "bootstrap", "pool"},
		{"apps/v1 DaemonSet", "compute", ""},
		{"example.com/v1 Job", "db-sync", ""},
	} {
		pod := nova(t, Pod, c.component, "")
		if apiVersion, kind, ok := strings.Cut(c.owner, " "); ok {
			pod.Meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Controller: new(true)}}
		}
		same(t, c.owner, c.want, AdmitPod(pod, p, vmCluster()).Workload.Template.Spec.PriorityClassName)
	}
}
