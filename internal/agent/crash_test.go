package agent_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// scenario is a change from one applied input to another.
type scenario struct {
	name          string
	kubeletFlags  []string
	before, after []string
	// fatal makes kubelet die of the new config.
	fatal bool
	// coordinated gives the agent a credential that takes slots. Its guard never has one.
	coordinated bool
	// splits has the change split memory, under the Static memory manager.
	splits bool
}

// trouble strikes at one step of a change. Where is "disk", "bus" or "api".
type trouble struct {
	name string
	// strike returns what the step fails with once the trouble has begun.
	strike func(ctx context.Context, where, step, name string) error
	// survivable says that the node must be whole even before the trouble ends.
	survivable bool
}

// errKilled is what a kill panics with. Kubernetes' libraries log every other value.
var errKilled = http.ErrAbortHandler

func onlyIf(condition bool, err error) error {
	if condition {
		return err
	}
	return nil
}

var troubles = []trouble{
	{name: "kill", strike: func(context.Context, string, string, string) error { panic(errKilled) }},
	{name: "full disk", survivable: true, strike: func(_ context.Context, where, step, _ string) error {
		return onlyIf(where == "disk" && step == "write", syscall.ENOSPC)
	}},
	{name: "read-only kubelet directory", strike: func(_ context.Context, where, _, name string) error {
		return onlyIf(where == "disk" && !strings.Contains(name, "kubelet-cpu-agent/") && !strings.Contains(name, "systemd"), syscall.EROFS)
	}},
	{name: "read-only state directory", survivable: true, strike: func(_ context.Context, _, _, name string) error {
		return onlyIf(strings.HasPrefix(name, state.Dir), syscall.EROFS)
	}},
	{name: "lost bus", strike: func(_ context.Context, where, _, _ string) error { return onlyIf(where == "bus", errDown) }},
	{name: "hung job", strike: func(ctx context.Context, where, step, _ string) error {
		if where == "bus" && step != "status" && step != "reset-failed" {
			<-ctx.Done()
			return systemd.ErrHung
		}
		return nil
	}},
	{name: "lost API server", survivable: true, strike: func(_ context.Context, where, _, _ string) error { return onlyIf(where == "api", errDown) }},
}

// inject lets the trouble begin at a step, and returns the count of steps taken.
func (r *rig) inject(tr trouble, at int) *int {
	steps := new(int)
	step := func(ctx context.Context, where, step, name string) error {
		if *steps++; *steps <= at {
			return nil
		}
		return tr.strike(ctx, where, step, name)
	}
	r.fault = func(what, name string) error { return step(r.t.Context(), "disk", what, name) }
	r.systemd.Before = func(ctx context.Context, call string) error { return step(ctx, "bus", call, "") }
	r.cluster.Before = func(call string) error { return step(r.t.Context(), "api", call, "") }
	return steps
}

func (r *rig) heal() { r.fault, r.systemd.Before, r.cluster.Before = nil, nil, nil }

// process runs the agent until it returns or is killed. Like the kernel, the
// unwinding frees its locks and does nothing else.
func process(run func()) {
	defer func() {
		cause := recover()
		if err, _ := cause.(error); cause != nil && !errors.Is(err, errKilled) {
			panic(cause)
		}
	}()
	run()
}

func (r *rig) configFiles() string { return r.Read(mainFile) + "|" + r.Read(ourDropIn) }

// prepare returns the old files. The new input grows or shrinks allocatable.
func (s scenario) prepare(r *rig) string {
	r.mayLease = s.coordinated
	if s.splits {
		r.Write(mainFile, staticMemory)
		r.install(fakenode.RAM{Total: total, Nodes: 2})
		r.Write(config.DefaultPath, splitLarge)
	}
	if s.before != nil {
		r.mustApply(s.before...)
		r.Write(config.DefaultFacts, poolsWider)
	}
	if slices.Contains(s.after, "role=worker") {
		r.Write(config.DefaultPath, "kubelet: {common: {maxPods: 50}}")
	}
	if old := r.systemd.Config; s.fatal {
		r.systemd.DiesAfter = 500 * time.Millisecond
		r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return fmt.Sprint(c.CPU()) != fmt.Sprint(old.CPU()) }
	}
	r.systemd.Guards = 0
	return r.configFiles()
}

// wantWhole checks that the files are one of the configs, and that kubelet runs with them.
func (r *rig) wantWhole(when string, configs ...string) {
	r.t.Helper()
	if !slices.Contains(configs, r.configFiles()) {
		r.t.Fatalf("%s, the files are neither the old nor the new:\n%s", when, r.configFiles())
	}
	onDisk, _ := r.systemd.OnDisk()
	if r.systemd.Config == nil {
		r.t.Fatalf("%s, kubelet does not run", when)
	}
	if diff := cmp.Diff(fmt.Sprint(onDisk.CPU(), onDisk.Digest()), fmt.Sprint(r.systemd.Config.CPU(), r.systemd.Config.Digest())); diff != "" {
		r.t.Fatalf("%s, kubelet does not run with its files:\n%s", when, diff)
	}
}

// TestEveryStepCanFail kills the agent at every step of an apply and of a
// rollback, and begins each other trouble at a seeded sample of the steps.
func TestEveryStepCanFail(t *testing.T) {
	dropIns := []string{"--config-dir=" + dropInDir}
	scenarios := []scenario{
		{name: "first edit"},
		{name: "drop-in", kubeletFlags: dropIns, before: []string{}, coordinated: true},
		{name: "into strict", before: []string{}, after: []string{"reserve=strict"}},
		{name: "drop-in to whole file", kubeletFlags: dropIns, before: []string{}, after: []string{"role=worker"}},
		{name: "memory", splits: true},
	}
	for _, s := range slices.Clone(scenarios) {
		s.name, s.fatal = s.name+", fatal", true
		scenarios = append(scenarios, s)
	}
	runs := 0
	for n, s := range scenarios {
		var steps int
		var newFiles string
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, s.kubeletFlags...)
			s.prepare(r)
			count := r.inject(trouble{}, math.MaxInt)
			if result := r.apply(s.after...); result.Failed() != s.fatal || result.Restart == "" {
				t.Fatalf("%s: without trouble, it ends with %v", s.name, result.Findings)
			}
			steps, newFiles = *count, r.configFiles()
		})
		sample := rand.New(rand.NewPCG(1, uint64(n)))
		for i, tr := range troubles {
			for at := range steps {
				if i > 0 && sample.IntN(10) > 0 {
					continue
				}
				runs++
				seed := sample.Uint64()
				run(t, fmt.Sprintf("%s/%s/step %d", s.name, tr.name, at), func(_ *testing.T, r *rig) {
					r.suffer(s, tr, at, newFiles, rand.New(rand.NewPCG(2, seed)))
				}, s.kubeletFlags...)
			}
		}
	}
	if t.Logf("%d runs", runs); runs < 500 {
		t.Errorf("only %d runs", runs)
	}
}

func (r *rig) suffer(s scenario, tr trouble, at int, newFiles string, random *rand.Rand) {
	ctx, oldFiles := r.t.Context(), s.prepare(r)
	r.inject(tr, at)
	process(func() { r.apply(s.after...) })
	if tr.survivable {
		r.wantWhole("during the trouble", oldFiles, newFiles)
	}
	r.heal()
	// A kubelet that was started last has had time to die.
	time.Sleep(time.Second)

	// The agent does not come back: only what it armed in systemd does.
	r.mayLease, r.cluster.HasLender = false, s.coordinated
	if random.IntN(4) == 0 {
		r.Memory.CutPower(func() bool { return random.IntN(2) == 0 })
		r.systemd.PowerCycle()
		isArmed := r.Files("/etc/systemd")["/etc/systemd/system/multi-user.target.wants/kubelet-cpu-agent-rollback.service"] != ""
		if isArmed {
			check(r.t, r.agent().Guard(ctx, true))
		}
		r.systemd.StartKubelet()
		if isArmed {
			check(r.t, r.agent().Guard(ctx, false))
		}
	} else if r.systemd.Guards > 0 {
		// The guard can be killed too, and systemd then starts it again.
		r.inject(troubles[0], random.IntN(40))
		process(func() { _ = r.agent().Guard(ctx, false) })
		r.heal()
		check(r.t, r.agent().Guard(ctx, false))
	}
	r.wantWhole("after the guard", oldFiles, newFiles)
	r.wantClosed(false)
	if ended := r.configFiles(); tr.name == "kill" {
		r.Memory.CutPower(func() bool { return false })
		r.systemd.PowerCycle()
		r.systemd.StartKubelet()
		r.wantWhole("after a later power cut", ended)
	}
	r.mayLease = s.coordinated

	// When it does come back, it gets where it was going and leaves nothing behind.
	r.agent(s.after...).Apply(ctx, true)
	r.agent(s.after...).Apply(ctx, true)
	r.wantWhole("in the end", newFiles)
	for name := range r.Files("/etc", "/var") {
		// A checkpoint's copy is for people, so no change fails for it. Its helper file goes with the next copy, or with a revert.
		isOfCopy := strings.HasPrefix(name, state.Dir) && strings.Contains(name, "_manager_state.old.")
		if strings.Contains(name, "rollback") || strings.Contains(name, ".kubelet-cpu-agent.") && !isOfCopy {
			r.t.Errorf("%s was left behind", name)
		}
	}
	r.wantClosed(false)
	if s.splits && !s.fatal && !strings.Contains(r.cluster.Object.Annotations[nodeapi.ReservationAnnotation], `"default":"24Gi"`) {
		r.t.Error("the Node does not show the split")
	}
	if r.Read(fakenode.Checkpoint) == "" {
		r.t.Error("kubelet is left without its checkpoint")
	}
	if slots := r.cluster.Server.Leases; s.coordinated && (len(slots) > 0) != s.fatal || (r.cluster.Server.Halted() != "") != (s.coordinated && s.fatal) {
		r.t.Errorf("the slots are %v", slots)
	}
}
