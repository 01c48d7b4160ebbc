package lab

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// Eventually waits until check returns "", and else fails with what it returns.
func Eventually(t testing.TB, check func() string) {
	t.Helper()
	tools.Eventually(t, patience, 500*time.Millisecond, check)
}

// AwaitScript waits until a script succeeds in the guest.
func (n *Node) AwaitScript(t testing.TB, script string) {
	t.Helper()
	Eventually(t, func() string {
		if out, err := n.Try(script); err != nil {
			return fmt.Sprintf("%s: %v\n%s", script, err, out)
		}
		return ""
	})
}
