//go:build lab

package lab

import (
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"testing"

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

var kubeletVersion = flag.String("kubelet", "", "the version of kubelet, if not the default")

// TestPlayground is "make lab". It is a test only because the lab's life is
// tied to one.
func TestPlayground(t *testing.T) {
	opts := Options{
		Kubelet: *kubeletVersion,
		Files: map[string]File{
			"/usr/local/bin/busybox":                executable(t, tools.Path(t, "busybox")),
			"/etc/systemd/system/lab-shell.service": {Data: fmt.Appendf(nil, shellUnit, telnetPort)},
		},
		Enable: []string{"lab-shell.service"},
	}
	const unitName = "kubelet-cpu-agent.service"
	agent, agentErr := os.ReadFile(tools.Repo(t, "bin", "kubelet-cpu-agent"))
	unit, unitErr := os.ReadFile(tools.Repo(t, "systemd", unitName))
	if agentErr == nil && unitErr == nil {
		opts.Files["/usr/local/bin/kubelet-cpu-agent"] = File{Data: agent, Mode: 0o755}
		opts.Files["/etc/systemd/system/"+unitName] = File{Data: unit}
		opts.Enable = append(opts.Enable, unitName)
		fmt.Println("Booting a node with " + unitName + "...")
	} else {
		fmt.Println("Booting a node without the agent, whose binary or unit is missing...")
	}
	node := Start(t, opts)

	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	enter := fmt.Sprintf("nsenter --target %d --net", os.Getpid())
	if os.Getuid() != 0 {
		enter += " --user --preserve-credentials"
	}
	fmt.Printf(`
Node %q is Ready. From another terminal:

  a root shell on it:
    %s %s telnet 127.0.0.1 %d
  kubectl:
    %[2]s %[5]s --kubeconfig %s get nodes

The only image for pods is %s. Ctrl-C ends the lab.
`, node.Name, enter, tools.Path(t, "busybox"), telnetPort, tools.Path(t, "kubectl"), node.Cluster.AdminKubeconfig(), BusyboxImage)
	<-ctx.Done()
}
