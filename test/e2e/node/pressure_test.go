//go:build e2e

package node

import (
	"fmt"
	"os/exec"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// softEviction has kubelet report DiskPressure once fillDisk has run. Within the
// grace period it evicts nothing, so only a restart can harm a pod.
const softEviction = `evictionSoft: {nodefs.available: 4Gi}
evictionSoftGracePeriod: {nodefs.available: 24h}
evictionPressureTransitionPeriod: 1s
`

// slowIptables decides a race. A starting kubelet rejects pods only if it notices
// the pressure before it admits them, and it admits them once its iptables chains
// are made. This holds up the first chain, as a busy node's iptables can.
const slowIptables = `#!/bin/sh
case "$*" in *KUBE-IPTABLES-HINT*)
	until journalctl _PID=$PPID -o cat | grep -q 'Eviction manager: starting'; do sleep 0.5; done
	sleep 3
esac
exec /usr/sbin/iptables "$@"
`

const iptablesWrapper = "/usr/local/sbin/iptables"

// fillDisk puts the node under pressure, which each new kubelet notices in time.
func (n node) fillDisk(t *testing.T) {
	t.Helper()
	n.Put(t, iptablesWrapper, []byte(slowIptables), 0o755)
	n.Run(t, "fallocate --length 2G /var/ballast")
	lab.Eventually(t, func() string {
		conditions := n.object(t).Status.Conditions
		for _, condition := range conditions {
			if condition.Type == corev1.NodeDiskPressure && condition.Status == corev1.ConditionTrue {
				return ""
			}
		}
		return fmt.Sprintf("the Node has no DiskPressure: %v", conditions)
	})
}

func (n node) freeDisk(t *testing.T) {
	t.Helper()
	n.Run(t, "rm /var/ballast "+iptablesWrapper)
}

func testPressure(t *testing.T, n node) {
	n.start(t, brisk(plainConfig(t)+softEviction))
	n.awaitApplied(t, "4")
	pod := n.RunPod(t, "steady", "1")

	step(t, "a change waits for the pressure to end", func(t *testing.T) {
		n.fillDisk(t)
		n.Put(t, config.DefaultFacts, []byte(twoForPods), 0o644)
		n.await(t, nodeapi.Pending, "node-pressure", "4")
		n.awaitRounds(t)
		n.wantStarts(t, 1)
		n.wantUndisturbed(t, pod)

		n.freeDisk(t)
		n.awaitApplied(t, "2")
		n.wantStarts(t, 2)
		n.wantUndisturbed(t, pod)
	})
	step(t, "with the wait allowed, a pod that kubelet fails is named", func(t *testing.T) {
		n.fillDisk(t)
		n.Put(t, config.DefaultFacts, []byte(fourForPods), 0o644)
		n.await(t, nodeapi.Pending, "node-pressure", "2")
		allow := exec.CommandContext(t.Context(), tools.Build(t, "./cmd/kubelet-cpu-agent"), "allow", "node-pressure", "--node", n.Name, "--kubeconfig", n.Cluster.AdminKubeconfig())
		if out, err := allow.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		n.awaitRejected(t, "steady", "DiskPressure")
		n.await(t, nodeapi.RolledBack, "default/steady", "2")
		n.freeDisk(t)
	})
}
