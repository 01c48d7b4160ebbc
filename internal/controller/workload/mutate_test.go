package workload

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// fataler is what testing.T and rapid.T share.
type fataler interface{ Fatal(...any) }

func policyOf(t fataler, spec string) policy.Policy {
	set, err := policy.Load(strings.NewReader("{apiVersion: kubelet-cpu-agent.io/v1alpha1, kind: NovaWorkloadPolicy, spec: {" + spec + "}}"))
	if err != nil {
		t.Fatal(err)
	}
	return set[0]
}

// nova returns a workload with the chart's labels, and a pod spec in flow style.
func nova(t fataler, kind Kind, component, spec string) Workload {
	w := Workload{Kind: kind, Meta: metav1.ObjectMeta{Name: "nova-" + component}}
	w.Template.Labels = map[string]string{"application": "nova", "component": component}
	w.Selector = &metav1.LabelSelector{MatchLabels: w.Template.Labels}
	if err := yaml.UnmarshalStrict([]byte("{"+spec+"}"), &w.Template.Spec); err != nil {
		t.Fatal(err)
	}
	if w.Template.Spec.Containers == nil {
		w.Template.Spec.Containers = []corev1.Container{{Name: w.Meta.Name, Image: "nova"}}
	}
	return w
}

func operator(t fataler, name, spec string) Workload {
	return nova(t, Deployment, name+operatorSuffix, spec).named(name + operatorSuffix)
}

func (w Workload) named(name string) Workload {
	w.Meta.Name = name
	return w
}

// vmCluster has one Node with a vm pool and one without, and runs every
// workload on the named ones.
func vmCluster(running ...string) Cluster {
	return Cluster{
		Fleet: fleet.New([]fleet.Node{
			{
				Name: "vm", Roles: []string{"vm"}, Labels: map[string]string{nodeapi.PoolLabel("vm"): "true"}, CPUs: nodeapi.NovaCPUs{Dedicated: "4-7"},
				Taints: []corev1.Taint{{Key: "compute", Value: "true", Effect: "NoSchedule"}, {Key: "compute", Value: "true", Effect: "NoExecute"}, {Key: "unlisted", Effect: "NoSchedule"}},
			},
			{Name: "plain", Taints: []corev1.Taint{{Key: "compute", Value: "elsewhere", Effect: "NoSchedule"}}},
		}),
		NodesRunning: func(labels.Selector) (sets.Set[string], error) { return sets.New(running...), nil },
	}
}

func tolerationsIn(w Workload) string {
	var words []string
	for _, t := range w.Template.Spec.Tolerations {
		word := strings.TrimSuffix(strings.TrimPrefix(t.Key, "node.kubernetes.io/")+"="+t.Value, "=") + ":" + string(t.Effect)
		if t.TolerationSeconds != nil {
			word = fmt.Sprint(strings.TrimSuffix(word, ":NoExecute"), " ", *t.TolerationSeconds)
		}
		words = append(words, word)
	}
	return strings.Join(words, ", ")
}

func delay(key string, seconds int) string {
	return fmt.Sprintf("{key: node.kubernetes.io/%s, operator: Exists, effect: NoExecute, tolerationSeconds: %d}", key, seconds)
}

func wantNote(t *testing.T, notes []string, want string) {
	t.Helper()
	if got := strings.Join(notes, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("got notes %q, want %q", got, want)
	}
}

const defaults = "not-ready 120, unreachable 120"

func TestOperatorTolerations(t *testing.T) {
	taint := func(key, value string) string {
		return fmt.Sprintf("{key: %s, operator: Equal, value: %q, effect: NoSchedule}", key, value)
	}
	for _, c := range []struct{ name, override, want string }{
		{"keystone", "tolerations: [" + taint("example.com/special-nodes", "keystone") + ", " + delay("memory-pressure", 300) + "]",
			defaults + ", example.com/special-nodes=keystone:NoSchedule, memory-pressure 300"},
		{"keystone", "controllerManager: {tolerations: [" + delay("not-ready", 600) + ", " + taint("node.example.com/gpu", "nvidia") + "]}",
			"not-ready 600, unreachable 120, node.example.com/gpu=nvidia:NoSchedule"},
		{"nova", "tolerations: [" + delay("not-ready", 600) + ", " + delay("unreachable", 400) + ", " + taint("node.example.com/compute", "true") + "]",
			"not-ready 600, unreachable 400, node.example.com/compute=true:NoSchedule"},
		{"glance", "tolerations: [" + taint("storage-node", "true") + "]", defaults + ", storage-node=true:NoSchedule"},
		{"mariadb", "", defaults},
		{"cinder", "tolerations: [{key: a, effect: NoSchedule}, {key: a, effect: NoExecute}]", defaults + ", a:NoSchedule, a:NoExecute"},
	} {
		t.Run(c.name, func(t *testing.T) {
			p := policyOf(t, "operatorOverrides: [{name: other, tolerations: [{key: other}]}]")
			if c.override != "" {
				p = policyOf(t, "operatorOverrides: [{name: "+c.name+", "+c.override+"}]")
			}
			if got := tolerationsIn(Mutate(operator(t, c.name, ""), p, Cluster{}).Workload); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
		})
	}
}

func TestOperatorResources(t *testing.T) {
	w := operator(t, "glance", "containers: [{name: proxy}, {name: manager, resources: {limits: {cpu: 500m, ephemeral-storage: 1Gi}}}]")
	with := func(resources string) Result {
		return Mutate(w, policyOf(t, "operatorOverrides: [{name: glance, controllerManager: {resources: {"+resources+"}}}]"), Cluster{})
	}
	got := with("limits: {cpu: 2, memory: 4Gi}, requests: {cpu: '1', memory: 2Gi}").Workload
	want := operator(t, "glance", "containers: [{name: proxy}, {name: manager, resources: {limits: {cpu: 2, memory: 4Gi, ephemeral-storage: 1Gi}, requests: {cpu: 1, memory: 2Gi}}}]")
	if diff := cmp.Diff(want.Template.Spec.Containers, got.Template.Spec.Containers); diff != "" {
		t.Error(diff)
	}

	refused := with("requests: {cpu: 1}")
	wantNote(t, refused.Withheld, "request of 1 would exceed the limit of 500m")
	if diff := cmp.Diff(w.Template.Spec.Containers, refused.Workload.Template.Spec.Containers); diff != "" {
		t.Error(diff)
	}
}

func TestTolerations(t *testing.T) {
	const pool = "pools: [{role: vm, workloads: [nova_compute, nova_conductor], tolerateTaints: [compute, absent]}]"
	const compute = "compute=true:NoExecute, compute=true:NoSchedule, absent:"
	conductor := func(spec string) Workload { return nova(t, Deployment, "conductor", spec) }
	for name, c := range map[string]struct {
		w                     Workload
		policy, want, warning string
	}{
		"none given":         {conductor(""), "priorityClassName: {default: a}, tolerations: {db_sync: [], nova_conductor: null}", "", ""},
		"empty list":         {conductor(""), "tolerations: {default: []}", defaults, ""},
		"no key, no default": {nova(t, Job, "bootstrap", ""), "tolerations: {default: []}", "", ""},
		"key over default":   {conductor(""), "tolerations: {default: [" + delay("unreachable", 1) + ", {key: a}], nova_conductor: [" + delay("unreachable", 2) + "]}", "not-ready 120, unreachable 2, a:", ""},
		"own delay stays":    {conductor("tolerations: [" + delay("not-ready", 300) + "]"), "tolerations: {default: []}", "not-ready 300, unreachable 120", ""},
		"custom beats own":   {conductor("tolerations: [{key: a}, " + delay("not-ready", 9) + "]"), "tolerations: {default: [" + delay("not-ready", 600) + "]}", "a:, not-ready 600, unreachable 120", ""},
		"pool":               {conductor(""), pool, defaults + ", " + compute, ""},
		"DaemonSet":          {nova(t, DaemonSet, "compute", ""), pool, compute, ""},
		"DaemonSet, custom":  {nova(t, DaemonSet, "compute", ""), "tolerations: {default: [" + delay("not-ready", 600) + "]}", "", "without limit"},
		"pool that none has": {conductor(""), strings.Replace(pool, "vm", "dpdk", 1), "", "role dpdk is idle"},
	} {
		t.Run(name, func(t *testing.T) {
			r := Mutate(c.w, policyOf(t, c.policy), vmCluster())
			if got := tolerationsIn(r.Workload); got != c.want {
				t.Errorf("got %s, want %s", got, c.want)
			}
			wantNote(t, r.Warnings, c.warning)
		})
	}
}

func TestATaintWithAValuePerNodeIsOneToleration(t *testing.T) {
	var nodes []fleet.Node
	for i := range 100 {
		nodes = append(nodes, fleet.Node{Name: fmt.Sprint(i), Roles: []string{"vm"}, Taints: []corev1.Taint{{Key: "host", Value: fmt.Sprint(i), Effect: "NoSchedule"}}})
	}
	r := Mutate(nova(t, DaemonSet, "compute", ""), policyOf(t, "pools: [{role: vm, workloads: [nova_compute], tolerateTaints: [host]}]"), Cluster{Fleet: fleet.New(nodes)})
	if diff := cmp.Diff([]corev1.Toleration{{Key: "host", Operator: "Exists", Effect: "NoSchedule"}}, r.Workload.Template.Spec.Tolerations); diff != "" {
		t.Error(diff)
	}
}

func TestClasses(t *testing.T) {
	const (
		byDefault = "priorityClassName: {default: d}, runtimeClassName: {default: d}"
		byKey     = "priorityClassName: {nova_compute: k}, runtimeClassName: {nova_compute: k}"
		byPool    = "pools: [{role: vm, workloads: [nova_compute], priorityClassName: p, runtimeClassName: p}, {role: vm, workloads: [nova_compute], priorityClassName: late}]"
	)
	for name, c := range map[string]struct{ spec, policy, want, warning string }{
		"null":                  {"priorityClassName: own, runtimeClassName: own", "priorityClassName: {nova_compute: null}", "own own", ""},
		"default":               {"priorityClassName: own", byDefault, "d d", ""},
		"pool over default":     {"", byDefault + ", " + byPool, "p p", ""},
		"key over pool":         {"", byKey + ", " + byPool, "k k", ""},
		"key on a host pod":     {"hostPID: true", byKey, "k k", "is set, but the pod uses a host namespace"},
		"default on a host pod": {"hostNetwork: true", byDefault, "d ", "is left out"},
		"pool, privileged":      {"initContainers: [{name: i, securityContext: {privileged: true}}]", byPool, "p ", "is privileged"},
	} {
		t.Run(name, func(t *testing.T) {
			r := Mutate(nova(t, DaemonSet, "compute", c.spec), policyOf(t, c.policy), vmCluster())
			spec := r.Workload.Template.Spec
			if got := spec.PriorityClassName + " " + ptr.Deref(spec.RuntimeClassName, ""); got != c.want {
				t.Errorf("got %q, want %q", got, c.want)
			}
			wantNote(t, r.Warnings, c.warning)
		})
	}
}

func TestAffinityNarrowsEveryTerm(t *testing.T) {
	terms := func(extra string) Workload {
		return nova(t, DaemonSet, "compute", "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: ["+
			"{matchExpressions: [{key: a, operator: Exists}"+extra+"]}, {}, {matchExpressions: [{key: b, operator: Exists}"+extra+"]}]}}}")
	}
	got := Mutate(terms(""), policyOf(t, "pools: [{role: vm, workloads: [nova_compute], requireNode: true}]"), vmCluster("vm"))
	if diff := cmp.Diff(terms(", {key: pool.kubelet-cpu-agent.io/vm, operator: In, values: ['true']}"), got.Workload); diff != "" {
		t.Error(diff)
	}
}

func TestWhatCouldStopPodsIsWithheld(t *testing.T) {
	const require = "pools: [{role: vm, workloads: [nova_compute], requireNode: true}]"
	blind := vmCluster()
	blind.NodesRunning = func(labels.Selector) (sets.Set[string], error) { return nil, errors.New("no access") }
	for want, c := range map[string]struct {
		spec, policy string
		cluster      Cluster
	}{
		`label pool.kubelet-cpu-agent.io/vm: "gone", "plain";`: {"", require, vmCluster("vm", "plain", "gone")},
		"waits until its pods are known: no access":            {"", require, blind},
		"waits for a Node with the label":                      {"", require, Cluster{Fleet: fleet.New([]fleet.Node{{Roles: []string{"vm"}}})}},
		`kubelet-cpu-agent.io/nova: "plain";`:                  {"", "novaCPUSets: true", vmCluster("vm", "plain")},
		"no container is named nova-compute":                   {"containers: [{name: other}]", "novaCPUSets: true", vmCluster()},
		"already sets OS_COMPUTE__CPU_SHARED_SET":              {"containers: [{name: nova-compute, env: [{name: OS_COMPUTE__CPU_SHARED_SET}]}]", "novaCPUSets: true", vmCluster()},
		"PriorityClass a does not exist":                       {"", "priorityClassName: {default: a}", Cluster{PriorityClasses: sets.New("b")}},
	} {
		w := nova(t, DaemonSet, "compute", c.spec)
		r := Mutate(w, policyOf(t, c.policy), c.cluster)
		wantNote(t, r.Withheld, want)
		if diff := cmp.Diff(w, r.Workload); diff != "" {
			t.Errorf("%s: %s", want, diff)
		}
	}
}

func TestOnlyNovaComputeIsWired(t *testing.T) {
	p := policyOf(t, "novaCPUSets: true")
	for w, want := range map[*Workload]bool{
		new(nova(t, DaemonSet, "compute", "")):                                            true,
		new(nova(t, StatefulSet, "compute-ironic", "containers: [{name: nova-compute}]")): false,
	} {
		if spec := Mutate(*w, p, vmCluster("vm")).Workload.Template.Spec; handover.IsWired(&spec) != want {
			t.Errorf("%s: wired is not %v", w, want)
		}
	}
}

func TestJobLabels(t *testing.T) {
	want := map[string]string{"application": "nova", "component": "own"}
	for _, kind := range []Kind{Job, CronJob} {
		w := nova(t, kind, "bootstrap", "")
		w.Template.Labels["batch.kubernetes.io/job-name"] = "generated"
		w.jobMeta().Labels = map[string]string{"component": "own"}
		got := Mutate(w, policyOf(t, ""), Cluster{}).Workload
		if diff := cmp.Diff(want, got.jobMeta().Labels); diff != "" {
			t.Errorf("%s: %s", kind, diff)
		}
	}
}
