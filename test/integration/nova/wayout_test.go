//go:build integration

package nova_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func (n *space) isWired(t *testing.T) bool {
	t.Helper()
	return handover.IsWired(new(n.daemonSet(t, "nova-compute").Spec.Template.Spec))
}

func testWayOut(t *testing.T, n *space) {
	n.addNode(t, "compute-1", annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"4-7"}`))
	n.setPolicy(t, "rollout: Immediate, novaCPUSets: true")
	n.apply(t, daemonSet("nova", "compute"))

	n.setPolicy(t, "rollout: Immediate")
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.Skipped, "keeps taking its CPU sets", workload.OwnCPUSetsAnnotation)
	n.kubectl(t, "delete", "nwp/nova")
	n.kubectl(t, "rollout", "restart", "ds/nova-compute")
	equal(t, "wired without a policy", true, n.isWired(t))

	n.kubectl(t, "annotate", "ds/nova-compute", workload.OwnCPUSetsAnnotation+"=true")
	equal(t, "wired with sets of its own", false, n.isWired(t))
}

func testNotWired(t *testing.T, n *space) {
	n.addNode(t, "compute-1", annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"4-7"}`))
	n.addNode(t, "without-sets")
	n.setPolicy(t, "")
	n.apply(t, daemonSet("nova", "compute"))
	n.awaitPods(t, "compute", 2, true)
	n.awaitComputePods(t, "compute-1 NotWired")
	n.awaitReason(t, "nova", "InEffect")

	n.kubectl(t, "annotate", "ds/nova-compute", workload.OwnCPUSetsAnnotation+"=true")
	n.awaitComputePods(t, "")
}

func testLateTaint(t *testing.T, n *space) {
	n.addNode(t, "compute-1", withVMPool)
	n.setPolicy(t, vmRule+"}]")
	n.apply(t, daemonSet("nova", "compute"))
	old := n.awaitPods(t, "compute", 1, true)[0]

	n.kubectl(t, "taint", "node", "compute-1", computeTaint+"=true:NoSchedule")
	n.kubectl(t, "delete", "pod", old.Name, "--force")
	equal(t, "Node of the new pod", "compute-1", n.awaitPods(t, "compute", 1, true)[0].Spec.NodeName)
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.InEffect)
	equal(t, "generation", 1, n.daemonSet(t, "nova-compute").Generation)
}

// checkReplaceIsRefused needs a wired DaemonSet, and no controller.
func (n *space) checkReplaceIsRefused(t *testing.T) {
	t.Helper()
	replace := func(manifest string) string {
		cmd := exec.CommandContext(t.Context(), tools.Path(t, "kubectl"), "--kubeconfig", n.AdminKubeconfig(), "--cache-dir", t.TempDir(),
			"replace", "-f-", "--dry-run=server", "--namespace", n.namespace)
		cmd.Stdin = strings.NewReader(manifest)
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	manifest := daemonSet("nova", "compute")
	eventually(t, "replace refused", true, func() bool { return strings.Contains(replace(manifest), "without its CPU sets") })
	contains(t, replace(strings.Replace(manifest, "{name: nova-compute}", "{name: nova-compute, annotations: {"+workload.OwnCPUSetsAnnotation+": 'true'}}", 1)), "replaced")
	n.kubectl(t, "label", "ds/nova-compute", "other=writes-pass")
}
