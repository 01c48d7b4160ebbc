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

// guestTime is how long the guests' CPU threads ran, and how long they waited on a run queue.
// The scheduler counts both, and a slow emulator stretches both alike.
type guestTime struct{ ran, waited time.Duration }

func (g guestTime) share() float64 { return bench.Ratio(g.ran, g.ran+g.waited) }

func (g guestTime) String() string {
	return fmt.Sprintf("%.1f%%, waiting %.0f ms of each second", 100*g.share(), 1000*(1-g.share()))
}

func (n node) measureGuests(b *testing.B) guestTime {
	out := n.Run(b, `threads=$(cat /sys/fs/cgroup/machine.slice/*/libvirt/vcpu*/cgroup.threads)
		sum() { for id in $threads; do cat /proc/$id/schedstat; done | awk '{ ran += $1; waited += $2 } END { printf "%.0f %.0f\n", ran, waited }'; }
		sleep 5; sum; sleep 30; sum`)
	var before, after guestTime
	if _, err := fmt.Sscan(out, &before.ran, &before.waited, &after.ran, &after.waited); err != nil || after.ran == before.ran {
		b.Fatalf("the guests have not run: %q, %v", out, err)
	}
	return guestTime{after.ran - before.ran, after.waited - before.waited}
}

// benchShare has a busy guest on every CPU of the guests' pool. Beside a single one,
// the scheduler finds other CPUs for the pods by itself.
func (n node) benchShare(b *testing.B) {
	const spin = `sh -c 'while :; do :; done'`
	n.Put(b, config.DefaultFacts, []byte(twoForPods), 0o644)
	n.Put(b, config.DefaultPath, []byte(settings+unfenced), 0o644)
	n.awaitIsolation(b, "")
	n.awaitApplied(b, "2")
	// They begin together, since the emulator is slow to start a pod once anything spins.
	for _, name := range []string{"one", "two"} {
		n.StartPod(b, scriptPod(name, "trap '"+strings.Repeat("(while :; do :; done) & ", 4)+"wait' USR1; sleep 1d & wait # spins"))
	}
	for cpu := 4; cpu <= 7; cpu++ {
		n.StartBusyGuest(b, cpu)
	}
	idle := n.measureGuests(b)

	n.Run(b, "pkill -USR1 -f '^sh -c .*# spins$'; for i in 1 2 3 4; do systemd-run --unit busy-$i "+spin+"; done")
	unfenced := n.measureGuests(b)
	n.Put(b, config.DefaultPath, []byte(settings+"fence: [pods, host, irq]\n"), 0o644)
	n.awaitIsolation(b, "pods,host,irq")
	fenced := n.measureGuests(b)
	n.Run(b, "systemctl stop 'busy-*'; pkill -KILL -f '^sh -c .*# spins$'; virsh list --uuid | xargs -n1 virsh destroy")

	ofIdle := fenced.share() / idle.share()
	bench.Row(b, "the share of their CPUs that busy pinned guests get beside busy pods and services, in the lab", fmt.Sprintf("fenced: %s; %.1f%% of idle", fenced, 100*ofIdle),
		fmt.Sprintf("unfenced: %s; idle node: %s", unfenced, idle), "at least 99% of idle", ofIdle >= 0.99)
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
