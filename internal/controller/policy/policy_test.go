package policy

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func resourceWith(spec string) string {
	return "apiVersion: kubelet-cpu-agent.io/v1alpha1\nkind: NovaWorkloadPolicy\nmetadata: {name: nova, namespace: openstack}\nspec: {" + spec + "}\n"
}

func TestLoadSaysWhatIsWrong(t *testing.T) {
	toleration := func(fields string) string { return resourceWith("tolerations: {default: [{" + fields + "}]}") }
	rule := func(fields string) string { return resourceWith("pools: [{" + fields + "}]") }
	override := func(fields string) string { return "kind: OpenStack\nspec: {operatorOverrides: [{" + fields + "}]}" }
	for _, c := range []struct{ text, want string }{
		{"", "holds no policy"},
		{"kind: ConfigMap", "holds no policy"},
		{"kind: Openstack\napiVersion: operator.openstack.org/v1beta1", "write OpenStack"},
		{"spec: {}", "has a spec but no kind"},
		{"kind: NovaWorkloadPolicy\napiVersion: v1", "write NovaWorkloadPolicy and kubelet-cpu-agent.io/v1alpha1"},
		{resourceWith("priorityClassName: {nova_comptue: a}"), `spec.priorityClassName: unknown key "nova_comptue"; did you mean "nova_compute"?`},
		{resourceWith("priorityClassName: {conductor: null}"), `did you mean "nova_conductor"?`},
		{resourceWith("runtimeClassName: {glance_api: a}"), "use one of nova_compute, "},
		{resourceWith("priorityClassName: platform"), "spec.priorityClassName: found a string; write a mapping"},
		{resourceWith("priorityClassName: {default: 'platform '}"), `"platform " is not a valid name`},
		{resourceWith("priorityClassname: {}"), `did you mean "priorityClassName"?`},
		{resourceWith("rollout: immediate"), `did you mean "Immediate"?`},
		{resourceWith("novaCPUSets: 'true'"), "write true or false, with no quotes"},
		{resourceWith(`tolerations: {"\e[2J": []}`), `unknown key "\x1b[2J"`},
		{toleration("key: a, efect: NoSchedule"), `did you mean "effect"?`},
		{toleration("key: a, value: true"), "it takes text, so put it in quotes"},
		{toleration("key: a, effect: NoExecute, tolerationSeconds: '600'"), "tolerationSeconds: found a string; write a whole number"},
		{toleration("key: a, tolerationSeconds: 1"), "needs effect NoExecute"},
		{toleration("key: a, operator: Exists, value: b"), "takes no value"},
		{toleration("key: a, value: 'b c'"), "not a taint value"},
		{toleration("effect: NoSchedule"), "has no key"},
		{rule("role: vms, workloads: [nova_compute]"), `did you mean "vm"?`},
		{rule("role: vm"), "selects nothing"},
		{rule("role: vm, selector: {}"), "would select every workload"},
		{rule("role: vm, selector: {matchExpressions: [{key: a, operator: Is}]}"), "not a valid label selector operator"},
		{rule("role: vm, workloads: [db_sync], tolerateTaints: ['a=b:NoSchedule']"), "write the key alone"},
		{rule("role: vm, workloads: [db_sync], tolerateTaints: [node.kubernetes.io/not-ready]"), "pods would restart each time"},
		{resourceWith("pools: [" + strings.Repeat("{},", 65) + "]"), "has 65 entries; keep it to 64"},
		{override("name: nova, toleration: []"), `did you mean "tolerations"?`},
		{override("name: nova}, {name: nova"), "listed twice"},
		{override("name: nova, controllerManager: {resources: {limits: {memory: 4GB}}}"), "not a quantity"},
		{override("name: nova, controllerManager: {resources: {limits: {memory: '1e-2000'}}}"), `limits: "1e-2000" is too long, too large or too fine`},
		{override("name: nova, controllerManager: {resources: {limits: {cpu: -1}}}"), "cpu is negative"},
		{"kind: OpenStack\nspec: {operatorOverride: []}", `did you mean "operatorOverrides"?`},
		{"pod: {priorityClassName: {nova-compute: a}}", `pod.priorityClassName: unknown key "nova-compute"; did you mean "nova_compute"?`},
		{"pod: {runtimeClassNames: {}}", `did you mean "runtimeClassName"?`},
	} {
		if _, err := Load(strings.NewReader(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s\ngot %v, want %q", c.text, err, c.want)
		}
	}
}

func TestLaterSourcesWin(t *testing.T) {
	set, err := Load(strings.NewReader(resourceWith("priorityClassName: {default: a, db_sync: b, db_init: c}") + `---
kind: Namespace
---
images: {}
pod:
  replicas: {osapi: 3}
  priorityClassName: {db_sync: d, db_init: null, bootstrap: e}
---
kind: OpenStack
metadata: {namespace: operators}
spec: {operatorOverrides: [{name: nova, replicas: 0, controllerManager: {env: []}}]}
`))
	if err != nil {
		t.Fatal(err)
	}
	nova, _ := set.For("openstack")
	if diff := cmp.Diff(v1alpha1.Classes{"default": "a", "db_sync": "d", "db_init": "c"}, nova.PriorityClassName); diff != "" {
		t.Error(diff)
	}
	if !nova.JobLabels || len(nova.OperatorOverrides) != 0 {
		t.Errorf("in openstack: %+v", nova)
	}
	if p, _ := set.For("operators"); p.JobLabels || len(p.OperatorOverrides) != 1 || p.PriorityClassName[DefaultKey] != "" {
		t.Errorf("in operators: %+v", p)
	}
}

func TestNoNamespaceIsAmbiguousBetweenTwoPolicies(t *testing.T) {
	set := Set{{Namespace: "a", JobLabels: true}, {Namespace: "b", JobLabels: true}}
	if _, err := set.For(""); err == nil || !strings.Contains(err.Error(), "--namespace") {
		t.Errorf("got %v", err)
	}
}

func TestAPolicyIsInheritedUntilItChanges(t *testing.T) {
	seen := []metav1.Condition{{Type: v1alpha1.ConditionReady, ObservedGeneration: 3}}
	for name, c := range map[string]struct {
		generation int64
		status     v1alpha1.Status
		want       bool
	}{
		"new":                         {1, v1alpha1.Status{}, false},
		"seen by an older controller": {3, v1alpha1.Status{Conditions: seen}, true},
		"and then by this one":        {3, v1alpha1.Status{Conditions: seen, InheritedGeneration: new(int64(3))}, true},
		"changed since":               {3, v1alpha1.Status{Conditions: seen, InheritedGeneration: new(int64(2))}, false},
		"seen by this one only":       {3, v1alpha1.Status{Conditions: seen, InheritedGeneration: new(int64(0))}, false},
	} {
		p, err := Acting([]v1alpha1.NovaWorkloadPolicy{{ObjectMeta: metav1.ObjectMeta{Generation: c.generation}, Status: c.status}})
		if err != nil || p.Inherited != c.want {
			t.Errorf("%s: inherited is %t, error %v", name, p.Inherited, err)
		}
	}
}

func TestKeyOf(t *testing.T) {
	chart := func(component string) map[string]string {
		return map[string]string{"application": "nova", "component": component}
	}
	for _, c := range []struct {
		kind   string
		labels map[string]string
		want   string
	}{
		{"CronJob", chart("cell-setup"), "nova_cell_setup"},
		{"Job", chart("cell-setup"), ""},
		{"StatefulSet", chart("conductor"), "nova_conductor"},
		{"Job", map[string]string{"application": "glance", "component": "db-sync"}, ""},
		{"StatefulSet", map[string]string{"service": "nova-api"}, "nova_api_osapi"},
		{"Deployment", nil, ""},
	} {
		if got := KeyOf(c.kind, c.labels); got != c.want {
			t.Errorf("KeyOf(%s, %v) = %q, want %q", c.kind, c.labels, got, c.want)
		}
	}
}

// The CRD's markers spell out the keys and roles a second time.
func TestCRDKnowsTheSameWords(t *testing.T) {
	crd, err := os.ReadFile(tools.Repo(t, "deploy", "controller", "kubelet-cpu-agent.io_novaworkloadpolicies.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	text := strings.Join(strings.Fields(string(crd)), " ")
	if rule := "k in ['" + strings.Join(slices.Insert(keyNames(), 0, DefaultKey), "','") + "']"; strings.Count(text, rule) != 3 {
		t.Errorf("the CRD does not have %s for each of its three maps", rule)
	}
	for _, role := range cpupool.Roles() {
		if !slices.Contains(fleet.Roles(), string(role)) {
			t.Errorf("no rule can follow the agent's role %s", role)
		}
	}
	for _, words := range [][]string{keyNames(), fleet.Roles()} {
		if enum := "enum: - " + strings.Join(words, " - ") + " type"; !strings.Contains(text, enum) {
			t.Errorf("the CRD lacks %s", enum)
		}
	}
}
