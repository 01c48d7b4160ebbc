//go:build integration

package nova_test

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func testGlobalDefaultClass(t *testing.T, n *space) {
	n.Kubectl(t, "", "create", "priorityclass", "everyone", "--value=5", "--global-default", "--preemption-policy=Never")
	defer n.Kubectl(t, "", "delete", "priorityclass", "everyone")
	n.setPolicy(t, "priorityClassName: {nova_tests: platform}, tolerations: {nova_tests: []}")

	describe := func(pod *corev1.Pod) string {
		check(t, n.client.Create(t.Context(), pod))
		return fmt.Sprintln(pod.Spec.PriorityClassName, *pod.Spec.Priority, *pod.Spec.PreemptionPolicy, tolerations(pod.Spec))
	}
	equal(t, "another pod", "everyone 5 Never not-ready=300 unreachable=300\n", describe(n.barePod("other", "glance", "test")))
	equal(t, "Nova's pod", "platform 100000 PreemptLowerPriority not-ready=120 unreachable=120\n", describe(n.barePod("nova-test", "nova", "test")))
	n.awaitState(t, "Pod/nova-test", v1alpha1.InEffect)
}

func testRunningJob(t *testing.T, n *space) {
	n.apply(t, job("db-sync"))
	pod := n.awaitPods(t, "db-sync", 1, false)[0]

	n.setPolicy(t, "rollout: Immediate, priorityClassName: {db_sync: platform}")
	n.awaitState(t, "Job/nova-db-sync", v1alpha1.Pending, "only at creation", pod.Name)
	equal(t, "label that was caught up on", "db-sync", n.field(t, "job/nova-db-sync", ".metadata.labels.component"))
	n.setPolicy(t, "rollout: Immediate, priorityClassName: {db_sync: compute-critical}")
	n.apply(t, job("db-sync"))

	n.finish(t, pod)
	n.kubectl(t, "wait", "--for=condition=Complete", "job/nova-db-sync")
	equal(t, "class of the pod", "", n.field(t, "pod/"+pod.Name, ".spec.priorityClassName"))
	n.kubectl(t, "delete", "job/nova-db-sync", "--cascade=foreground", "--timeout=40s")
	n.awaitPods(t, "db-sync", 0, false)
}

func testLibvirt(t *testing.T, n *space) {
	n.addNode(t, "compute-1", withVMPool, tainted)
	n.apply(t, n.example(t, "policy.yaml"))
	n.awaitPolicy(t)
	n.apply(t, daemonSet("libvirt", "libvirt")+"---\n"+daemonSet("fluentd", "logs"))

	equal(t, "libvirt's tolerations", "own compute", tolerations(n.daemonSet(t, "libvirt-libvirt").Spec.Template.Spec))
	equal(t, "libvirt's Node", "compute-1", n.awaitPods(t, "libvirt", 1, true)[0].Spec.NodeName)
	equal(t, "a stranger's tolerations", "own", tolerations(n.daemonSet(t, "fluentd-logs").Spec.Template.Spec))
}

func testApplyAgain(t *testing.T, n *space) {
	n.addNode(t, "compute-1", withVMPool, tainted)
	n.setPolicy(t, "priorityClassName: {default: platform}, "+vmRule+", requireNode: true}]")
	manifest := daemonSet("nova", "compute")
	applyEveryWay := func() {
		for range 2 {
			n.apply(t, manifest)
			n.apply(t, manifest, "--server-side", "--field-manager=argocd-controller", "--force-conflicts")
			n.Kubectl(t, manifest, "replace", "-f-", "--namespace", n.namespace)
		}
		ds := n.daemonSet(t, "nova-compute")
		equal(t, "generation", 1, ds.Generation)
		equal(t, "class", "platform", ds.Spec.Template.Spec.PriorityClassName)
		equal(t, "tolerations", "own compute", tolerations(ds.Spec.Template.Spec))
	}
	applyEveryWay()
	n.setPolicy(t, "priorityClassName: {default: compute-critical}")
	applyEveryWay()
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.Pending, "priorityClassName, tolerations, affinity")
}

func testAnnotate(t *testing.T, n *space) {
	n.setPolicy(t, "priorityClassName: {nova_compute: platform}")
	n.apply(t, daemonSet("nova", "compute"))
	n.setPolicy(t, "priorityClassName: {nova_compute: compute-critical}")

	n.kubectl(t, "annotate", "ds/nova-compute", "owner=storage-team")
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.Pending, "priorityClassName", "kubectl rollout restart")
	equal(t, "generation", 1, n.daemonSet(t, "nova-compute").Generation)

	n.kubectl(t, "rollout", "restart", "ds/nova-compute")
	ds := n.daemonSet(t, "nova-compute")
	equal(t, "generation after the remedy", 2, ds.Generation)
	equal(t, "class after the remedy", "compute-critical", ds.Spec.Template.Spec.PriorityClassName)
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.InEffect)
	equal(t, "printer columns", "nova True InEffect 1 0 0 0", strings.Join(strings.Fields(n.kubectl(t, "get", "nwp", "--no-headers"))[:7], " "))
}

func testAffinityWaits(t *testing.T, n *space) {
	n.addNode(t, "compute-1", withVMPool)
	n.addNode(t, "compute-2")
	n.addNode(t, "compute-3")
	n.apply(t, daemonSet("nova", "compute"))
	n.awaitPods(t, "compute", 3, true)

	n.setPolicy(t, "rollout: Immediate, pools: [{role: vm, workloads: [nova_compute], requireNode: true}]")
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.Pending, `: "compute-2", "compute-3";`)
	equal(t, "generation", 1, n.daemonSet(t, "nova-compute").Generation)

	n.kubectl(t, "label", "node", "compute-2", "compute-3", nodeapi.PoolLabel("vm")+"=true")
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.InEffect)
	contains(t, n.field(t, "ds/nova-compute", ".spec.template.spec.affinity"), nodeapi.PoolLabel("vm"))
}

func testImmediateAndRemoval(t *testing.T, n *space) {
	n.addNode(t, "compute-1", withVMPool, tainted)
	n.apply(t, daemonSet("nova", "compute"), "--server-side")
	original := n.field(t, "ds/nova-compute", ".spec.template")

	const class = "rollout: Immediate, priorityClassName: {default: platform}"
	n.setPolicy(t, class+", "+vmRule+", requireNode: true}]")
	equal(t, "tolerations", "own compute", tolerations(n.daemonSet(t, "nova-compute").Spec.Template.Spec))
	// This would conflict if the reconciler owned the fields.
	n.apply(t, daemonSet("nova", "compute"), "--server-side")
	equal(t, "generation", 2, n.daemonSet(t, "nova-compute").Generation)

	n.setPolicy(t, class)
	spec := n.daemonSet(t, "nova-compute").Spec.Template.Spec
	equal(t, "without the rule", "platform own true", fmt.Sprint(spec.PriorityClassName, " ", tolerations(spec), " ", spec.Affinity == nil))

	n.kubectl(t, "delete", "nwp/nova")
	eventually(t, "template without the policy", original, func() string { return n.field(t, "ds/nova-compute", ".spec.template") })
	equal(t, "record", "", n.daemonSet(t, "nova-compute").Annotations[workload.RecordAnnotation])
}

func testMissingClass(t *testing.T, n *space) {
	n.setPolicy(t, "rollout: Immediate, priorityClassName: {default: late}, runtimeClassName: {default: late}")
	n.apply(t, daemonSet("nova", "compute"))
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.Pending, "PriorityClass late does not exist", "RuntimeClass late does not exist")
	equal(t, "classes", "", n.field(t, "ds/nova-compute", ".spec.template.spec['priorityClassName','runtimeClassName']"))

	n.kubectl(t, "create", "priorityclass", "late", "--value=1")
	n.apply(t, "apiVersion: node.k8s.io/v1\nkind: RuntimeClass\nmetadata: {name: late}\nhandler: kata\noverhead: {podFixed: {cpu: 250m}}")
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.InEffect)
	equal(t, "classes", "late late", n.field(t, "ds/nova-compute", ".spec.template.spec['priorityClassName','runtimeClassName']"))

	check(t, n.client.Create(t.Context(), n.barePod("nova-test", "nova", "test")))
	equal(t, "a pod's overhead", "250m", n.field(t, "pod/nova-test", ".spec.overhead.cpu"))
}

func testCellSetup(t *testing.T, n *space) {
	n.addNode(t, "compute-1", withVMPool)
	n.setPolicy(t, "priorityClassName: {nova_cell_setup: platform}, pools: [{role: vm, selector: {matchLabels: {application: nova}}, priorityClassName: ordinary}]")
	n.apply(t, job("cell-setup")+`---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nova-cell-setup}
spec: {schedule: "@yearly", jobTemplate: {spec: {template: `+template("nova", "cell-setup", "restartPolicy: Never")+"}}}")
	n.kubectl(t, "create", "job", "from-cron", "--from=cronjob/nova-cell-setup")

	for _, pod := range n.awaitPods(t, "cell-setup", 2, false) {
		want := map[string]string{"from-cron": "platform", "nova-cell-setup": "ordinary"}[pod.Labels[batchv1.JobNameLabel]]
		equal(t, "class of "+pod.Name, want, pod.Spec.PriorityClassName)
	}
	equal(t, "job template's label", "cell-setup", n.field(t, "cronjob/nova-cell-setup", ".spec.jobTemplate.metadata.labels.component"))
}

func testOperator(t *testing.T, n *space) {
	const operator = "deploy/glance-operator-controller-manager"
	n.kubectl(t, "create", "deployment", strings.TrimPrefix(operator, "deploy/"), "--image=operator")
	n.kubectl(t, "set", "resources", operator, "--limits=cpu=1,memory=1Gi")
	n.setPolicy(t, "rollout: Immediate, operatorOverrides: [{name: glance, controllerManager: {resources: {limits: {memory: 4096Mi}, requests: {cpu: 1}}}}]")
	n.awaitReason(t, "nova", "InEffect")
	equal(t, "resources", `{"limits":{"cpu":"1","memory":"4Gi"},"requests":{"cpu":"1"}}`, n.field(t, operator, ".spec.template.spec.containers[0].resources"))
	equal(t, "tolerations", "120 120", n.field(t, operator, ".spec.template.spec.tolerations[*].tolerationSeconds"))

	n.kubectl(t, "delete", "nwp/nova")
	eventually(t, "resources without the policy", `{"limits":{"cpu":"1","memory":"1Gi"}}`, func() string {
		return n.field(t, operator, ".spec.template.spec.containers[0].resources")
	})
}

func testNodeTrouble(t *testing.T, n *space) {
	n.addNode(t, "compute-1", withVMPool, tainted)
	n.setPolicy(t, "rollout: Immediate, "+vmRule+", requireNode: true}]")
	n.apply(t, daemonSet("nova", "compute"))

	n.kubectl(t, "taint", "node", "compute-1", corev1.TaintNodeNotReady+":NoSchedule", corev1.TaintNodeUnreachable+":NoSchedule")
	n.kubectl(t, "patch", "node", "compute-1", "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"Unknown"}]}}`)
	n.kubectl(t, "annotate", "node", "compute-1", nodeapi.StatusAnnotation+`={"state":"Pending"}`)
	// Once this last Node is reported, the controller has seen all of the above.
	n.addNode(t, "liar", withVMPool, func(node *corev1.Node) {
		node.Spec.Taints = []corev1.Taint{{Key: "secret.example.com/vault", Effect: corev1.TaintEffectNoSchedule}}
	})
	n.addNode(t, "garbled", annotated(nodeapi.PoolsAnnotation, `{"p":{"role":"vm","cpus":"0-5000000"}}`))
	eventually(t, "invalid Nodes", "garbled", func() string { return n.field(t, "nwp/nova", ".status.invalidNodes[*].name") })

	ds := n.daemonSet(t, "nova-compute")
	equal(t, "generation", 1, ds.Generation)
	equal(t, "tolerations", "own compute", tolerations(ds.Spec.Template.Spec))
}

// refusal returns what kubectl prints for a manifest that the server refuses.
func (n *space) refusal(t *testing.T, manifest string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), tools.Path(t, "kubectl"), "--kubeconfig", n.AdminKubeconfig(), "--cache-dir", t.TempDir(), "apply", "-f-", "--namespace", n.namespace)
	cmd.Stdin = strings.NewReader(manifest)
	out, err := cmd.CombinedOutput()
	if err == nil {
		t.Fatalf("the server accepted:\n%s", manifest)
	}
	return string(out)
}

func testPolicyChecks(t *testing.T, n *space) {
	contains(t, n.refusal(t, policyManifest("nova", "priorityClassName: {nova_comptue: platform}")), `did you mean "nova_compute"?`)
	contains(t, n.refusal(t, policyManifest("nova", "tolerations: {default: [{key: a, tolerationSeconds: 5}]}")), "needs effect NoExecute")

	n.setPolicy(t, "priorityClassName: {default: platform, nova_compute: null}")
	n.apply(t, policyManifest("second", "priorityClassName: {default: ordinary}"))
	n.awaitReason(t, "second", "Superseded")
	n.apply(t, daemonSet("nova", "compute"))
	equal(t, "class", "platform", n.daemonSet(t, "nova-compute").Spec.Template.Spec.PriorityClassName)

	n.kubectl(t, "delete", "nwp/nova")
	n.awaitReason(t, "second", "Pending")
}

func testOptIn(t *testing.T, n *space) {
	n = &space{n.suite, "outside"}
	n.Kubectl(t, "", "create", "namespace", n.namespace)
	n.apply(t, policyManifest("nova", "rollout: Immediate, priorityClassName: {default: platform}"))
	n.awaitReason(t, "nova", "NamespaceNotEnabled")
	n.apply(t, daemonSet("nova", "compute"))
	defer n.kubectl(t, "delete", "ds/nova-compute")
	equal(t, "class", "", n.daemonSet(t, "nova-compute").Spec.Template.Spec.PriorityClassName)

	n.Kubectl(t, "", "label", "namespace", n.namespace, v1alpha1.NamespaceLabel+"="+v1alpha1.NamespaceEnabled)
	eventually(t, "remedy names the RoleBinding", true, func() bool {
		return strings.Contains(n.field(t, "nwp/nova", ".status.conditions[0].message"), "add a RoleBinding")
	})

	n.Kubectl(t, n.example(t, "namespace.yaml"), "apply", "-f-")
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.InEffect)
	equal(t, "class", "platform", n.daemonSet(t, "nova-compute").Spec.Template.Spec.PriorityClassName)
}
