package cli

import (
	"log/slog"
	"net"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func TestTheMetricsFollowListen(t *testing.T) {
	address := func() string { return "127.0.0.1:" + strconv.Itoa(process.FreePort(t)) }
	isOpen := func(address string) bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
		return err == nil && conn.Close() == nil
	}
	s := &server{log: slog.New(slog.DiscardHandler), handler: http.NotFoundHandler()}
	for _, next := range []string{address(), address(), ""} {
		last := s.address
		s.moveTo(t.Context(), next)
		tools.Eventually(t, 10*time.Second, 10*time.Millisecond, func() string {
			if next != "" && !isOpen(next) || last != "" && isOpen(last) {
				return "it has not moved from " + last + " to " + next
			}
			return ""
		})
	}
}
