package agent_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// Node R with a core for the switch, and the same after it has swapped that with each neighbour.
const (
	poolsPolled     = `{"platform": "0,8", "default": "1-3,9-11", "pmd": "4,12", "vm": "5-7,13-15"}`
	swappedWithVM   = `{"platform": "0,8", "default": "1-3,9-11", "pmd": "5,13", "vm": "4,6-7,12,14-15"}`
	swappedWithPods = `{"platform": "0,8", "default": "1-2,4,9-10,12", "pmd": "3,11", "vm": "5-7,13-15"}`
	poolsKeptClear  = `{"platform": "0,8", "default": "1-3,9-11", "dpdk": "4,12", "vm": "5-7,13-15"}`
	withoutSwitch   = `{"platform": "0,8", "default": "1-4,9-12", "vm": "5-7,13-15"}`
	firstMask       = "1010"
)

// switchRig has all three fences, a Nova that the agent restarts, and a switch. It checks at each call that no CPU has two tenants.
type switchRig struct {
	*novaRig
	fences *fenceRig
	ovs    *fakenode.Switch
	// callsLeft ends the agent, if it is counted down to 0.
	callsLeft int
}

func newSwitchRig(r *rig) *switchRig {
	s := &switchRig{fences: newFenceRig(r, false), novaRig: wireNova(r, unitAuto), ovs: r.StartSwitch(firstMask), callsLeft: -1}
	s.settings = append(s.settings, allFences)
	withNova := r.equip
	r.equip = func(a *agent.Agent) { withNova(a); a.Switch = s.ovs }
	r.must(s.edit(poolsPolled))
	s.compute.Start()
	time.Sleep(time.Minute)
	r.must(s.again())
	s.wantPolled("4,12")
	r.systemd.Starts = 0
	r.fault = func(string, string) error { return s.call() }
	r.systemd.Before = func(context.Context, string) error { return s.call() }
	s.ovs.Before = func(string) error { return s.call() }
	return s
}

func (s *switchRig) call() error {
	f := s.fences
	guests := layout.CPUs(s.compute.Running.Dedicated + "," + s.compute.Offered().Dedicated)
	others := f.cgroups.CPUsOf(f.pod).Union(f.cgroups.CPUsOf(f.service), f.Affinity(f.nic))
	if polled := s.ovs.Polled(); polled.Size()+guests.Size()+others.Size() != polled.Union(guests, others).Size() && s.ovs.Mask != "" {
		s.t.Errorf("the switch has CPUs %s, guests %s, and the others %s", polled, guests, others)
	}
	if s.callsLeft == 0 {
		panic(errKilled)
	}
	s.callsLeft--
	return nil
}

func (s *switchRig) wantPolled(cpus string) {
	s.t.Helper()
	if s.wantState(nodeapi.Applied); s.ovs.Polled().String() != cpus {
		s.t.Errorf("the switch polls on CPUs %s, want %s", s.ovs.Polled(), cpus)
	}
	s.wantIdle()
}

func (s *switchRig) wantWrites(writes, restarts int) {
	s.t.Helper()
	if s.ovs.Writes != writes || s.ovs.Restarts != restarts {
		s.t.Errorf("the mask was written %d times and the ports restarted %d times, want %d and %d", s.ovs.Writes, s.ovs.Restarts, writes, restarts)
	}
}

func (s *switchRig) revert(settings ...string) *outcome.Outcome {
	s.fault, s.systemd.Before, s.ovs.Before = nil, nil, nil
	return s.agent(append(settings, s.settings...)...).Revert(s.t.Context())
}

func runSwitch(t *testing.T, name string, test func(*testing.T, *switchRig)) {
	t.Helper()
	run(t, name, func(t *testing.T, r *rig) { test(t, newSwitchRig(r)) })
}

func TestTheSwitchFollowsItsPool(t *testing.T) {
	runSwitch(t, "it swaps a core with guests", func(_ *testing.T, s *switchRig) {
		s.must(s.edit(swappedWithVM))
		s.wantPolled("5,13")
		s.wantSets(nodeapi.NovaCPUs{Dedicated: "4,6-7,12,14-15"})
		s.wantWrites(1, 0)
	})
	runSwitch(t, "and with pods, which need no restart", func(_ *testing.T, s *switchRig) {
		s.must(s.edit(swappedWithPods))
		s.wantPolled("3,11")
		s.fences.wantFences("1-2,4,9-10,12", "0-2,4,8-10,12")
		s.wantWrites(1, 0)
		s.wantStarts(0)
	})
	runSwitch(t, "and with the host", func(_ *testing.T, s *switchRig) {
		s.must(s.edit(`{"platform": "4,12", "default": "1-3,9-11", "pmd": "0,8", "vm": "5-7,13-15"}`))
		s.wantPolled("0,8")
	})
	runSwitch(t, "and round all three", func(_ *testing.T, s *switchRig) {
		s.must(s.edit(`{"platform": "0,8", "default": "1-2,5,9-10,13", "pmd": "3,11", "vm": "4,6-7,12,14-15"}`))
		s.wantPolled("3,11")
		s.must(s.edit(poolsPolled))
		s.wantPolled("4,12")
		s.wantWrites(2, 0)
	})
	runSwitch(t, "but not with all that pods have", func(_ *testing.T, s *switchRig) {
		s.must(s.edit(`{"platform": "0-2,8-10", "default": "3,11", "pmd": "4,12", "vm": "5-7,13-15"}`))
		s.wantFinding(s.edit(`{"platform": "0-2,8-10", "default": "4,12", "pmd": "3,11", "vm": "5-7,13-15"}`), "no-room-to-swap")
		s.wantWrites(0, 0)
	})
	runSwitch(t, "nor while their fence waits for a person", func(_ *testing.T, s *switchRig) {
		s.settings = append(s.settings, "reserve=cpuset")
		s.must(s.again())
		s.settings = append(s.settings, "restart=never")
		s.wantFinding(s.edit(swappedWithPods), "no-room-to-swap", "left to you")
		s.fences.wantFences(podsOfR, hostOfR)
	})
	runSwitch(t, "nor with a pinned guest", func(_ *testing.T, s *switchRig) {
		s.libvirt.Build(fakenode.Guest{Pins: []int{5}})
		s.wantFinding(s.edit(swappedWithVM), "guest-pinned")
		s.wantWrites(0, 0)
	})
	runSwitch(t, "it waits for its turn", func(_ *testing.T, s *switchRig) {
		s.holdSlot(0, "")
		s.wantFinding(s.edit(swappedWithPods), "waiting-for-slot")
		s.wantWrites(0, 0)
		s.fences.wantFences(podsOfR, hostOfR)
	})
	runSwitch(t, "more threads wait until a person allows them", func(_ *testing.T, s *switchRig) {
		s.wantFinding(s.edit(`{"platform": "0,8", "default": "1-2,9-10", "pmd": "3-4,11-12", "vm": "5-7,13-15"}`), "ports-restart", "from 2 poll threads to 4")
		s.wantWrites(0, 0)
		s.wantRunning("6")
		s.must(s.apply(append(s.settings, "override=ports-restart")...))
		s.wantPolled("3-4,11-12")
		s.wantWrites(1, 1)
	})
	runSwitch(t, "a count keeps its CPUs when the role changes", func(_ *testing.T, s *switchRig) {
		for _, role := range []string{"dpdk", "pmd"} {
			s.Write(config.DefaultPath, ownPools+"{platform: '0,8', vm: {cores: 3, per: machine}, default: rest, "+role+": {cores: 1, per: machine}}")
			s.must(s.again())
			s.wantPolled("4,12")
			s.wantWrites(0, 0)
		}
	})
	runSwitch(t, "top has the switch's own measure", func(t *testing.T, s *switchRig) {
		stock, _ := s.agent(s.settings...).Stock(t.Context())
		var text strings.Builder
		report.Terminal{Out: &text}.Top(report.NewTop(stock, census.Load{}))
		if row := "pmd all 2 2 0 25% unknown"; !strings.Contains(strings.Join(strings.Fields(text.String()), " "), row) {
			t.Errorf("%q is missing from:\n%s", row, &text)
		}
	})
}

func TestAMaskThatFailsIsUndone(t *testing.T) {
	for name, c := range map[string]struct {
		pools, cause string
		spoil        func(*fakenode.Switch)
	}{
		"a thread is not pinned": {swappedWithPods, "are pinned to CPUs", func(s *fakenode.Switch) { s.Unpinnable = cpuset.New(3) }},
		"a queue is not polled":  {swappedWithVM, "no thread polls queue 0", func(s *fakenode.Switch) { s.Deaf = cpuset.New(5) }},
	} {
		runSwitch(t, name, func(t *testing.T, s *switchRig) {
			c.spoil(s.ovs)
			s.wantFinding(s.edit(c.pools), "mask-rolled-back", c.cause)
			s.wantHalt(c.cause)
			s.wantFinding(s.again(), "mask-rolled-back")
			s.wantWrites(2, 0)
			s.fences.wantFences(podsOfR, hostOfR)
			if s.ovs.Mask != firstMask || s.compute.Offered().Dedicated != "5-7,13-15" {
				t.Errorf("the mask is %s, and Nova is offered %v", s.ovs.Mask, s.compute.Offered())
			}
			s.ovs.Unpinnable, s.ovs.Deaf = cpuset.New(), cpuset.New()
			s.must(s.agent(s.settings...).Apply(t.Context(), true))
			s.wantIdle()
		})
	}
}

// A switch that only takes from pods moves after the layout counts as applied.
func TestAFailedMaskOfTheAppliedLayoutIsNotTriedAgain(t *testing.T) {
	const onThree = `{"platform": "0,8", "default": "1-2,9-10", "pmd": "3,11", "vm": "4-7,12-15"}`
	for name, c := range map[string]struct {
		pools, finding string
		writes         int
	}{
		"while the next is refused": {`{"platform": "0,8", "default": "1-2,9-10", "pmd": "3", "vm": "4-7,11-15"}`, "ports-restart", 2},
		"or has failed too":         {`{"platform": "3,11", "default": "1-2,9-10", "pmd": "0,8", "vm": "4-7,12-15"}`, "mask-rolled-back", 4},
	} {
		runSwitch(t, name, func(_ *testing.T, s *switchRig) {
			s.ovs.Deaf = cpuset.New(0, 3)
			s.wantFinding(s.edit(onThree), "mask-rolled-back")
			s.wantFinding(s.edit(c.pools), c.finding)
			s.wantFinding(s.again(), c.finding)
			s.wantWrites(c.writes, 0)
		})
	}
	runSwitch(t, "nor in place of a lost one that has worked", func(t *testing.T, s *switchRig) {
		s.ovs.Deaf = cpuset.New(3)
		s.wantFinding(s.edit(onThree), "mask-rolled-back")
		s.ovs.Set("")
		if s.wantFinding(s.again(), "mask-rolled-back"); s.ovs.Polled().String() != "4,12" {
			t.Errorf("the switch polls on CPUs %s", s.ovs.Polled())
		}
	})
}

func TestOthersAndTheMask(t *testing.T) {
	runSwitch(t, "one that is lost comes back, also during a halt", func(_ *testing.T, s *switchRig) {
		s.holdSlot(0, "revision x was rolled back")
		for range 3 {
			s.ovs.Set("")
			s.must(s.again())
		}
		clear(s.cluster.Server.Leases)
		s.wantPolled("4,12")
	})
	runSwitch(t, "a deployer is named, and not fought", func(t *testing.T, s *switchRig) {
		s.fault, s.systemd.Before, s.ovs.Before, s.ovs.Cgroup = nil, nil, nil, "/osh-openvswitch"
		s.ovs.Set("0x6")
		s.must(s.again())
		s.wantPolled("4,12")
		s.ovs.Set("0x6")
		s.wantFinding(s.again(), "mask-contested", "OpenStack-Helm", "0x1010")
		s.wantState(nodeapi.Pending)
		s.wantWrites(1, 0)
		s.must(s.agent(s.settings...).Apply(t.Context(), true))
		s.wantPolled("4,12")
	})
	runSwitch(t, "a switch that hangs keeps its CPUs, and delays nothing else", func(t *testing.T, s *switchRig) {
		questions := 0
		s.ovs.Before = func(string) error { questions++; return os.ErrDeadlineExceeded }
		s.must(s.edit(`{"platform": "0,3,8,11", "default": "1-2,9-10", "pmd": "4,12", "vm": "5-7,13-15"}`))
		if s.wantRunning("4"); questions != 1 {
			t.Errorf("it was asked %d times", questions)
		}
		s.Kill(fakenode.SwitchPID)
		s.wantFinding(s.edit(swappedWithVM), "switch-silent")
		s.wantSets(nodeapi.NovaCPUs{Dedicated: "5-7,13-15"})
		s.wantFinding(s.edit(poolsWider), "switch-silent", "had them last")
	})
	runSwitch(t, "so does one that has stopped, until a person says that it is gone", func(_ *testing.T, s *switchRig) {
		s.must(s.edit(poolsKeptClear))
		s.must(s.again())
		s.ovs.Stop()
		s.wantFinding(s.edit(withoutSwitch), "switch-silent", "CPUs 4,12")
		s.wantRunning("6")
		s.must(s.apply(append(s.settings, "override=switch-silent")...))
		s.wantRunning("8")
		s.wantIdle()
		s.wantState(nodeapi.Applied)
	})
	runSwitch(t, "a mask that is handed back may move in the same edit", func(_ *testing.T, s *switchRig) {
		s.fault, s.systemd.Before, s.ovs.Before = nil, nil, nil
		s.ovs.Set("0x1")
		s.must(s.edit(withoutSwitch))
		s.wantRunning("8")
		s.wantWrites(0, 1)
	})
	runSwitch(t, "a lost mask stays repaired if the switch then hangs", func(_ *testing.T, s *switchRig) {
		s.ovs.Set("")
		s.ovs.Before = func(call string) error { return onlyIf(call == "threads" && s.ovs.Writes > 0, os.ErrDeadlineExceeded) }
		s.must(s.again())
		s.wantPolled("4,12")
	})
	runSwitch(t, "a move that the agent has died in waits for a switch that is down", func(_ *testing.T, s *switchRig) {
		s.ovs.Before = func(string) error {
			if s.ovs.Writes > 0 {
				panic(errKilled)
			}
			return nil
		}
		process(func() { s.edit(swappedWithPods) })
		s.ovs.Before = nil
		s.ovs.Stop()
		s.wantFinding(s.again(), "switch-silent", "waiting to verify")
		s.ovs.Set(s.ovs.Mask)
		s.must(s.again())
		s.wantPolled("3,11")
	})
	run(t, "a mask without threads holds its CPUs", func(_ *testing.T, r *rig) {
		s := r.StartSwitch("0x80")
		r.Kill(fakenode.SwitchPID)
		r.equip = func(a *agent.Agent) { a.Switch = s }
		r.refuse("poll-thread-pinned", []string{"CPUs 7"})
	})
	runSwitch(t, "revert restores the earlier one", func(t *testing.T, s *switchRig) {
		s.must(s.edit(swappedWithPods))
		if s.must(s.revert()); s.ovs.Mask != firstMask {
			t.Errorf("the mask is %s", s.ovs.Mask)
		}
	})
	runSwitch(t, "but takes away no mask beside Nova's sets", func(_ *testing.T, s *switchRig) {
		s.setRecord("parts.switch.kept.original", `""`)
		s.wantFinding(s.must(s.revert()), "mask-unfit", "pmd-cpu-mask stays")
		s.wantWrites(0, 0)
	})
	runSwitch(t, "unless Nova has its CPUs now", func(_ *testing.T, s *switchRig) {
		s.must(s.edit(swappedWithVM))
		s.wantFinding(s.must(s.revert()), "mask-unfit", "CPUs 4,12 are now Nova's")
		s.wantWrites(1, 0)
	})
}

// TestASwapOutlastsAKill ends the agent at each of its calls.
func TestASwapOutlastsAKill(t *testing.T) {
	for name, c := range map[string]struct{ pools, polled, deaf string }{
		"guests": {swappedWithVM, "5,13", ""}, "pods": {swappedWithPods, "3,11", ""}, "a bad mask": {swappedWithPods, "4,12", "3"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for limit, wasKilled := 0, true; wasKilled && !t.Failed(); limit++ {
				synctest.Test(t, func(t *testing.T) {
					s := newSwitchRig(newRig(t))
					s.callsLeft, s.ovs.Deaf = limit, layout.CPUs(c.deaf)
					s.settings = append(s.settings, "verify-timeout=2s", "settle=100ms")
					process(func() { s.edit(c.pools) })
					wasKilled, s.callsLeft = s.callsLeft == 0, -1
					if result := s.again(); c.deaf == "" {
						s.must(result)
						s.wantPolled(c.polled)
						s.wantWrites(1, 0)
					} else if s.wantHalt("no thread polls"); s.ovs.Mask != firstMask {
						t.Errorf("the mask is %s", s.ovs.Mask)
					}
					if t.Failed() {
						t.Logf("it was killed after %d calls", limit)
					}
				})
			}
		})
	}
}
