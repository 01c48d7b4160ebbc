// Package bench collects the rows of the table that "make bench" prints.
package bench

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// Row logs a result, and adds it to the file that $BENCH_TABLE names. A missed
// target is a row like any other, since figures depend on the machine.
func Row(b *testing.B, work, result, beside, target string, met bool) {
	b.Helper()
	verdict := "missed"
	if met {
		verdict = "met"
	}
	row := fmt.Sprintf("| %s | %s | %s | %s | %s |\n", work, result, beside, target, verdict)
	b.Log(row)
	if name := os.Getenv("BENCH_TABLE"); name != "" {
		earlier, _ := os.ReadFile(name)
		if err := os.WriteFile(name, append(earlier, row...), 0o644); err != nil {
			b.Fatal(err)
		}
	}
}

// Medians runs the jobs in turn for some rounds, so that drift in the machine's
// speed hits all alike. An earlier round warms them up, and is not counted.
func Medians(rounds int, jobs ...func()) []time.Duration {
	times := make([][]time.Duration, len(jobs))
	for range rounds + 1 {
		for i, job := range jobs {
			start := time.Now()
			job()
			times[i] = append(times[i], time.Since(start))
		}
	}
	medians := make([]time.Duration, len(jobs))
	for i := range jobs {
		medians[i] = Median(times[i][1:])
	}
	return medians
}

// Median returns the middle one of the times.
func Median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// Ratio returns a / b.
func Ratio(a, b time.Duration) float64 { return float64(a) / float64(b) }

// Millis prints a time in milliseconds.
func Millis(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

// Run runs a command that must succeed.
func Run(b *testing.B, cmd *exec.Cmd) {
	b.Helper()
	if err := cmd.Run(); err != nil {
		b.Fatalf("%s: %v", cmd, err)
	}
}

// Cost is what one run of a command took.
type Cost struct {
	Time time.Duration
	// Megabytes is its peak resident memory.
	Megabytes float64
}

// Measure runs a command, and returns its error. GNU time starts it, because
// a child's own figure for memory begins at the peak of its parent.
func Measure(b *testing.B, cmd *exec.Cmd) (Cost, error) {
	b.Helper()
	report := filepath.Join(b.TempDir(), "peak")
	timed := exec.Command(tools.Path(b, "time"), append([]string{"--quiet", "--format=%M", "--output", report}, cmd.Args...)...)
	timed.Stdin, timed.Stdout, timed.Stderr = cmd.Stdin, cmd.Stdout, cmd.Stderr
	start := time.Now()
	err := timed.Run()
	took := time.Since(start)
	text, _ := os.ReadFile(report)
	return Cost{took, megabytes(b, string(text))}, err
}

// Typical returns the median time of some runs, with the highest of their peaks.
func Typical(runs []Cost) Cost {
	var times []time.Duration
	var peak float64
	for _, run := range runs {
		times, peak = append(times, run.Time), max(peak, run.Megabytes)
	}
	return Cost{Median(times), peak}
}

// PeakMegabytes is Run, and returns the command's peak resident memory.
func PeakMegabytes(b *testing.B, cmd *exec.Cmd) float64 {
	b.Helper()
	cost, err := Measure(b, cmd)
	if err != nil {
		b.Fatalf("%s: %v", cmd, err)
	}
	return cost.Megabytes
}

// PeakMegabytesSoFar returns the peak resident memory of the running process that has
// the argument, which should be one that no other has, such as a temporary file.
func PeakMegabytesSoFar(b *testing.B, argument string) float64 {
	b.Helper()
	processes, _ := filepath.Glob("/proc/[0-9]*") // The pattern is well formed.
	for _, process := range processes {
		// A process that cannot be read has ended.
		arguments, _ := os.ReadFile(filepath.Join(process, "cmdline"))
		if slices.Contains(strings.Split(string(arguments), "\x00"), argument) {
			status, _ := os.ReadFile(filepath.Join(process, "status"))
			_, peak, _ := strings.Cut(string(status), "VmHWM:")
			return megabytes(b, peak)
		}
	}
	b.Fatalf("no process has the argument %s", argument)
	return 0
}

// megabytes reads a text that starts with a number of KiB.
func megabytes(b *testing.B, text string) float64 {
	b.Helper()
	var kibibytes float64
	if _, err := fmt.Sscan(text, &kibibytes); err != nil {
		b.Fatal(err)
	}
	return kibibytes * 1024 / 1e6
}
