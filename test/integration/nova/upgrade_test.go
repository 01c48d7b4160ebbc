//go:build integration

package nova_test

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
)

// TestUpgrade starts from what an older controller leaves behind: a status without
// inheritedGeneration, and no toleration of a key that no Node has.
func TestUpgrade(t *testing.T) {
	const spec = "rollout: Immediate, " + vmRule + "}]"
	s := install(t, controlplane.Options{})
	n := s.newSpace(t)
	n.addNode(t, "compute-1", withVMPool)
	n.apply(t, policyManifest("nova", spec)+"---\n"+daemonSet("nova", "compute"))
	n.kubectl(t, "patch", "nwp/nova", "--subresource=status", "--type=merge", "-p",
		`{"status":{"conditions":[{"type":"Ready","status":"True","reason":"InEffect","message":"","observedGeneration":1,"lastTransitionTime":"2020-01-01T00:00:00Z"}]}}`)

	s.startController(t)
	n.awaitState(t, "DaemonSet/nova-compute", v1alpha1.Skipped)
	n.apply(t, daemonSet("nova", "compute"))
	equal(t, "generation after the upgrade", 1, n.daemonSet(t, "nova-compute").Generation)

	n.setPolicy(t, spec+", priorityClassName: {db_sync: platform}")
	equal(t, "tolerations after the next change of the policy", "own compute", tolerations(n.daemonSet(t, "nova-compute").Spec.Template.Spec))
}
