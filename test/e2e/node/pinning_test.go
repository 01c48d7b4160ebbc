//go:build e2e

package node

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// testPinning has a default pool with two CPUs in each NUMA node.
func testPinning(t *testing.T, n node) {
	n.start(t, brisk(plainConfig(t)+"topologyManagerPolicy: single-numa-node\n"))
	n.awaitApplied(t, "4")

	step(t, "strict is refused while a pod could not be pinned", func(t *testing.T) {
		wide := n.StartPod(t, lab.GuaranteedPod("wide", "3"))
		n.Put(t, config.DefaultPath, []byte(settings+"reserve: strict\n"), 0o644)
		n.await(t, nodeapi.Blocked, "pod-cannot-pin", "4")
		wantContains(t, n.status(t).Reason, "default/wide")
		n.wantStarts(t, 1)
		n.wantUndisturbed(t, wide)

		n.deletePod(t, "wide")
		n.awaitApplied(t, "4")
		n.wantStarts(t, 2)
	})
	step(t, "pinned pods that fill the pool cause a warning", func(t *testing.T) {
		n.StartPod(t, lab.GuaranteedPod("left", "2"))
		n.StartPod(t, lab.GuaranteedPod("right", "2"))
		n.AwaitScript(t, `curl -sf 127.0.0.1:9858/metrics | grep 'findings{code="checkpoint-stale",severity="warning"} 1'`)
		wantContains(t, n.Run(t, "cat "+checkpoint), `"defaultCpuSet":""`)
		n.wantStarts(t, 2)
	})
	step(t, "and kubelet starts at its first try after a reboot", func(t *testing.T) {
		n.Reboot(t)
		n.awaitApplied(t, "4")
		n.awaitRounds(t)
		n.wantStarts(t, 1)
	})
}
