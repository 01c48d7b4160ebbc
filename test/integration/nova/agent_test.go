//go:build integration

package nova_test

import (
	"os"
	"os/exec"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// testAgentNode joins the two binaries: the example host, the example policy
// and the example manifests.
func testAgentNode(t *testing.T, n *space) {
	// The agent publishes its pools once allocatable equals the default pool.
	n.addNode(t, "compute-1", tainted, func(node *corev1.Node) {
		node.Status.Capacity["cpu"], node.Status.Allocatable["cpu"] = resource.MustParse("16"), resource.MustParse("6")
	})
	n.addNode(t, "tainted-without-pool", tainted)
	n.addNode(t, "without-pool")

	host := t.TempDir()
	check(t, os.CopyFS(host, os.DirFS(tools.Repo(t, "examples", "host"))))
	run(t, exec.CommandContext(t.Context(), tools.Build(t, "./cmd/kubelet-cpu-agent"),
		"apply", "--host-root", host, "--kubeconfig", n.NodeKubeconfig(t, "compute-1"), "--node-name", "compute-1"))

	n.apply(t, n.example(t, "policy.yaml"))
	n.awaitPolicy(t)
	n.apply(t, n.example(t, "manifests.yaml"))

	pod := n.awaitPods(t, "compute", 1, true)[0]
	equal(t, "Node", "compute-1", pod.Spec.NodeName)
	equal(t, "class", "compute-critical", pod.Spec.PriorityClassName)
	equal(t, "priority", 1000000, *pod.Spec.Priority)
	eventually(t, "Nodes that should run it", 1, func() int32 { return n.daemonSet(t, "nova-compute-default").Status.DesiredNumberScheduled })
	n.awaitState(t, "DaemonSet/nova-compute-default", v1alpha1.InEffect)
}
