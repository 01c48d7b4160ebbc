//go:build integration

package libvirt_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"github.com/digitalocean/go-libvirt/socket/dialers"
	"golang.org/x/sys/unix"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/libvirt"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const patience = 2 * time.Minute

// daemon is an unprivileged libvirtd, which is started again whenever it ends.
type daemon struct {
	home    string
	socket  string
	process *process.Process
}

func startDaemon(t *testing.T) *daemon {
	t.Helper()
	session := tools.Path(t, "libvirt-session")
	if out, err := exec.CommandContext(t.Context(), "unshare", namespaceFlags()...).CombinedOutput(); err != nil {
		tools.Missing(t, fmt.Sprintf("libvirtd needs mount and PID namespaces: %v: %s", err, out))
	}
	// Another user may have to enter it, and the names of sockets must be short.
	home, err := os.MkdirTemp("/tmp", "virt")
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(home) })
	config := filepath.Join(home, ".config", "libvirt")
	check(t, os.MkdirAll(config, 0o755))
	check(t, os.WriteFile(filepath.Join(config, "qemu.conf"), []byte("stdio_handler = \"file\"\nmax_core = 0\n"), 0o644))

	d := &daemon{home: home, socket: filepath.Join(home, "libvirt", "libvirt-sock")}
	d.process = process.Start(t, session, home, "sh", "-c", "while sleep 0.1; do libvirtd; done")
	d.await(t)
	return d
}

// namespaceFlags makes unshare try what the session will need.
func namespaceFlags() []string {
	flags := []string{"--pid", "--fork", "--mount-proc", "true"}
	if os.Getuid() != 0 {
		return append([]string{"--map-root-user"}, flags...)
	}
	return flags
}

func (d *daemon) await(t *testing.T) {
	t.Helper()
	d.process.Await(t, "libvirtd", patience, func(ctx context.Context) error { return libvirt.Ping(ctx, d.socket) })
}

func (d *daemon) dial(t *testing.T) *net.UnixConn {
	t.Helper()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: d.socket})
	check(t, err)
	// Closing is the only deadline that the client library obeys.
	deadline := time.AfterFunc(patience, func() { _ = conn.Close() })
	t.Cleanup(func() {
		deadline.Stop()
		_ = conn.Close()
	})
	return conn
}

// connect returns a client for what Nova would do to a guest.
func (d *daemon) connect(t *testing.T) *virt.Libvirt {
	t.Helper()
	client := virt.NewWithDialer(dialers.NewAlreadyConnected(d.dial(t)))
	check(t, client.ConnectToURI(virt.QEMUSession))
	return client
}

// pid asks the kernel, since libvirtd knows only its PID within its namespace.
func (d *daemon) pid(t *testing.T) int {
	t.Helper()
	raw, err := d.dial(t).SyscallConn()
	check(t, err)
	var peer *unix.Ucred
	var peerErr error
	check(t, raw.Control(func(fd uintptr) { peer, peerErr = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }))
	check(t, peerErr)
	return int(peer.Pid)
}

func (d *daemon) restart(t *testing.T) {
	t.Helper()
	pid := d.pid(t)
	check(t, unix.Kill(pid, unix.SIGKILL))
	d.await(t)
	if d.pid(t) == pid {
		t.Fatal("libvirtd was not restarted")
	}
}
