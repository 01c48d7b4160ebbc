package controlplane

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"
)

// egress is the proxy through which the API server reaches webhooks, Services
// and kubelets. Tests make up addresses for those, and the proxy keeps the API
// server from dialling them on the real network.
type egress struct {
	socket string

	mu     sync.Mutex
	routes map[string]string
}

func startEgress(t testing.TB) *egress {
	t.Helper()
	// t.TempDir can be too long for a socket's name.
	dir, err := os.MkdirTemp("", "egress")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	e := &egress{socket: filepath.Join(dir, "socket"), routes: map[string]string{}}
	listener, err := net.Listen("unix", e.socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: e}
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { _ = server.Close() })
	return e
}

func (e *egress) config() []byte {
	return fmt.Appendf(nil, `apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}
- name: controlplane
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %[1]q}}}
`, e.socket)
}

func (e *egress) route(from, to string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.routes[from] = to
}

// resolve returns the loopback address that stands for address, if any does.
func (e *egress) resolve(address string) (string, bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if to, ok := e.routes[address]; ok {
		address = to
	}
	if port, ok := strings.CutPrefix(address, "localhost:"); ok {
		address = "127.0.0.1:" + port
	}
	parsed, err := netip.ParseAddrPort(address)
	return address, err == nil && parsed.Addr().IsLoopback()
}

func (e *egress) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	address, ok := e.resolve(r.RequestURI)
	if !ok {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	target, err := net.DialTimeout("tcp", address, 10*time.Second)
	if err != nil {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	defer target.Close()
	client, buffered, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer client.Close()
	if _, err := io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n"); err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(target, buffered)
		_ = target.Close()
	}()
	_, _ = io.Copy(client, target)
}
