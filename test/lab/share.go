package lab

import "testing"

// SharedTest is a test that runs on a node which others have used, and will use.
type SharedTest struct {
	Name string
	// Run leaves the node fit for the next test, and fails if it cannot.
	Run func(*testing.T, *Node)
}

// Share runs tests in order on one node, as the subtests lab/NAME. After a failure
// the node is in doubt, so the remaining tests get a new one.
func Share(t *testing.T, boot func(*testing.T) *Node, tests ...SharedTest) {
	for len(tests) > 0 {
		waiting := len(tests)
		t.Run("lab", func(t *testing.T) {
			n := boot(t)
			for len(tests) > 0 && !t.Failed() {
				next := tests[0]
				tests = tests[1:]
				t.Run(next.Name, func(t *testing.T) { next.Run(t, n) })
			}
		})
		// The boot has failed or was skipped.
		if len(tests) == waiting {
			return
		}
	}
}

// DeletePods removes the pods of the default namespace, and waits until kubelet has no pod left.
func (n *Node) DeletePods(t testing.TB) {
	t.Helper()
	n.Cluster.Kubectl(t, "", "delete", "pods", "--all", "--timeout=2m")
	n.AwaitScript(t, `[ -z "$(ls -A /var/lib/kubelet/pods)" ]`)
}
