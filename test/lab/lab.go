// Package lab boots a real Kubernetes node for a test: systemd, containerd and
// kubelet in a QEMU virtual machine, laid out as kubeadm does it and joined to a
// real control plane.
//
// The test must run in a network namespace that has only lo, as it does under
// "make test-e2e". A namespace has room for one lab at a time.
package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
)

// NodeIP is the address of eth0, the guest's only way out. The files under
// guest/ repeat it, and the node's name.
const NodeIP = "10.96.0.15"

// DefaultKubelet is the control plane's version.
const DefaultKubelet = "1.34.3"

// The releases of Debian that the lab has. The first has Linux 6.1 and systemd 252, and the second 6.12 and 257.
const (
	Debian12 = "bookworm"
	Debian13 = "trixie"
)

const (
	nodeName = "lab"
	// Emulation on a busy machine is slow; this only bounds a hang.
	patience = 5 * time.Minute
	// bootPatience is more than a busy machine needs to get the guest to answer.
	bootPatience = 150 * time.Second
)

// File is a file in the guest, owned by root.
type File struct {
	Data []byte
	// Mode is 0644 if zero.
	Mode fs.FileMode
}

// Options says how the guest differs from a plain node at its first boot.
type Options struct {
	// Kubelet is a version that hack/tools.sh has installed, or "" for
	// DefaultKubelet. The control plane's version does not follow it.
	Kubelet string
	// Debian is a release that hack/rootfs.sh has built, or "" for Debian12.
	Debian string
	// Files, by absolute path, add to the guest's own or replace them.
	Files map[string]File
	// Enable names units to enable, as their [Install] sections say.
	Enable []string
	// NoIsolatedCPUs is for a test that keeps the node busy. PID 1 can land on an isolated
	// CPU, and all that it starts then stays there.
	NoIsolatedCPUs bool
}

// Node is a running guest.
type Node struct {
	Cluster *controlplane.Cluster
	// Name is the name of its Node object, and its host name.
	Name string

	vm      *process.Process
	pidFile string
}

// Start returns once the Node is Ready, and ends the lab when t ends.
func Start(t testing.TB, opts Options) *Node {
	t.Helper()
	requireIsolation(t)
	n := &Node{Name: nodeName, Cluster: controlplane.Start(t, controlplane.Options{
		Scheduler: true, ControllerManager: true, NodeLifecycle: true, Port: 443,
	})}
	n.Cluster.Route(fmt.Sprintf("%s:%d", NodeIP, kubeletPort), fmt.Sprintf("127.0.0.1:%d", kubeletPort))
	n.pidFile = filepath.Join(t.TempDir(), "qemu.pid")
	n.vm = startVM(t, opts, makeSeed(t, n.Cluster, opts), n.pidFile)
	n.awaitBoot(t, "")
	t.Cleanup(func() {
		if t.Failed() {
			journal, err := n.try(context.Background(), 20*time.Second, "journalctl --no-hostname -n 80")
			t.Logf("end of the guest's journal (error: %v):\n%s", err, journal)
		}
	})
	n.ImportImage(t, busyboxImage(t))
	n.WaitReady(t)
	return n
}

// Reboot reboots the guest in good order and waits until the Node is Ready.
func (n *Node) Reboot(t testing.TB) {
	t.Helper()
	previous := n.Run(t, readBootID)
	// The answer may be lost to the shutdown. A new boot ID is the proof.
	_, _ = n.try(context.Background(), 30*time.Second, "systemctl reboot --no-block")
	n.awaitBoot(t, previous)
	n.WaitReady(t)
}

// WaitReady waits until kubelet is healthy and has, in this boot, reported a
// Ready Node that pods can be scheduled to.
func (n *Node) WaitReady(t testing.TB) {
	t.Helper()
	bootID := n.Run(t, readBootID)
	n.vm.Await(t, "the Node to be Ready", patience, func(ctx context.Context) error {
		node, err := n.Cluster.Client().CoreV1().Nodes().Get(ctx, n.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if err := checkReady(node, bootID); err != nil {
			return err
		}
		// After a restart of kubelet, the Node still shows the old one's word.
		_, err = n.try(ctx, patience, "curl -fsS http://127.0.0.1:10248/healthz")
		return err
	})
}

func checkReady(node *corev1.Node, bootID string) error {
	if node.Status.NodeInfo.BootID != bootID {
		return errors.New("kubelet has not reported in this boot")
	}
	for _, taint := range node.Spec.Taints {
		if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
			return fmt.Errorf("it is tainted %s; conditions: %v", taint.Key, node.Status.Conditions)
		}
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	return fmt.Errorf("conditions: %v", node.Status.Conditions)
}

const readBootID = "cat /proc/sys/kernel/random/boot_id"

// awaitBoot resets the guest once if it stays silent, because an emulated guest now
// and then hangs before systemd has started.
func (n *Node) awaitBoot(t testing.TB, previous string) {
	t.Helper()
	heard, wasReset := time.Now(), false
	n.vm.Await(t, "the guest to boot", bootPatience+patience, func(ctx context.Context) error {
		if !wasReset && time.Since(heard) > bootPatience {
			wasReset = true
			t.Logf("the guest has been silent for %s, and is reset (error: %v)", bootPatience, pressReset(n.pidFile))
		}
		// QEMU accepts a connection before the guest can, and then retries
		// slowly, so a short attempt finds the guest sooner.
		id, err := n.try(ctx, 2*time.Second, readBootID)
		if err == nil && id == previous {
			heard = time.Now()
			return errors.New("it has not gone down")
		}
		return err
	})
}

// requireIsolation keeps the guest, which QEMU connects to whatever this process
// can reach, away from real networks, and its root shell away from other users.
func requireIsolation(t testing.TB) {
	t.Helper()
	interfaces, err := net.Interfaces()
	if err != nil {
		t.Fatal(err)
	}
	for _, i := range interfaces {
		if i.Flags&net.FlagUp != 0 && i.Flags&net.FlagLoopback == 0 {
			t.Fatalf("the lab must not reach a network, but %s is up: use make test-e2e, or go test -exec $PWD/hack/isolated.sh", i.Name)
		}
	}
}
