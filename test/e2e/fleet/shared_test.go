//go:build e2e

package fleet

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// TestShared has the tests that need only a plain node with no isolated CPUs.
func TestShared(t *testing.T) {
	lab.Share(t, bootPlain,
		leavingPlain("Guides", testGuides),
		leavingPlain("Rescue", testRescue),
		// This one comes last, because it leaves the controller installed and the Node tainted.
		lab.SharedTest{Name: "Controller", Run: func(t *testing.T, n *lab.Node) { testController(t, node{Node: n}) }},
	)
}

func bootPlain(t *testing.T) *lab.Node { return lab.Start(t, lab.Options{NoIsolatedCPUs: true}) }

// leavingPlain takes a test that ends with an uninstall, and checks that it has left nothing.
func leavingPlain(name string, test func(*testing.T, node)) lab.SharedTest {
	return lab.SharedTest{Name: name, Run: func(t *testing.T, shared *lab.Node) {
		n := node{Node: shared, original: shared.Run(t, "cat "+kubeletConfig)}
		if test(t, n); t.Failed() {
			return
		}
		n.DeletePods(t)
		n.wantPlain(t)
	}}
}
