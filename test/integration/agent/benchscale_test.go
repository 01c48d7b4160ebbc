//go:build integration

package agent

import (
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
)

// crowdedWork is a command on a crowded host.
type crowdedWork struct {
	command, title string
	// shows is what it prints once it has done all of its work. The status does not tell, since audit finds breaches.
	shows []string
}

func BenchmarkCrowdedHosts(b *testing.B) {
	const rounds, mostMegabytes, mostGrowth = 3, 64, 12
	steps := []string{"limit Nova to", "fence pods into", "fence services and logins into", "steer interrupts"}
	crowded, tenfold := newCrowdedHost(b, 1), newCrowdedHost(b, 10)
	for _, work := range []crowdedWork{
		{"plan", "`plan`", append([]string{"To do: write"}, steps...)},
		{"audit", "`audit`", []string{"[pod-reaches-pool]", "[service-reaches-pool]", "[irq-reaches-pool]", "00 guests"}},
		{"apply", "first `apply`", append([]string{"[nova-restart-due]"}, steps...)},
	} {
		b.Run(work.command, func(b *testing.B) {
			for b.Loop() {
				var onCrowded, onTenfold []bench.Cost
				for range rounds {
					onCrowded, onTenfold = append(onCrowded, work.measure(b, crowded)), append(onTenfold, work.measure(b, tenfold))
				}
				one, ten := bench.Typical(onCrowded), bench.Typical(onTenfold)
				bench.Row(b, work.title+" on a crowded host", fmt.Sprintf("%.1f MB, %s", one.Megabytes, bench.Millis(one.Time)),
					"", fmt.Sprintf("under %d MB", mostMegabytes), one.Megabytes < mostMegabytes)
				memory, time := ten.Megabytes/one.Megabytes, bench.Ratio(ten.Time, one.Time)
				bench.Row(b, work.title+" on ten times that", fmt.Sprintf("%.1f MB, %.1f×; %s, %.1f×", ten.Megabytes, memory, bench.Millis(ten.Time), time),
					"itself on the crowded host", fmt.Sprintf("each at most %d×", mostGrowth), max(memory, time) <= mostGrowth)
			}
		})
	}
}

func (w crowdedWork) measure(b *testing.B, h *crowdedHost) bench.Cost {
	cmd := exec.Command(binary(b), w.command, "--host-root", h.Root)
	if w.command != "audit" {
		cmd.Args = append(cmd.Args, "--pods", h.Path(podsFile))
	}
	if w.command == "apply" {
		defer h.unfence()
	}
	var out strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &out
	cost, err := bench.Measure(b, cmd)
	for _, text := range w.shows {
		if !strings.Contains(out.String(), text) {
			b.Fatalf("%s does not show %q (%v):\n%s", cmd, text, err, out.String()[max(0, out.Len()-4000):])
		}
	}
	return cost
}

// BenchmarkIdleRound has the rounds come quickly, and works out what they cost at the usual pace.
func BenchmarkIdleRound(b *testing.B) {
	const rounds, resync = 30, time.Minute
	address := fmt.Sprint("127.0.0.1:", process.FreePort(b))
	flags := newCrowdedHost(b, 1).settle(b)
	process.Start(b, binary(b), append([]string{"run", "--listen", address, "--resync", "1s"}, flags[:2]...)...)
	after := func(count float64) (done, seconds float64) {
		for ; done < count; time.Sleep(2 * time.Second) {
			if strings.HasPrefix(get("http://"+address+"/readyz"), "200") {
				done, seconds = scraped(b, address, "kubelet_cpu_agent_reconcile_duration_seconds_count"), scraped(b, address, "process_cpu_seconds_total")
			}
		}
		return done, seconds
	}
	for b.Loop() {
		first, before := after(3)
		last, now := after(first + rounds)
		if fences := scraped(b, address, `kubelet_cpu_agent_fence{fence="host"}`); fences != 1 {
			b.Fatal("the host is not fenced")
		}
		each := time.Duration((now - before) / (last - first) * float64(time.Second))
		share := 100 * bench.Ratio(each, resync)
		bench.Row(b, "an idle round on a crowded host", fmt.Sprintf("%s, or %.3f%% of a CPU", bench.Millis(each), share), "", "at most 0.1%", share <= 0.1)
	}
}
