//go:build e2e

package node

import (
	"maps"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

const shortSettle = "KUBELET_CPU_AGENT_SETTLE=3s"

// TestVersions gives each older kubelet a boot of its own, so that none starts from
// the checkpoints and cgroups of another.
func TestVersions(t *testing.T) {
	for _, version := range []string{"1.29.4", "1.32.3"} {
		t.Run(version, func(t *testing.T) {
			opts := withAgent(t)
			opts.Kubelet = version
			maps.Copy(opts.Files, brisk(plainConfig(t), shortSettle))
			n := bootFrom(t, opts)
			n.wantVersion(t, version)
			n.changeAndRollBack(t, plainConfig(t))
		})
	}
}

func testDefaultVersion(t *testing.T, n node) {
	n.start(t, brisk(plainConfig(t), shortSettle))
	n.wantVersion(t, lab.DefaultKubelet)
	n.changeAndRollBack(t, plainConfig(t))
}

func testMovedKubelet(t *testing.T, n node) {
	kubeletFile := plainConfig(t) + "kubeletCgroups: /systemd/system.slice\n"
	n.start(t, brisk(kubeletFile, shortSettle))
	step(t, "the agent finds kubelet outside its unit's cgroup", func(t *testing.T) {
		n.awaitMoved(t)
		n.Run(t, "kubelet-cpu-agent plan -o json | jq -e .kubelet.running")
	})
	n.changeAndRollBack(t, kubeletFile)
	step(t, "strict leaves the live checkpoint alone", n.keepLiveCheckpoint)
}

func (n node) wantVersion(t *testing.T, version string) {
	t.Helper()
	if got := n.object(t).Status.NodeInfo.KubeletVersion; !strings.HasPrefix(got, "v"+version) {
		t.Fatalf("the Node's kubelet is %s", got)
	}
}

func (n node) awaitMoved(t *testing.T) {
	t.Helper()
	n.AwaitScript(t, "grep -x 0::/systemd/system.slice /proc/$(systemctl show -P MainPID kubelet)/cgroup")
}

// changeAndRollBack takes a new node to two CPUs for pods, and ends with a rollback.
func (n node) changeAndRollBack(t *testing.T, kubeletFile string) {
	n.awaitApplied(t, "4")
	pod := n.RunPod(t, "steady", "500m")

	step(t, "new pools restart kubelet once", func(t *testing.T) {
		n.StartPod(t, jobThatEndsWithKubelet())
		n.Put(t, config.DefaultFacts, []byte(twoForPods), 0o644)
		n.awaitApplied(t, "2")
		n.wantStarts(t, 2)
		n.wantUndisturbed(t, pod)
		lab.Eventually(t, func() string {
			if phase := n.pod(t, "job").Status.Phase; phase != corev1.PodSucceeded {
				return "the job is " + string(phase)
			}
			return ""
		})
	})
	step(t, "a config that kubelet dies of is rolled back", func(t *testing.T) {
		good := n.Run(t, "cat "+kubeletConfig)
		template := kubeletFile + "tlsCertFile: /missing.pem\ntlsPrivateKeyFile: /missing.key"
		whole := "role: worker\nkubelet:\n  common:\n    " + strings.ReplaceAll(template, "\n", "\n    ") + "\n"
		n.Put(t, config.DefaultPath, []byte(settings+whole), 0o644)
		n.await(t, nodeapi.RolledBack, "kubelet exited", "2")
		if now := n.Run(t, "cat "+kubeletConfig); now != good {
			t.Errorf("kubelet's config is:\n%s", now)
		}
		n.WaitReady(t)
		n.awaitRounds(t)
		n.wantStarts(t, 4)
		n.wantUndisturbed(t, pod)
	})
}

// jobThatEndsWithKubelet finishes by itself during the restart, which must not pass for a pod that kubelet has failed.
func jobThatEndsWithKubelet() *corev1.Pod {
	pod := lab.Pod("job", "100m")
	pod.Spec.HostPID, pod.Spec.RestartPolicy = true, corev1.RestartPolicyNever
	pod.Spec.Containers[0].Command = []string{"sh", "-ec", "pids=$(pidof kubelet); while [ -d /proc/${pids##* } ]; do sleep 1; done"}
	return pod
}

// keepLiveCheckpoint asks for pools that the checkpoint does not fit. An agent
// that took kubelet for stopped would set the file aside.
func (n node) keepLiveCheckpoint(t *testing.T) {
	n.reconfigure(t, "reserve: strict\n", "2")
	n.awaitMoved(t)
	pod := n.StartPod(t, lab.GuaranteedPod("pinned", "1"))
	before, starts := n.Run(t, "cat "+checkpoint), n.starts(t)
	wantContains(t, before, string(pod.UID))

	n.Put(t, config.DefaultFacts, []byte(fourForPods), 0o644)
	n.await(t, nodeapi.Blocked, "pinned-pods", "2")
	// Unlike the daemon, apply gives a stopped kubelet new pools.
	wantContains(t, n.Run(t, "systemctl stop kubelet-cpu-agent; kubelet-cpu-agent apply || echo exit $?"), "pinned-pods", "default/pinned", "exit 1")
	if after := n.Run(t, "cat "+checkpoint); after != before {
		t.Errorf("the checkpoint went from %s to %s", before, after)
	}
	n.wantStarts(t, starts)
	n.wantUndisturbed(t, pod)
}
