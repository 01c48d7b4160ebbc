package agent_test

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"testing"
	"testing/synctest"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestHandover(t *testing.T) {
	runNova(t, "a core goes to pods and back", automatic, func(t *testing.T, n *novaRig) {
		n.libvirt.Build(fakenode.Guest{Pins: []int{4, 12}})
		g := n.buildFloating()
		n.meanwhile = func() {
			if n.compute.Offered() != n.compute.Running && len(n.cluster.Server.Leases) == 0 {
				t.Error("Nova's sets change outside the node's turn")
			}
		}
		n.must(n.edit(poolsLessShared))
		n.wantDone(setsLessShared, "8")
		n.wantFloats(g, "7,15")
		n.must(n.edit(poolsBoth))
		n.wantDone(setsBoth, "6")
		n.wantFloats(g, "6-7,14-15")
		if n.wantStarts(2); n.compute.Starts != 3 {
			t.Errorf("nova-compute was restarted %d times, want 2", n.compute.Starts-1)
		}
	})
	runNova(t, "the Node shows each step", []form{podAuto}, func(t *testing.T, n *novaRig) {
		var steps []nodeapi.HandoverStep
		n.meanwhile = func() { steps = append(steps, nodeapi.ParseHandover(n.cluster.Object.Annotations).Step) }
		n.must(n.edit(poolsLessDedicated))
		want := []nodeapi.HandoverStep{"", nodeapi.StepDisable, nodeapi.StepRestart, nodeapi.StepVerify, nodeapi.StepMove, nodeapi.StepEnable, ""}
		if got := slices.Compact(steps); !slices.Equal(got, want) {
			t.Errorf("the steps were %q", got)
		}
	})
	runNova(t, "the plan shows all of it, and the risk to builds", []form{unitAuto}, func(t *testing.T, n *novaRig) {
		n.Write(config.DefaultFacts, poolsLessDedicated)
		result := n.must(n.agent(n.settings...).Plan(t.Context()))
		n.wantFinding(result, "nova-restart-unguarded", fakenode.ComputeUnit)
		if got := fmt.Sprint(result.Steps); !regexp.MustCompile(`CPUs 4,12 out.*restart nova-compute.*restart kubelet`).MatchString(got) {
			t.Errorf("the steps are %s", got)
		}
	})
	runNova(t, "a node that waits for a person keeps no slot, and is not done", []form{unitByHand, podByHand}, func(t *testing.T, n *novaRig) {
		wantWaiting := func() {
			t.Helper()
			n.wantHandover(nodeapi.StepAwaitRestart)
			n.wantIdle()
			if new(rollout.Sightings).Summarize([]corev1.Node{n.cluster.Object}, nil, nil).Progress(rollout.Goal{}).IsDone() {
				t.Error("the fleet counts as settled")
			}
		}
		n.wantFinding(n.edit(poolsLessDedicated), "nova-restart-due")
		wantWaiting()
		n.compute.Start()
		n.must(n.again())
		n.wantDone(setsLessDedicated, "8")
		n.must(n.edit(poolsBoth))
		wantWaiting()
	})
	runNova(t, "a unit that is not nova-compute's own is left alone", []form{unitAuto}, func(_ *testing.T, n *novaRig) {
		n.compute.Stop()
		n.Spawn(fakenode.Process{PID: 500, Cgroup: "/system.slice/ssh.service", Argv: []string{"nova-compute"}})
		n.wantFinding(n.edit(poolsLessDedicated), "nova-restart-due", "unit of its own")
		n.wantStarts(0)
	})
	runNova(t, "a restart that is already due is made", []form{unitByHand}, func(_ *testing.T, n *novaRig) {
		n.edit(poolsLessDedicated)
		n.settings = append(n.settings, "nova-restart=auto")
		n.must(n.again())
		n.wantDone(setsLessDedicated, "8")
	})
}

func TestAHandoverThatFails(t *testing.T) {
	diesOf := func(fatal ...nodeapi.NovaCPUs) func(nodeapi.NovaCPUs) bool {
		return func(sets nodeapi.NovaCPUs) bool { return slices.Contains(fatal, sets) }
	}
	runNova(t, "nova-compute does not come back", automatic, func(t *testing.T, n *novaRig) {
		n.compute.DiesOf = diesOf(setsLessDedicated)
		n.wantFinding(n.edit(poolsLessDedicated), "nova-rolled-back", "did not start")
		starts := n.compute.Starts
		n.wantFinding(n.again(), "nova-rolled-back")
		if n.compute.Starts != starts {
			t.Error("the same sets were tried again")
		}
		n.wantSets(setsBoth)
		n.wantRunning("6")
		n.wantHalt("did not start")

		n.compute.DiesOf = nil
		n.must(n.agent(n.settings...).Apply(t.Context(), true))
		n.wantDone(setsLessDedicated, "8")
	})
	runNova(t, "though a task now waits for it", []form{podAuto}, func(_ *testing.T, n *novaRig) {
		n.compute.DiesOf = diesOf(setsLessDedicated)
		n.meanwhile = func() {
			n.controller.Obstacle = ""
			if n.compute.Starts == 2 && n.compute.Offered() == setsLessDedicated {
				n.controller.Obstacle = "a guest is powering off"
			}
		}
		n.wantFinding(n.edit(poolsLessDedicated), "nova-rolled-back")
		n.wantSets(setsBoth)
	})
	runNova(t, "the halt names the status's revision, also for a whole file", automatic, func(_ *testing.T, n *novaRig) {
		n.Write(config.DefaultPath, "role: worker\nkubelet: {common: {maxPods: 50}}")
		n.must(n.again())
		n.compute.DiesOf = diesOf(setsLessDedicated)
		n.wantFinding(n.edit(poolsLessDedicated), "nova-rolled-back")
		n.wantHalt("revision " + n.report().Revision + " ")
	})
	runNova(t, "nor with larger sets", automatic, func(_ *testing.T, n *novaRig) {
		n.must(n.edit(poolsLessDedicated))
		n.compute.DiesOf = diesOf(setsBoth)
		n.wantFinding(n.edit(poolsBoth), "nova-rolled-back")
		n.wantSets(setsLessDedicated)
		n.wantHalt("did not start")
		n.must(n.edit(poolsLessDedicated))
		n.wantDone(setsLessDedicated, "8")
	})
	runNova(t, "nor with the earlier ones", automatic, func(_ *testing.T, n *novaRig) {
		n.compute.DiesOf = diesOf(setsLessDedicated, setsBoth)
		n.wantFinding(n.edit(poolsLessDedicated), "nova-rollback-failed")
		n.wantFinding(n.edit(poolsBoth), "nova-rollback-failed")
		n.wantHalt("did not start")
		n.compute.DiesOf = nil
		n.compute.Start()
		n.must(n.again())
		n.wantDone(setsBoth, "6")
	})
	runNova(t, "a guest slips onto the core", automatic, func(_ *testing.T, n *novaRig) {
		var g *fakenode.Guest
		n.onceOffered(setsLessDedicated, func() { g = n.libvirt.Build(fakenode.Guest{Pins: []int{4}}) })
		result := n.edit(poolsLessDedicated)
		n.wantFinding(result, "nova-rolled-back", g.UUID())
		n.wantSets(setsBoth)
		n.wantRunning("6")
		n.wantHalt(g.UUID())
	})
	runNova(t, "and shows only after the restart", automatic, func(_ *testing.T, n *novaRig) {
		n.meanwhile = func() {
			if n.compute.Running == setsLessDedicated && len(n.libvirt.Guests) == 0 {
				n.libvirt.Build(fakenode.Guest{Pins: []int{4}, IsOff: true})
			}
		}
		n.wantFinding(n.edit(poolsLessDedicated), "nova-rolled-back")
		n.wantSets(setsBoth)
		n.wantHalt("need its earlier sets")
	})
	runNova(t, "kubelet is rolled back, so Nova gets the core again", automatic, func(_ *testing.T, n *novaRig) {
		n.settings = append(n.settings, fatal)
		n.wantFinding(n.edit(poolsLessDedicated), "rolled-back")
		n.wantSets(setsBoth)
		n.wantHandover("")
		n.wantHalt("was rolled back")
	})
}

func TestAHandoverThatWaits(t *testing.T) {
	withCloud := []form{podAuto, podByHand}
	runNova(t, "it says why, keeps its slot, and changes nothing", withCloud, func(t *testing.T, n *novaRig) {
		n.controller.Obstacle = "Keystone does not answer"
		n.wantFinding(n.edit(poolsLessDedicated), "waiting-for-controller", "Keystone does not answer")
		n.wantSets(setsBoth)
		n.wantHandover(nodeapi.StepDisable)
		n.wantClosed(false)
		if fleet := new(rollout.Sightings).Summarize([]corev1.Node{n.cluster.Object}, slices.Collect(maps.Values(n.cluster.Server.Leases)), nil); len(fleet.Restarting) != 1 {
			t.Errorf("the node does not hold a live slot: %+v", fleet)
		}
	})
	runNova(t, "a build that lands on the core meanwhile ends it, with no halt", withCloud, func(_ *testing.T, n *novaRig) {
		n.controller.Obstacle = "1 build is under way"
		n.edit(poolsLessDedicated)
		n.libvirt.Build(fakenode.Guest{Pins: []int{4}})
		n.controller.Obstacle = ""
		n.wantFinding(n.again(), "guest-pinned")
		n.wantSets(setsBoth)
		n.wantIdle()
	})
	runNova(t, "a pause ends it", withCloud, func(_ *testing.T, n *novaRig) {
		n.controller.Obstacle = "1 build is under way"
		n.edit(poolsLessDedicated)
		n.Write(config.PauseFile, "")
		n.controller.Obstacle = ""
		n.wantFinding(n.again(), "paused")
		n.wantSets(setsBoth)
		n.wantIdle()
	})
	runNova(t, "but not before nova-compute is up again", []form{unitAuto}, func(_ *testing.T, n *novaRig) {
		n.compute.DiesOf = func(sets nodeapi.NovaCPUs) bool { return sets == setsLessDedicated }
		n.onceOffered(setsLessDedicated, func() { n.Write(config.PauseFile, "") })
		n.edit(poolsLessDedicated)
		n.wantSets(setsBoth)
	})
	runNova(t, "an override goes on without the controller", []form{podAuto}, func(_ *testing.T, n *novaRig) {
		n.controller.Obstacle = "Keystone does not answer"
		n.edit(poolsLessDedicated)
		n.settings = append(n.settings, "override=waiting-for-controller")
		n.wantFinding(n.again(), "nova-restart-due")
		n.wantIdle()
	})
}

// TestAHandoverOutlastsItsAgent kills the agent at each of its calls to the disk, systemd, libvirt and the API server.
func TestAHandoverOutlastsItsAgent(t *testing.T) {
	for _, f := range automatic {
		t.Run(string(f), func(t *testing.T) {
			t.Parallel()
			for fatal, wasKilled := 0, true; wasKilled && !t.Failed(); fatal++ {
				synctest.Test(t, func(t *testing.T) { wasKilled = killAt(t, newNovaRig(newRig(t), f), fatal) })
			}
		})
	}
}

func killAt(t *testing.T, n *novaRig, fatal int) (wasKilled bool) {
	g := n.buildFloating()
	ctx, kill := context.WithCancel(t.Context())
	defer kill()
	calls := 0
	step := func() error {
		if calls++; calls > fatal {
			kill()
		}
		if pods, nova := n.cluster.Object.Status.Allocatable.Cpu().Value(), g.Floats.Union(layout.CPUs(n.compute.Offered().Shared), layout.CPUs(n.compute.Running.Shared)); pods == 8 && nova.Size() > 2 {
			t.Errorf("killed at call %d: pods have the core, and Nova has %s", fatal, nova)
		}
		return ctx.Err()
	}
	n.Write(config.DefaultFacts, poolsLessShared)
	n.fault, n.libvirt.Before = func(string, string) error { return step() }, func(string) error { return step() }
	n.meanwhile, n.systemd.Before = func() { _ = step() }, func(context.Context, string) error { return step() }
	n.agent(n.settings...).Apply(ctx, false)
	wasKilled = ctx.Err() != nil
	n.fault, n.libvirt.Before, n.systemd.Before = nil, nil, nil

	wasOpen := nodeapi.ParseHandover(n.cluster.Object.Annotations).Step.NeedsDisable()
	if err := n.agent(n.settings...).Guard(t.Context(), false); err != nil {
		t.Errorf("killed at call %d, the guard fails: %v", fatal, err)
	}
	if wasOpen && n.controller != nil && len(n.cluster.Server.Leases) == 0 {
		t.Errorf("killed at call %d, the node lost its slot in the middle of the handover", fatal)
	}
	// A change of kubelet that was cut short may have been undone, and is then tried again.
	n.must(n.agent(n.settings...).Apply(t.Context(), true))
	n.wantDone(setsLessShared, "8")
	n.wantFloats(g, "7,15")
	if t.Failed() {
		t.Logf("the agent was killed at call %d", fatal)
	}
	return wasKilled
}
