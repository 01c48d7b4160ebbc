//go:build e2e

package node

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
)

// BenchmarkTimeToAllocatable times a saved fact against an edit and a restart by
// hand. The agent has its default debounce and every guard. It takes no slot,
// as it does not when it holds a Lease. The fences, the memory split and Nova's sets are on.
func BenchmarkTimeToAllocatable(b *testing.B) {
	opts := withAgent(b)
	opts.NoIsolatedCPUs = true
	n := bootFrom(b, opts)
	n.Put(b, config.DefaultPath, []byte("maxRestartsPerHour: 100\nmaxConcurrentRestarts: 0\nnova: true\nfence: [pods, host, irq]\n"+splitFor(1500*ram.MiB)), 0o644)
	n.awaitIsolation(b, "pods,host,irq")
	n.awaitApplied(b, "4")
	n.RunPod(b, "steady", "1")
	timed := func(script, allocatable string) time.Duration {
		// Let what the last step started die down.
		time.Sleep(5 * time.Second)
		start := time.Now()
		n.Run(b, script)
		for n.object(b).Status.Allocatable.Cpu().String() != allocatable {
			if time.Sleep(50 * time.Millisecond); time.Since(start) > 3*time.Minute {
				b.Fatalf("allocatable did not become %s", allocatable)
			}
		}
		return time.Since(start)
	}
	for b.Loop() {
		var byAgent, byHand []time.Duration
		var journal string
		for range 5 {
			// The agent shrinks the node, which takes the cordon too, and a hand grows it again.
			byAgent = append(byAgent, timed(fmt.Sprintf("echo '%s' >%s", twoForPods, config.DefaultFacts), "2"))
			n.awaitApplied(b, "2")
			journal = n.Run(b, "journalctl -o short-precise -t systemd -t kubelet-cpu-agent -n 30 | cut -c8-160; stat -c 'saved at %y' "+config.DefaultFacts)
			n.Run(b, fmt.Sprintf("systemctl stop kubelet-cpu-agent; echo '%s' >%s", fourForPods, config.DefaultFacts))
			byHand = append(byHand, timed(`sed -i 's/cpu: "6"/cpu: "4"/' `+kubeletConfig+"; systemctl restart kubelet", "4"))
			n.Run(b, "systemctl start kubelet-cpu-agent")
			n.awaitApplied(b, "4")
		}
		agent, hand := bench.Median(byAgent), bench.Median(byHand)
		// A benchmark's own log is cut after ten lines.
		fmt.Printf("by the agent %v, by hand %v; the agent's last change:\n%s\n", byAgent, byHand, journal)
		bench.Row(b, "fact saved until the Node shows it, in the lab", fmt.Sprintf("%.1f s, %.2f×", agent.Seconds(), bench.Ratio(agent, hand)),
			fmt.Sprintf("by hand: %.1f s", hand.Seconds()), "at most 1.15×", bench.Ratio(agent, hand) <= 1.15)
	}
}
