//go:build e2e

// Package fleet tests what "make dist" builds on the lab's real node, whose
// cores are 0-1, 2-3, 4-5 and 6-7.
package fleet

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	name          = "kubelet-cpu-agent"
	version       = "v1.2.3"
	kubeletConfig = "/var/lib/kubelet/config.yaml"
	// The tests restart kubelet more often than an operator would.
	enforce = "observe: false\nmaxRestartsPerHour: 100\nstagger: 0s\n"
)

type node struct {
	*lab.Node
	dist string
	// original is kubelet's config before any agent ran.
	original string
}

type step struct {
	name string
	run  func(*testing.T)
}

// TestFleet boots once. Each form ends with its uninstall, and so leaves a plain node.
func TestFleet(t *testing.T) {
	n := node{dist: buildDist(t)}
	n.Node = lab.Start(t, lab.Options{Files: map[string]lab.File{
		"/etc/ansible/facts.d/cpu_allocation.fact": {Data: []byte(
			`{"platform": {"list": "0-1"}, "caas_default": {"list": "2-5"}, "vm": {"list": "6-7"}}`)},
	}})
	n.original = n.Run(t, "cat "+kubeletConfig)

	t.Run("DaemonSet", func(t *testing.T) { n.follow(t, n.daemonSetSteps(t)) })
	t.Run("deb", func(t *testing.T) { n.follow(t, n.debSteps()) })
}

func buildDist(t *testing.T) string { return buildDistOf(t, tools.Repo(t), version) }

func buildDistOf(t *testing.T, source, version string) string {
	dir := t.TempDir()
	// Without -trimpath, the build shares the tests' cache.
	build := exec.Command("make", "-C", source, "dist", "BUILDFLAGS=", "ARCHES=amd64", "VERSION="+version, "DIST="+dir)
	if out, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", build, err, out)
	}
	return dir
}

// follow stops at the first failure, since each step builds on the last.
func (n node) follow(t *testing.T, steps []step) {
	for _, s := range steps {
		if !t.Run(s.name, s.run) {
			logs, _ := n.Try(`tail -n 40 /var/log/pods/kubelet-cpu-agent_*/*/*.log | cut -c1-700
				journalctl -u 'kubelet-cpu-agent*' -n 40 --no-pager | cut -c1-700`)
			t.Log(logs)
			t.Fatal(n.Cluster.Kubectl(t, "", "get", "events", "-A"))
		}
	}
}

func (n node) artifact(t *testing.T, file string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(n.dist, file))
	check(t, err)
	return data
}

func (n node) object(t *testing.T) *corev1.Node {
	t.Helper()
	object, err := n.Cluster.Client().CoreV1().Nodes().Get(t.Context(), n.Name, metav1.GetOptions{})
	check(t, err)
	return object
}

// describe gives all that the tests wait for, as "STATE ALLOCATABLE REASON".
func (n node) describe(t *testing.T) string {
	t.Helper()
	object := n.object(t)
	if isClosed(object) {
		return "closed"
	}
	status := nodeapi.ParseStatus(object.Annotations)
	return fmt.Sprint(status.State, " ", object.Status.Allocatable.Cpu(), " ", status.Reason)
}

func isClosed(object *corev1.Node) bool {
	return object.Spec.Unschedulable || kube.HasTaint(object, nodeapi.ChangingTaint)
}

// letUnitsTakeTurns returns once the Node has the pod that they borrow from.
func (n node) letUnitsTakeTurns(t *testing.T) {
	t.Helper()
	n.Cluster.Kubectl(t, "", "apply", "-f", tools.Repo(t, "deploy/daemonset/namespace.yaml"))
	n.Cluster.Kubectl(t, "", "apply", "-k", tools.Repo(t, "deploy/unit"))
	n.awaitLender(t)
}

func (n node) awaitLender(t *testing.T) {
	t.Helper()
	lab.Eventually(t, func() string {
		if n.Cluster.Kubectl(t, "", "-n", name, "get", "pods", "--field-selector", "spec.nodeName="+n.Name, "-o", "name") == "" {
			return "the Node has no pod to borrow from"
		}
		return ""
	})
}

func (n node) withdrawUnitsTurns(t *testing.T) {
	t.Helper()
	n.Cluster.Kubectl(t, "", "delete", "-k", tools.Repo(t, "deploy/unit"), "--ignore-not-found")
	n.Cluster.Kubectl(t, "", "delete", "namespace", name, "--timeout=3m")
}

func (n node) await(t *testing.T, prefix string) {
	t.Helper()
	lab.Eventually(t, func() string {
		if got := n.describe(t); !strings.HasPrefix(got, prefix) {
			return fmt.Sprintf("the Node is %q, want %q", got, prefix)
		}
		return ""
	})
	t.Log(n.describe(t))
}

// keys returns the project's annotations and labels on the Node.
func (n node) keys(t *testing.T) string {
	t.Helper()
	var keys []string
	object := n.object(t)
	for _, m := range []map[string]string{object.Annotations, object.Labels} {
		for key := range m {
			if strings.Contains(key, nodeapi.Domain) {
				keys = append(keys, key)
			}
		}
	}
	return strings.Join(keys, " ")
}

func (n node) kubeletPID(t *testing.T) string {
	t.Helper()
	return n.Run(t, "systemctl show --property MainPID --value kubelet")
}

// wantOnlyObserved checks a node on which kubelet had this process before the agent came.
func (n node) wantOnlyObserved(t *testing.T, kubeletPID string) {
	t.Helper()
	n.await(t, "Observing 8 would restart kubelet, taking allocatable CPU from 8 to 4")
	equal(t, "the Node's keys", n.keys(t), nodeapi.StatusAnnotation)
	equal(t, "kubelet's config", n.Run(t, "cat "+kubeletConfig), n.original)
	equal(t, "kubelet's process", n.kubeletPID(t), kubeletPID)
}

func (n node) wantPlain(t *testing.T) {
	t.Helper()
	n.WaitReady(t)
	n.await(t, " 8 ")
	equal(t, "the Node's keys", n.keys(t), "")
	equal(t, "kubelet's config", n.Run(t, "cat "+kubeletConfig), n.original)
	equal(t, "files left", n.Run(t, "find /etc /usr/bin /usr/lib/systemd /var/lib -maxdepth 4 -name '*kubelet-cpu-agent*' -not -path '*/containerd/*'"), "")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIn(t *testing.T, text, part string) {
	t.Helper()
	if !strings.Contains(text, part) {
		t.Errorf("the output lacks %q", part)
	}
}

func equal(t *testing.T, what, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %q, want %q", what, got, want)
	}
}
