package agent_test

import (
	"context"
	"strings"
	"sync"
	"testing/synctest"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// noEvents is a watcher that hears of no file, so that a daemon on fake time looks only when it means to.
type noEvents struct{}

func (noEvents) Follow(_, _ []string) bool { return false }
func (noEvents) Close()                    {}

func (noEvents) Wait(ctx context.Context, delay, _ time.Duration, _ <-chan struct{}) bool {
	select {
	case <-ctx.Done():
	case <-time.After(delay):
	}
	return false
}

// runDaemon runs one on fake time, and returns the function that ends it in order.
func (r *rig) runDaemon(a *agent.Agent) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	a.Version = "v9"
	r.spareTurns(a)
	d := &agent.Daemon{Agent: a, Files: noEvents{}, Reporter: reporter{booted: func() {}, reconciled: func(*outcome.Outcome) {}}}
	var running sync.WaitGroup
	running.Go(func() { d.Run(ctx) })
	r.t.Cleanup(running.Wait)
	return func() {
		cancel()
		running.Wait()
		check(r.t, d.SignOff(r.t.Context()))
	}
}

// spareTurns lets a daemon that has only kubelet's credential go ahead, unless the test says how many nodes may.
func (r *rig) spareTurns(a *agent.Agent) {
	if given := a.Settings.Given; !r.mayLease && given["max-concurrent-restarts"] == "" {
		given["max-concurrent-restarts"] = "0"
	}
}

// pass lets time go by, and leaves every daemon at rest.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// aRound is long enough for a daemon to look, and to make a change.
const aRound = time.Minute + 10*time.Second

func (r *rig) report() nodeapi.Report { return nodeapi.ParseReport(r.cluster.Object.Annotations) }

func (r *rig) wantStatus(want nodeapi.State, reason string) {
	r.t.Helper()
	if got := r.report().Status; got.State != want || !strings.Contains(got.Reason, reason) {
		r.t.Errorf("%s has the status %+v, want %s with %q", r.cluster.Object.Name, got, want, reason)
	}
}

func (r *rig) wantEvent(reason, text string) {
	r.t.Helper()
	for i, got := range r.cluster.Events {
		if got == reason && strings.Contains(r.cluster.Messages[i], text) {
			return
		}
	}
	r.t.Errorf("no Event %s has %q: %q, %q", reason, text, r.cluster.Events, r.cluster.Messages)
}

// configure writes the config, and returns its ID.
func (r *rig) configure(text string) string {
	r.Write(config.DefaultPath, text)
	c, _ := (&config.Loader{Host: r.Attach(nil)}).Load()
	return c.ID
}

// history returns a line for each change.
func (r *rig) history() []string {
	stored, err := state.OpenHistory(r.Attach(nil))
	check(r.t, err)
	var lines []string
	for _, c := range stored.Changes {
		lines = append(lines, string(c.Result)+", because "+c.Why+": "+strings.Join(c.What, "; "))
	}
	return lines
}
