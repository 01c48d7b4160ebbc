//go:build lab

package lab

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab/wire"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const shellUnit = `[Service]
ExecStart=/usr/local/bin/busybox telnetd -F -p %d -l /bin/bash
Environment=TERM=xterm
User=root
KillSignal=SIGHUP
[Install]
WantedBy=multi-user.target
`

// playgroundConfig gives the lab's four cores to the host, to pods and, the isolated one, to guests.
const playgroundConfig = `# With false, the agent carries out its plan.
observe: true
fence: [pods]
pools:
  platform: 0-1
  default: rest
  vm: isolated
`

const agentUnit = "kubelet-cpu-agent.service"

var kubeletVersion = flag.String("kubelet", "", "the version of kubelet, if not the default")

// TestPlayground is "make lab". It is a test only because the lab's life is
// tied to one.
func TestPlayground(t *testing.T) {
	socket := listenForLabctl(t)
	unit, err := os.ReadFile(tools.Repo(t, "systemd", agentUnit))
	if err != nil {
		t.Fatal(err)
	}
	fmt.Println("Booting a node with " + agentUnit + "...")
	node := Start(t, Options{
		Kubelet: *kubeletVersion,
		Files: map[string]File{
			"/usr/local/bin/busybox":                executable(t, tools.Path(t, "busybox")),
			"/etc/systemd/system/lab-shell.service": {Data: fmt.Appendf(nil, shellUnit, telnetPort)},
			"/usr/local/bin/kubelet-cpu-agent":      executable(t, tools.Repo(t, "bin", "kubelet-cpu-agent")),
			"/etc/systemd/system/" + agentUnit:      {Data: unit},
			config.DefaultPath:                      {Data: []byte(playgroundConfig)},
		},
		Enable: []string{"lab-shell.service", agentUnit},
	})
	node.RunPod(t, "sample", "500m")
	// A plan that is refused is worth showing too, and no reason to end the lab.
	fmt.Printf("\n%s\n", node.Run(t, "kubelet-cpu-agent plan 2>&1 || true"))
	guestd := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: fmt.Sprintf("127.0.0.1:%d", wire.Port)})
	// Serve ends when the test closes the socket.
	go func() { _ = http.Serve(socket, guestd) }()

	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	enter := fmt.Sprintf("nsenter --target %d --net", os.Getpid())
	if os.Getuid() != 0 {
		enter += " --user --preserve-credentials"
	}
	fmt.Printf(`
Node %q is Ready, and runs the pod "sample". The agent only observes, and the above is its plan.
From another terminal:

  one command on the node:
    make lab-run CMD='kubelet-cpu-agent audit'
  let the agent carry out its plan:
    make lab-run CMD='sed -i "s/^observe: true/observe: false/" /etc/kubelet-cpu-agent/config.yaml'
  copy a file to the node:
    make lab-copy FROM=examples/profiles.yaml TO=/root/
  a root shell on it:
    %s %s telnet 127.0.0.1 %d
  kubectl:
    %[2]s %[5]s --kubeconfig %s get nodes

The only image for pods is %s. Ctrl-C ends the lab.
`, node.Name, enter, tools.Path(t, "busybox"), telnetPort, tools.Path(t, "kubectl"), node.Cluster.AdminKubeconfig(), BusyboxImage)
	<-ctx.Done()
}

// listenForLabctl claims the socket before the boot, so that a command which comes early waits for the node.
func listenForLabctl(t *testing.T) net.Listener {
	if conn, err := net.Dial("unix", wire.Socket); err == nil {
		conn.Close()
		t.Fatal("a lab already runs in this directory; end it with Ctrl-C in its terminal")
	}
	// The socket gives a root shell on the node, so its directory is for this user alone.
	dir := filepath.Dir(wire.Socket)
	if err := errors.Join(os.RemoveAll(dir), os.MkdirAll(dir, 0o700)); err != nil {
		t.Fatal(err)
	}
	socket, err := net.Listen("unix", wire.Socket)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { socket.Close() })
	return socket
}
