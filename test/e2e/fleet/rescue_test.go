//go:build e2e

package fleet

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// The blocks of commands under "With only SSH" in docs/troubleshooting.md, in their order.
const (
	findProgram = iota
	lookAround
	pauseNode
	revertNode
	revertRegardless
	resumeNode
	rescueBlocks
)

// rescue is someone on the node, with the manual.
type rescue struct {
	node
	blocks []string
}

// testRescue follows the manual's steps beside a daemon of each form, with the API server stopped.
func testRescue(t *testing.T, n node) {
	n.dist = buildDist(t)
	n.StartPod(t, lab.MakeBusy(lab.GuaranteedPod("web", "100m")))
	r := rescue{n, tools.Commands(t, "docs/troubleshooting.md", "With only SSH", rescueBlocks)}
	if t.Run("DaemonSet", func(t *testing.T) { n.follow(t, r.steps(n.newSite(t).asDaemonSet())) }) {
		t.Run("unit", func(t *testing.T) { n.follow(t, r.steps(n.asUnit())) })
	}
}

// typeIn runs a block, and checks whether it succeeds and what it says.
func (r rescue) typeIn(t *testing.T, block int, succeeds bool, parts ...string) {
	t.Helper()
	out, err := r.Try("exec 2>&1\n" + r.blocks[findProgram] + r.blocks[block])
	if t.Logf("%s%s", r.blocks[block], out); (err == nil) != succeeds {
		t.Fatalf("the commands ended with %v", err)
	}
	for _, part := range parts {
		wantIn(t, out, part)
	}
}

// letDaemonLook waits for a round that begins after the call.
func (r rescue) letDaemonLook(t *testing.T) {
	t.Helper()
	const rounds = "$(curl -sf 127.0.0.1:9858/metrics | awk '/reconcile_duration_seconds_count/ { print $2 }')"
	r.AwaitScript(t, "[ "+rounds+" -ge "+r.Run(t, "echo $(("+rounds+" + 2))")+" ]")
}

func (r rescue) steps(f form) []step {
	const daemonPID = "pgrep -f '^[a-z/]*kubelet-cpu-agent run$'"
	var containers, daemon, applied string
	wantUndisturbed := func(t *testing.T) {
		equal(t, "containers", r.containers(t), containers)
		equal(t, "the daemon's process", r.Run(t, daemonPID), daemon)
	}
	return []step{
		{"the daemon applies its config, and the API server stops", func(t *testing.T) {
			f.install(t, twoForPods+"settle: 3s\nresync: 10s\nfence: [pods]\n")
			r.await(t, "Applied 2")
			r.letDaemonLook(t)
			containers, daemon, applied = r.containers(t), r.Run(t, daemonPID), r.Run(t, "cat "+kubeletConfig)
			r.Cluster.StopAPIServer(t)
		}},
		{"status and plan", func(t *testing.T) {
			r.typeIn(t, lookAround, true, "Applied", version+", runs", "allocatable CPU from 8 to 2", "Nothing to change")
		}},
		{"a pause stops repairs, and resume brings them back", func(t *testing.T) {
			r.typeIn(t, pauseNode, true, "This node is paused")
			r.Put(t, kubeletConfig, []byte(r.original+"\n"), 0o644)
			r.letDaemonLook(t)
			equal(t, "kubelet's config", r.Run(t, "cat "+kubeletConfig), r.original)
			r.typeIn(t, resumeNode, true, "This node is not paused")
			r.letDaemonLook(t)
			equal(t, "kubelet's config", r.Run(t, "cat "+kubeletConfig), applied)
		}},
		{"revert names its override, and changes nothing without it", func(t *testing.T) {
			r.typeIn(t, pauseNode, true)
			r.typeIn(t, revertNode, false, "run revert again with --override pods-unknown")
			equal(t, "kubelet's config", r.Run(t, "cat "+kubeletConfig), applied)
		}},
		{"with it, the node is as it was, and stays so", func(t *testing.T) {
			r.typeIn(t, revertRegardless, true, "the node stays paused")
			r.letDaemonLook(t)
			equal(t, "kubelet's config", r.Run(t, "cat "+kubeletConfig), r.original)
			equal(t, "the CPUs of pods", r.CPUsOf(t, lab.BusyPIDs), "0-7")
			equal(t, "the state", r.Run(t, r.blocks[findProgram]+name+" status --local | head -n 1 | xargs"), "State Paused")
			wantUndisturbed(t)
		}},
		{"the API server comes back, and resume applies the config again", func(t *testing.T) {
			r.Cluster.StartAPIServer(t)
			r.await(t, "Paused 8")
			r.typeIn(t, resumeNode, true)
			r.await(t, "Applied 2")
			r.typeIn(t, lookAround, true, "Reason     allocatable CPU is 2", "Reverted. It began because someone ran revert")
			wantUndisturbed(t)
		}},
		{"uninstall", func(t *testing.T) {
			f.uninstall(t)
			r.wantPlain(t)
		}},
	}
}
