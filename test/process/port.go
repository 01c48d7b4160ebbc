package process

import (
	"fmt"
	"math/rand/v2"
	"net"
	"sync/atomic"
	"testing"
)

// A port stays unbound until the test's server has started. So it comes from below the
// range that the kernel gives to outgoing connections and to listeners on port 0.
const (
	firstPort = 20000
	portCount = 10000
)

var (
	// portOffset keeps test programs apart that share a network namespace.
	portOffset = rand.Int32N(portCount)
	portsTried atomic.Int32
)

// FreePort returns a loopback TCP port that is not in use, and that no recent call has returned.
func FreePort(t testing.TB) int {
	t.Helper()
	var err error
	for range portCount {
		port := firstPort + int((portOffset+portsTried.Add(1))%portCount)
		var listener net.Listener
		if listener, err = net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			_ = listener.Close()
			return port
		}
	}
	t.Fatalf("find a free port: %v", err)
	return 0
}
