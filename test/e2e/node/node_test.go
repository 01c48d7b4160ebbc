//go:build e2e

// Package node tests the agent as a systemd unit on the lab's real node, whose
// cores are 0-1, 2-3, 4-5 and the isolated 6-7.
package node

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	kubeletConfig    = "/var/lib/kubelet/config.yaml"
	checkpoint       = "/var/lib/kubelet/cpu_manager_state"
	unitFile         = "systemd/kubelet-cpu-agent.service"
	installedProgram = "/usr/local/bin/kubelet-cpu-agent"
	installedUnit    = "/etc/systemd/system/kubelet-cpu-agent.service"
	// The tests restart kubelet more often than an operator would. Those of the package fleet take turns.
	settings = "maxRestartsPerHour: 100\nmaxConcurrentRestarts: 0\nresync: 10s\n"
	unfenced = "fence: []\n"

	fourForPods = `{"platform": {"set": [0, 1], "list": "0-1"}, "caas_default": {"set": [2, 3, 4, 5], "list": "2-5"}, "vm": {"set": [6, 7], "list": "6-7"}}`
	twoForPods  = `{"platform": {"set": [0, 1], "list": "0-1"}, "caas_default": {"set": [2, 3], "list": "2-3"}, "vm": {"set": [4, 5, 6, 7], "list": "4-7"}}`
)

type node struct{ *lab.Node }

func read(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile(name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

// boot starts a node that has the unit enabled before kubelet first starts.
func boot(t testing.TB) node {
	return bootFrom(t, withAgent(t))
}

// brisk returns the files for a kubelet with this config. Its agent resyncs
// often, so that a test waits less for a round, and has these variables too.
func brisk(kubeletFile string, variables ...string) map[string]lab.File {
	return map[string]lab.File{
		kubeletConfig: {Data: []byte(kubeletFile)},
		installedUnit + ".d/brisk.conf": {
			Data: []byte("[Service]\nEnvironment=KUBELET_CPU_AGENT_RESYNC=3s " + strings.Join(variables, " ") + "\n"),
		},
	}
}

// plainConfig returns the config that the lab's kubelet comes with.
func plainConfig(t testing.TB) string {
	return string(read(t, tools.Repo(t, "test/lab/guest", kubeletConfig)))
}

func withAgent(t testing.TB) lab.Options {
	return lab.Options{
		Files: map[string]lab.File{
			installedProgram:    {Data: read(t, tools.Build(t, "./cmd/kubelet-cpu-agent")), Mode: 0o755},
			installedUnit:       {Data: read(t, tools.Repo(t, unitFile))},
			config.DefaultFacts: {Data: []byte(fourForPods)},
			config.DefaultPath:  {Data: []byte(settings)},
		},
		Enable: []string{"kubelet-cpu-agent.service"},
	}
}

func bootFrom(t testing.TB, opts lab.Options) node {
	n := node{lab.Start(t, opts)}
	t.Cleanup(func() {
		if t.Failed() {
			log, _ := n.Try("journalctl -u 'kubelet-cpu-agent*' -n 80 --no-pager | cut -c1-900; kubelet-cpu-agent status --local")
			t.Logf("the agent's journal:\n%s", log)
		}
	})
	return n
}

// step ends the test at the first failure, since each step builds on the last.
func step(t *testing.T, name string, run func(t *testing.T)) {
	t.Helper()
	if !t.Run(name, run) {
		t.FailNow()
	}
}

func (n node) object(t testing.TB) *corev1.Node {
	t.Helper()
	object, err := n.Cluster.Client().CoreV1().Nodes().Get(t.Context(), n.Name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return object
}

func (n node) status(t testing.TB) nodeapi.Status {
	return nodeapi.ParseStatus(n.object(t).Annotations)
}

// await waits for a state whose reason holds a text, on a schedulable Node with
// this much allocatable CPU.
func (n node) await(t testing.TB, state nodeapi.State, reason, allocatable string) {
	t.Helper()
	lab.Eventually(t, func() string {
		object := n.object(t)
		status, cpu := nodeapi.ParseStatus(object.Annotations), object.Status.Allocatable.Cpu().String()
		if status.State == state && strings.Contains(status.Reason, reason) && cpu == allocatable && !object.Spec.Unschedulable {
			return ""
		}
		return fmt.Sprintf("the Node has %+v, allocatable %s, unschedulable %t; want %s with %q and %s", status, cpu, object.Spec.Unschedulable, state, reason, allocatable)
	})
}

func (n node) awaitApplied(t testing.TB, allocatable string) {
	t.Helper()
	n.await(t, nodeapi.Applied, "allocatable CPU is "+allocatable, allocatable)
}

func (n node) awaitAnnotation(t testing.TB, key, want string) {
	t.Helper()
	lab.Eventually(t, func() string {
		if got := n.object(t).Annotations[key]; got != want {
			return fmt.Sprintf("%s is %s, want %s", key, got, want)
		}
		return ""
	})
}

// reconfigure changes the agent's settings, and waits until the revision is applied.
func (n node) reconfigure(t testing.TB, extra, allocatable string) {
	t.Helper()
	before := n.status(t).Revision
	n.Put(t, config.DefaultPath, []byte(settings+extra), 0o644)
	lab.Eventually(t, func() string {
		if status := n.status(t); status.Revision == before {
			return fmt.Sprintf("the status is still %+v", status)
		}
		return ""
	})
	n.awaitApplied(t, allocatable)
}

// starts counts kubelet's starts in this boot.
func (n node) starts(t testing.TB) int {
	t.Helper()
	count, err := strconv.Atoi(n.Run(t, "journalctl --sync; journalctl -b _PID=1 UNIT=kubelet.service -o cat | grep -c '^Started'"))
	if err != nil {
		t.Fatal(err)
	}
	return count
}

func (n node) wantStarts(t testing.TB, want int) {
	t.Helper()
	if got := n.starts(t); got != want {
		t.Errorf("kubelet has started %d times in this boot, want %d", got, want)
	}
}

// awaitRounds lets the daemon finish two more rounds, so that one began after now.
func (n node) awaitRounds(t testing.TB) {
	t.Helper()
	const rounds = "curl -sf 127.0.0.1:9858/metrics | sed -n 's/^kubelet_cpu_agent_reconcile_duration_seconds_count //p'"
	n.AwaitScript(t, fmt.Sprintf(`[ "$(%s)" -ge $((%s + 2)) ]`, rounds, n.Run(t, rounds)))
}

func (n node) pod(t testing.TB, name string) *corev1.Pod {
	t.Helper()
	pod, err := n.Cluster.Client().CoreV1().Pods("default").Get(t.Context(), name, metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	return pod
}

// wantUndisturbed checks that a pod still runs the very container that it did.
func (n node) wantUndisturbed(t testing.TB, was *corev1.Pod) {
	t.Helper()
	now := n.pod(t, was.Name)
	before, after := was.Status.ContainerStatuses[0], now.Status.ContainerStatuses[0]
	if now.Status.Phase != corev1.PodRunning || after.State.Running == nil || after.ContainerID != before.ContainerID || after.RestartCount != before.RestartCount {
		t.Errorf("pod %s was disturbed: phase %s, container %+v", was.Name, now.Status.Phase, after)
	}
	_, id, _ := strings.Cut(before.ContainerID, "://")
	n.Run(t, "ctr -n k8s.io tasks ls | grep "+id+" | grep -q RUNNING")
}

func (n node) deletePod(t testing.TB, name string) {
	t.Helper()
	n.Cluster.Kubectl(t, "", "delete", "pod", name, "--timeout=2m")
}

func wantContains(t testing.TB, text string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("%q is missing from:\n%s", want, text)
		}
	}
}
