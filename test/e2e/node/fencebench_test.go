//go:build e2e

package node

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// BenchmarkFence measures what the fences give a guest, and how soon they move.
func BenchmarkFence(b *testing.B) {
	opts := withAgent(b)
	opts.NoIsolatedCPUs = true
	n := bootFrom(b, opts)
	n.awaitApplied(b, "4")
	for b.Loop() {
		n.benchSwap(b)
		n.benchShare(b)
	}
}

// share returns the part of its CPU that the stand-in for a guest gets. The scheduler counts how long
// the thread ran and how long it waited for the CPU, and a slow emulator stretches both alike.
func (n node) share(b *testing.B) float64 {
	const read = "cut -d' ' -f1,2 /proc/$pid/schedstat"
	var ran, waited [2]float64
	out := n.Run(b, "pid=$("+lab.MainPID("guest")+"); sleep 5; "+read+"; sleep 30; "+read)
	if _, err := fmt.Sscan(out, &ran[0], &waited[0], &ran[1], &waited[1]); err != nil {
		b.Fatal(out, err)
	}
	return (ran[1] - ran[0]) / (ran[1] - ran[0] + waited[1] - waited[0])
}

// benchShare has more busy threads than there are CPUs.
func (n node) benchShare(b *testing.B) {
	const spin = `sh -c 'while :; do :; done'`
	n.Put(b, config.DefaultFacts, []byte(`{"platform": "0-1", "default": "2-3,6-7", "vm": "4-5"}`), 0o644)
	n.Put(b, config.DefaultPath, []byte(settings+unfenced), 0o644)
	n.awaitIsolation(b, "")
	n.Run(b, "systemd-run --unit guest --slice machine.slice --property CPUAffinity=4 "+spin)
	idle := n.share(b)

	// They begin together, since the emulator is slow to start a pod once they spin.
	for _, name := range []string{"one", "two"} {
		n.StartPod(b, scriptPod(name, "trap '"+strings.Repeat("(while :; do :; done) & ", 4)+"wait' USR1; sleep 1d & wait # spins"))
	}
	n.Run(b, "pkill -USR1 -f '^sh -c .*# spins$'; for i in 1 2 3 4; do systemd-run --unit busy-$i "+spin+"; done")
	unfenced := n.share(b)
	n.Put(b, config.DefaultPath, []byte(settings+"fence: [pods, host, irq]\n"), 0o644)
	n.awaitIsolation(b, "pods,host,irq")
	fenced := n.share(b)
	n.Run(b, "systemctl stop guest 'busy-*'; pkill -KILL -f '^sh -c .*# spins$'")
	bench.Row(b, "a guest's share of its CPU beside busy pods and services, in the lab", fmt.Sprintf("fenced: %.1f%%, %.1f%% of idle", 100*fenced, 100*fenced/idle),
		fmt.Sprintf("unfenced: %.1f%%; idle node: %.1f%%", 100*unfenced, 100*idle), "at least 99% of idle", fenced >= 0.99*idle)
}

// benchSwap times both ways inside the node, until the kernel has every pod on the new CPUs.
func (n node) benchSwap(b *testing.B) {
	const debounce = 250 * time.Millisecond
	facts := func(forPods, forGuests string) string {
		return fmt.Sprintf(`echo '{"platform": "0-1", "default": "%s", "vm": "%s"}' >%s`, forPods, forGuests, config.DefaultFacts)
	}
	n.Put(b, config.DefaultPath, []byte("maxConcurrentRestarts: 0\nfence: [pods]\n"), 0o644)
	bestEffort := lab.Pod("besteffort", "0")
	bestEffort.Spec.Containers[0].Resources = corev1.ResourceRequirements{}
	for _, pod := range []*corev1.Pod{lab.GuaranteedPod("guaranteed", "100m"), lab.Pod("burstable", "100m"), bestEffort} {
		n.StartPod(b, pod)
	}
	n.awaitIsolation(b, "pods")
	starts := n.starts(b)
	// The loop starts no process, so that it takes little from what it times.
	timed := func(action, cpus string) time.Duration {
		out := n.Run(b, fmt.Sprintf(`cd /sys/fs/cgroup/kubepods.slice; shopt -s globstar; slices=$(find . -name 'kubepods-*.slice' -printf '%%f\n')
			files=(**/*.scope/cpuset.cpus.effective); exec 3<> <(:); sleep 5
			start=${EPOCHREALTIME/./}
			%s
			for file in "${files[@]}"; do until read -r cpus <$file; [ $cpus = %s ]; do read -rt 0.02 -u 3 || true; done; done
			echo $((${EPOCHREALTIME/./} - start))us`, action, cpus))
		took, err := time.ParseDuration(out)
		if err != nil {
			b.Fatal(err)
		}
		return took
	}
	var byAgent, byHand []time.Duration
	for range 5 {
		byAgent = append(byAgent, timed(facts("4-7", "2-3"), "4-7"))
		n.Run(b, "sleep 2; systemctl stop kubelet-cpu-agent; "+facts("2-5", "6-7"))
		byHand = append(byHand, timed("for slice in $slices; do systemctl set-property $slice AllowedCPUs=2-5; done", "2-5"))
		n.Run(b, "systemctl start kubelet-cpu-agent")
		n.AwaitScript(b, "grep -x AllowedCPUs=2-5 /etc/systemd/system/kubepods-.slice.d/*.conf")
	}
	agent, hand, restarts := bench.Median(byAgent), bench.Median(byHand), n.starts(b)-starts
	b.Logf("by the agent %v, by hand %v", byAgent, byHand)
	bench.Row(b, "a swap of CPUs saved until all pods have moved, in the lab", fmt.Sprintf("%.2f s, %.2f× after the debounce; %d kubelet restarts", agent.Seconds(), bench.Ratio(agent-debounce, hand), restarts),
		fmt.Sprintf("`systemctl set-property`: %.2f s", hand.Seconds()), "at most 3× plus the debounce; 0", agent <= 3*hand+debounce && restarts == 0)
}
