package tools

import (
	"testing"
	"time"
)

// Eventually calls check at each interval until it returns "". Once the patience is used up, it
// fails the test with what check last returned.
func Eventually(t testing.TB, patience, interval time.Duration, check func() (lacking string)) {
	t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(interval) {
		lacking := check()
		if lacking == "" {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(lacking)
		}
	}
}
