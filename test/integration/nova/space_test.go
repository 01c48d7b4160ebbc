//go:build integration

package nova_test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	computeTaint = "node.example.com/compute"
	// vmRule is the start of a policy's spec; a test may add fields to the rule.
	vmRule = "pools: [{role: vm, workloads: [nova_compute], tolerateTaints: [" + computeTaint + "]"
)

// space is a namespace that has opted in.
type space struct {
	*suite
	namespace string
}

func (s *suite) newSpace(t testing.TB) *space {
	t.Helper()
	s.spaces++
	n := &space{s, fmt.Sprintf("openstack-%d", s.spaces)}
	s.Kubectl(t, n.example(t, "namespace.yaml"), "apply", "-f-")
	check(t, client.IgnoreAlreadyExists(s.client.Create(t.Context(), &corev1.ServiceAccount{ObjectMeta: n.meta("default")})))
	// Left running, its DaemonSets would follow the Nodes of later stories.
	t.Cleanup(func() {
		check(t, s.client.DeleteAllOf(context.Background(), &appsv1.DaemonSet{}, client.InNamespace(n.namespace)))
	})
	return n
}

func (n *space) meta(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: n.namespace, Name: name}
}

// example returns a file of examples/nova, moved to this namespace.
func (n *space) example(t testing.TB, file string) string {
	t.Helper()
	text, err := os.ReadFile(tools.Repo(t, "examples", "nova", file))
	check(t, err)
	return strings.ReplaceAll(string(text), ": openstack\n", ": "+n.namespace+"\n")
}

func (n *space) kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return n.Kubectl(t, "", append(args, "--namespace", n.namespace)...)
}

func (n *space) apply(t testing.TB, manifest string, flags ...string) {
	t.Helper()
	n.Kubectl(t, manifest, append([]string{"apply", "-f-", "--namespace", n.namespace}, flags...)...)
}

// field returns a JSONPath of an object such as "ds/nova-compute".
func (n *space) field(t testing.TB, object, path string) string {
	t.Helper()
	return n.kubectl(t, "get", object, "-o", "jsonpath={"+path+"}")
}

func policyManifest(name, spec string) string {
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: %s}\nspec: {%s}\n", v1alpha1.APIVersion, v1alpha1.Kind, name, spec)
}

// setPolicy returns once the controller has acted on the policy.
func (n *space) setPolicy(t testing.TB, spec string) {
	t.Helper()
	n.apply(t, policyManifest("nova", spec))
	n.awaitPolicy(t)
}

func (n *space) awaitPolicy(t testing.TB) {
	t.Helper()
	eventually(t, "policy observed", true, func() bool {
		p := n.policy(t)
		ready := meta.FindStatusCondition(p.Status.Conditions, v1alpha1.ConditionReady)
		return ready != nil && ready.ObservedGeneration == p.Generation && !strings.HasPrefix(ready.Reason, "Namespace")
	})
}

func (n *space) policy(t testing.TB) (p v1alpha1.NovaWorkloadPolicy) {
	t.Helper()
	n.get(t, "nova", &p)
	return p
}

func (n *space) get(t testing.TB, name string, into client.Object) {
	t.Helper()
	check(t, n.client.Get(t.Context(), client.ObjectKey{Namespace: n.namespace, Name: name}, into))
}

func (n *space) awaitReason(t testing.TB, policy, want string) {
	t.Helper()
	eventually(t, "reason of "+policy, want, func() string { return n.field(t, "nwp/"+policy, ".status.conditions[0].reason") })
}

// awaitState waits until the status has the state for "Kind/name", with a
// message that has all the parts.
func (n *space) awaitState(t testing.TB, object string, state v1alpha1.State, parts ...string) {
	t.Helper()
	want := fmt.Sprint(state, parts)
	eventually(t, "state of "+object, want, func() string {
		for _, w := range n.policy(t).Status.Workloads {
			if w.Kind+"/"+w.Name != object {
				continue
			}
			if w.State == state && !slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(w.Message, p) }) {
				return want
			}
			return fmt.Sprint(w.State, ": ", w.Message)
		}
		return "not listed"
	})
}

func (n *space) daemonSet(t testing.TB, name string) (ds appsv1.DaemonSet) {
	t.Helper()
	n.get(t, name, &ds)
	return ds
}

// awaitPods waits for that many pods with the component label, and returns
// them in order of Node.
func (n *space) awaitPods(t testing.TB, component string, count int, bound bool) []corev1.Pod {
	t.Helper()
	var pods []corev1.Pod
	eventually(t, "pods of "+component, count, func() int {
		var list corev1.PodList
		check(t, n.client.List(t.Context(), &list, client.InNamespace(n.namespace), client.MatchingLabels{"component": component}))
		pods = slices.DeleteFunc(list.Items, func(p corev1.Pod) bool { return p.DeletionTimestamp != nil || bound && p.Spec.NodeName == "" })
		return len(pods)
	})
	slices.SortFunc(pods, func(a, b corev1.Pod) int { return strings.Compare(a.Spec.NodeName, b.Spec.NodeName) })
	return pods
}

// finish reports, as kubelet would, that a pod has succeeded.
func (n *space) finish(t testing.TB, pod corev1.Pod) {
	t.Helper()
	n.kubectl(t, "patch", "pod", pod.Name, "--subresource=status", "-p", `{"status":{"phase":"Succeeded"}}`)
}

type nodeOption func(*corev1.Node)

func tainted(node *corev1.Node) {
	node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: computeTaint, Value: "true", Effect: corev1.TaintEffectNoSchedule})
}

func withVMPool(node *corev1.Node) {
	metav1.SetMetaDataLabel(&node.ObjectMeta, nodeapi.PoolLabel("vm"), "true")
	annotated(nodeapi.PoolsAnnotation, `{"default":{"role":"default","cpus":"0-3"},"guests":{"role":"vm","cpus":"4-7"}}`)(node)
}

func annotated(key, value string) nodeOption {
	return func(node *corev1.Node) { metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value) }
}

func (s *suite) addNode(t testing.TB, name string, options ...nodeOption) {
	t.Helper()
	room := corev1.ResourceList{"cpu": resource.MustParse("8"), "memory": resource.MustParse("16Gi"), "pods": resource.MustParse("110")}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"openstack-compute-node": "enabled"}},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room.DeepCopy(),
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}
	for _, option := range options {
		option(node)
	}
	check(t, s.client.Create(t.Context(), node))
	t.Cleanup(func() { check(t, s.client.Delete(context.Background(), node)) })
}

// template is a pod template in flow style.
func template(application, component, spec string) string {
	return fmt.Sprintf("{metadata: {labels: {application: %s, component: %s}}, spec: {containers: [{name: %[1]s-%[2]s, image: nova}], %s}}", application, component, spec)
}

func daemonSet(application, component string) string {
	return fmt.Sprintf(`apiVersion: apps/v1
kind: DaemonSet
metadata: {name: %s-%s}
spec:
  selector: {matchLabels: {application: %[1]s, component: %[2]s}}
  template: %s
`, application, component, template(application, component, "tolerations: [{key: own, operator: Exists}]"))
}

func job(component string) string {
	return fmt.Sprintf(`apiVersion: batch/v1
kind: Job
metadata: {name: nova-%s, labels: {app.kubernetes.io/managed-by: Helm}}
spec:
  template: %s
`, component, template("nova", component, "restartPolicy: Never"))
}

func (n *space) barePod(name, application, component string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: n.meta(name), Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "nova"}}}}
	pod.Labels = map[string]string{"application": application, "component": component}
	return pod
}

// tolerations is a pod's tolerations in short, such as "own not-ready=120".
func tolerations(spec corev1.PodSpec) string {
	var words []string
	for _, t := range spec.Tolerations {
		word := t.Key[strings.LastIndex(t.Key, "/")+1:]
		if t.TolerationSeconds != nil {
			word += fmt.Sprint("=", *t.TolerationSeconds)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}
