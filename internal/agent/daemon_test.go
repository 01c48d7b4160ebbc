package agent_test

import (
	"context"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// daemon runs on the real clock, since it waits for the kernel's file events.
// It holds still between a result and the test's next wait, so the two do not race.
type daemon struct {
	t       *testing.T
	results chan *outcome.Outcome
	resume  chan struct{}
	held    bool
	stop    func()
}

// startDaemon calls booted when the daemon lets kubelet start. Unless the
// settings say otherwise, only an event makes it look again.
func (r *rig) startDaemon(a *agent.Agent, booted func()) *daemon {
	ctx, cancel := context.WithCancel(r.t.Context())
	r.spareTurns(a)
	d := &daemon{t: r.t, results: make(chan *outcome.Outcome), resume: make(chan struct{})}
	var running sync.WaitGroup
	running.Go(func() {
		(&agent.Daemon{Agent: a, Reporter: reporter{booted: sync.OnceFunc(booted), reconciled: func(result *outcome.Outcome) {
			select {
			case d.results <- result:
				select {
				case <-d.resume:
				case <-ctx.Done():
				}
			case <-ctx.Done():
			}
		}}}).Run(ctx)
	})
	d.stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(d.stop)
	return d
}

func (r *rig) quickAgent(settings ...string) *agent.Agent {
	return r.agent(append([]string{"settle=0s", "debounce=5ms", "resync=24h"}, settings...)...)
}

// next returns the next result, or nil if none comes in time.
func (d *daemon) next(patience time.Duration) *outcome.Outcome {
	if d.held {
		d.resume <- struct{}{}
	}
	select {
	case result := <-d.results:
		d.held = true
		return result
	case <-time.After(patience):
		d.held = false
		return nil
	}
}

func (d *daemon) await(state nodeapi.State, reason string) *outcome.Outcome {
	d.t.Helper()
	var last nodeapi.Status
	for range 100 {
		result := d.next(time.Minute)
		if result == nil {
			break
		}
		if last = result.Status; last.State == state && strings.Contains(last.Reason, reason) {
			return result
		}
	}
	d.t.Fatalf("the status is %+v, want %s with %q", last, state, reason)
	return nil
}

// idle lets the daemon work off its own writes, so that what follows needs an event.
func (d *daemon) idle() {
	for range 100 {
		if d.next(200*time.Millisecond) == nil {
			return
		}
	}
	d.t.Fatal("the daemon does not come to rest")
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestDaemonSeesEveryKindOfEdit(t *testing.T) {
	const dir = "/etc/ansible/facts.d"
	for name, c := range map[string]struct{ prepare, edit func(*rig) }{
		"in place": {edit: func(r *rig) { r.Write(config.DefaultFacts, poolsWider) }},
		"an editor's rename": {edit: func(r *rig) {
			r.Write(dir+"/.swp", poolsWider)
			check(r.t, os.Rename(r.Path(dir+"/.swp"), r.Path(config.DefaultFacts)))
		}},
		"a ConfigMap's swap": {
			prepare: func(r *rig) {
				r.Remove(config.DefaultFacts)
				r.Write(dir+"/..1/cpu_allocation.fact", poolsR)
				r.Symlink("..1", dir+"/..data")
				r.Symlink("..data/cpu_allocation.fact", config.DefaultFacts)
			},
			edit: func(r *rig) {
				r.Write(dir+"/..2/cpu_allocation.fact", poolsWider)
				r.Symlink("..2", dir+"/..tmp")
				check(r.t, os.Rename(r.Path(dir+"/..tmp"), r.Path(dir+"/..data")))
			},
		},
		"the target of an absolute link": {
			prepare: func(r *rig) {
				r.Remove(config.DefaultFacts)
				r.Write("/srv/pools.json", poolsR)
				r.Symlink("/srv/pools.json", config.DefaultFacts)
			},
			edit: func(r *rig) { r.Write("/srv/pools.json", poolsWider) },
		},
		"a directory that appears later": {edit: func(r *rig) { r.Write(config.DefaultPath, ownPools+poolsWider) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRigOnDisk(t)
			if c.prepare != nil {
				c.prepare(r)
			}
			d := r.startDaemon(r.quickAgent(), func() {})
			d.await(nodeapi.Applied, "is 6")
			d.idle()
			c.edit(r)
			d.await(nodeapi.Applied, "is 8")
			r.wantStarts(2)
		})
	}
}

func TestDaemon(t *testing.T) {
	test := func(name string, body func(*testing.T, *rig)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); body(t, newRigOnDisk(t)) })
	}
	test("waits for a late fact, and finds hotplug by its timer", func(_ *testing.T, r *rig) {
		r.Remove("/etc/ansible")
		d := r.startDaemon(r.quickAgent("resync=100ms"), func() {})
		d.await(nodeapi.Pending, "facts-missing")
		r.wantFile(mainFile, original)
		r.Write(config.DefaultFacts, poolsR)
		d.await(nodeapi.Applied, "is 6")
		r.SetOnline("0-10,12-15")
		d.await(nodeapi.Applied, "is 5")
	})
	test("keeps the last good settings", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, "kubeReserved: 2\n")
		d := r.startDaemon(r.quickAgent(), func() {})
		d.await(nodeapi.Applied, "is 6")
		r.Write(config.DefaultPath, "kubeReserved: [")
		r.Write(config.DefaultFacts, poolsWider)
		r.wantFinding(d.await(nodeapi.Applied, "is 8; the config is invalid"), "settings-invalid", "last good settings")
	})
	test("a second daemon stands by", func(_ *testing.T, r *rig) {
		first := r.startDaemon(r.quickAgent(), func() {})
		first.await(nodeapi.Applied, "is 6")
		second := r.startDaemon(r.quickAgent("kube-reserved=2"), func() {})
		second.await(nodeapi.Pending, "locked")
		r.wantStarts(1)
		first.stop()
		second.await(nodeapi.Applied, "is 6")
		r.wantStarts(2)
	})
	test("keeps a kube-reserved that someone edits while kubelet is stopped", func(_ *testing.T, r *rig) {
		d := r.startDaemon(r.quickAgent(), func() {})
		d.await(nodeapi.Applied, "is 6")
		r.systemd.StopKubelet()
		r.Write(mainFile, strings.Replace(applied, `"1"`, `"2"`, 1))
		d.await(nodeapi.KubeletDown, "kubelet-down")
		r.wantFile(mainFile, strings.NewReplacer(`"1"`, `"2"`, `"9"`, `"8"`).Replace(applied))
	})
}

func TestBoot(t *testing.T) {
	// reboot starts kubelet when the daemon says so, as systemd would.
	reboot := func(r *rig, settings ...string) *daemon {
		r.systemd.PowerCycle()
		r.systemd.Starts = 0
		early := func() error {
			r.t.Error("systemd or the API server was called before kubelet could start")
			return errDown
		}
		api := r.cluster.Before
		r.systemd.Before, r.cluster.Before = func(context.Context, string) error { return early() }, func(string) error { return early() }
		return r.startDaemon(r.quickAgent(settings...), func() {
			r.systemd.Before, r.cluster.Before = nil, api
			r.systemd.StartKubelet()
		})
	}
	test := func(name string, body func(*rig)) {
		t.Run(name, func(t *testing.T) { t.Parallel(); body(newRigOnDisk(t)) })
	}
	test("a new node is right before kubelet starts", func(r *rig) {
		reboot(r).await(nodeapi.Applied, "is 6")
		r.wantStarts(1)
	})
	test("a blocked change stays blocked until its pods are known to fit", func(r *rig) {
		r.addPod("web", "10")
		r.refuse("pods-do-not-fit", nil)
		r.cutAPI()
		d := reboot(r)
		d.await(nodeapi.Pending, "pods-unknown")
		r.wantFile(mainFile, original)
		r.cluster.Before = nil
		d.await(nodeapi.Blocked, "pods-do-not-fit")
		r.cluster.PodList = nil
		d.await(nodeapi.Applied, "is 6")
	})
	test("only the last verified pools are written, and the checkpoint is repaired", func(r *rig) {
		r.mustApply("reserve=strict", "settle=0s")
		r.Write(config.DefaultFacts, "{")
		r.SetOnline("0-10,12-14")
		reboot(r, "reserve=strict").await(nodeapi.Blocked, "facts-invalid")
		r.wantRunning("5")
		r.wantFile(fakenode.Checkpoint, `{"policyName":"static","defaultCpuSet":"1-3,9-10"}`)
	})
}
