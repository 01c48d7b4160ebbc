//go:build integration

package nova_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
)

const (
	passes = metricPrefix + "reconciles_total"
	// aPassComes is twice the time for which the controller gathers events.
	aPassComes = time.Second
)

// TestView is about when the controller looks, and what it has read by then. No controller
// manager runs, so nothing changes that the test does not change.
func TestView(t *testing.T) {
	s := install(t, controlplane.Options{})
	n := s.newSpace(t)
	n.addNode(t, "compute-1", withVMPool, tainted)
	n.apply(t, policyManifest("nova", "rollout: Immediate, priorityClassName: {default: platform}, pools: [{role: vm, workloads: [nova_compute], "+
		"selector: {matchLabels: {application: libvirt}}, requireNode: true, tolerateTaints: ["+computeTaint+"]}]"))
	// This one never gets its RoleBinding.
	check(t, s.client.Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: "unbound", Labels: map[string]string{v1alpha1.NamespaceLabel: v1alpha1.NamespaceEnabled},
	}}))

	var slow atomic.Pointer[string]
	slow.Store(&n.namespace)
	link := s.startRelay(t, func(_ http.ResponseWriter, r *http.Request) bool {
		for r.URL.Path == "/api/v1/namespaces/"+*slow.Load()+"/pods" && r.Context().Err() == nil {
			time.Sleep(10 * time.Millisecond)
		}
		return true
	})
	r := s.launchController(t, link.kubeconfig)

	t.Run("not ready before the pods are read", func(t *testing.T) {
		r.await(t, "/readyz/webhook")
		n.checkUnreported(t)
		if _, err := fetch(t.Context(), "http://"+r.health+"/readyz"); err == nil {
			t.Error("the replica is ready")
		}
		slow.Store(new(""))
		s.awaitServing(t, r)
		n.apply(t, daemonSet("nova", "compute"))
		contains(t, n.field(t, "ds/nova-compute", ".spec.template.spec.affinity"), nodeapi.PoolLabel("vm"))
	})
	t.Run("still ready while a new namespace is read", func(t *testing.T) {
		late := &space{s, "late"}
		slow.Store(&late.namespace)
		defer slow.Store(new(""))
		// With the RoleBinding first, nothing is refused.
		s.Kubectl(t, "", "create", "namespace", late.namespace)
		late.kubectl(t, "create", "rolebinding", name, "--clusterrole", name+"-namespace", "--serviceaccount", home+":"+name)
		s.Kubectl(t, "", "label", "namespace", late.namespace, v1alpha1.NamespaceLabel+"="+v1alpha1.NamespaceEnabled)
		late.apply(t, policyManifest("nova", "novaCPUSets: true"))
		late.checkUnreported(t)
		_, err := fetch(t.Context(), "http://"+r.health+"/readyz")
		check(t, err)
		slow.Store(new(""))
		late.awaitPolicy(t)
	})
	// Its retries would count as passes.
	s.Kubectl(t, "", "label", "namespace", "unbound", v1alpha1.NamespaceLabel+"-")

	t.Run("what is not Nova's causes no pass", func(t *testing.T) { testNoPass(t, n, r) })
	t.Run("pods that a policy depends on do", func(t *testing.T) { testPass(t, n, r) })
	t.Run("a Node that leaves rolls nothing", func(t *testing.T) { testNodeLeaves(t, n) })
}

// checkUnreported gives a pass the time to give up on the namespace.
func (n *space) checkUnreported(t *testing.T) {
	t.Helper()
	time.Sleep(2 * aPassComes)
	equal(t, "the policy's status", "", n.field(t, "nwp/nova", ".status"))
}

// awaitRest returns the number of passes once they have stopped.
func (r replica) awaitRest(t testing.TB) (count float64) {
	t.Helper()
	eventually(t, "at rest", true, func() bool {
		count = r.metric(t, passes)
		time.Sleep(aPassComes)
		return count == r.metric(t, passes)
	})
	return count
}

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

func (n *space) podOf(t *testing.T, ds *appsv1.DaemonSet, node string) *corev1.Pod {
	t.Helper()
	pod := &corev1.Pod{ObjectMeta: n.meta(ds.Name + "-" + node), Spec: *ds.Spec.Template.Spec.DeepCopy()}
	pod.Labels, pod.Spec.NodeName = ds.Spec.Template.Labels, node
	pod.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(ds, appsv1.SchemeGroupVersion.WithKind("DaemonSet"))}
	check(t, n.client.Create(t.Context(), pod))
	return pod
}

func testNoPass(t *testing.T, n *space, r replica) {
	ctx := t.Context()
	n.apply(t, daemonSet("neutron", "agent"))
	neutron := n.daemonSet(t, "neutron-agent")
	compute := n.podOf(t, new(n.daemonSet(t, "nova-compute")), "compute-1")
	before := r.awaitRest(t)

	bare := n.barePod("debug", "other", "shell")
	check(t, n.client.Create(ctx, bare))
	ready := mergePatch(`{"status":{"conditions":[{"type":"Ready","status":"True"}]}}`)
	for _, pod := range []*corev1.Pod{bare, n.podOf(t, &neutron, "compute-1")} {
		check(t, n.client.Status().Patch(ctx, pod, ready))
		check(t, n.client.Status().Patch(ctx, pod, mergePatch(`{"status":{"phase":"Succeeded"}}`)))
		check(t, n.client.Delete(ctx, pod))
	}
	check(t, n.client.Status().Patch(ctx, &neutron, mergePatch(`{"status":{"numberReady":1}}`)))
	// Nor does anything depend on these.
	check(t, n.client.Status().Patch(ctx, compute, ready))
	n.kubectl(t, "annotate", "node", "compute-1", nodeapi.StatusAnnotation+`={"state":"Applied","version":"v2","warnings":["w"]}`)
	equal(t, "passes", before, r.awaitRest(t))
}

func testPass(t *testing.T, n *space, r replica) {
	for _, pod := range []*corev1.Pod{n.barePod("by-key", "nova", "test"), n.barePod("by-selector", "libvirt", "debug")} {
		check(t, n.client.Create(t.Context(), pod))
		n.awaitState(t, "Pod/"+pod.Name, v1alpha1.InEffect)
	}

	// The rule comes to select a workload whose old pod it does not select.
	n.apply(t, `{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: old}, spec: {selector: {matchLabels: {component: old}}, template: `+template("other", "old", "")+`}}`)
	stray := n.podOf(t, new(n.daemonSet(t, "old")), "plain")
	r.awaitRest(t)
	n.kubectl(t, "patch", "ds/old", "-p", `{"spec":{"template":{"metadata":{"labels":{"application":"libvirt"}}}}}`)
	n.awaitState(t, "DaemonSet/old", v1alpha1.Pending, `"plain"`)
	r.awaitRest(t)
	check(t, n.client.Delete(t.Context(), stray, client.GracePeriodSeconds(0)))
	n.awaitState(t, "DaemonSet/old", v1alpha1.InEffect)
}

func testNodeLeaves(t *testing.T, n *space) {
	joined := n.daemonSet(t, "nova-compute").Generation + 1
	t.Run("with a taint of its own", func(t *testing.T) {
		n.addNode(t, "gpu", withVMPool, tainted, func(node *corev1.Node) { node.Spec.Taints[0].Value = "gpu" })
		eventually(t, "generation once it has joined", joined, func() int64 { return n.daemonSet(t, "nova-compute").Generation })
	})
	// The last Node of the pool goes out of it too, and the status shows when that has been seen.
	n.kubectl(t, "annotate", "node", "compute-1", nodeapi.PoolsAnnotation+"-")
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.InEffect, "no Node has a pool of role vm any more")
	n.apply(t, daemonSet("nova", "compute"))
	equal(t, "generation", joined, n.daemonSet(t, "nova-compute").Generation)
}
