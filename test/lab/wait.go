package lab

import (
	"fmt"
	"testing"
	"time"
)

// Eventually waits until check returns "", and else fails with what it returns.
func Eventually(t testing.TB, check func() string) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(500 * time.Millisecond) {
		lacking := check()
		if lacking == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(lacking)
		}
	}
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
