package agent_test

import (
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const sideFiles = state.Dir + "/"

func TestEarlierProgramsOnTheHost(t *testing.T) {
	run(t, "an armed guard and the program for a rescue are replaced before the state is", func(t *testing.T, r *rig) {
		r.restore("dd3152d/open-journal")
		copies := []string{state.GuardProgram, state.ProgramCopy}
		for _, name := range copies {
			r.Write(name, "the earlier agent")
		}
		renames := 0
		r.fault = func(step, name string) error {
			if step == "rename" && name == state.Path {
				if renames++; renames == 1 {
					r.wantFile(copies[0], "the agent's binary")
					r.wantFile(copies[1], "the agent's binary")
				}
			}
			return nil
		}
		if r.mustApply(); renames == 0 {
			t.Error("the state was not written")
		}
	})
	run(t, "a command leaves the state to an earlier daemon that runs", func(t *testing.T, r *rig) {
		n := r.restore("dd3152d/settled")
		unlock, err := state.Lock(t.Context(), r.Attach(nil), state.DaemonLock, true)
		check(t, err)
		before := r.Files("/etc", "/var")
		r.wantFinding(n.again(), "locked", "an earlier version of the daemon")
		r.wantFinding(r.agent().Revert(t.Context()), "locked", "an earlier version of the daemon")
		if diff := cmp.Diff(before, r.Files("/etc", "/var")); diff != "" {
			t.Error(diff)
		}
		unlock()
		r.runDaemon(r.agent(n.settings...))
		pass(aRound)
		r.wantMigrated()
	})
	run(t, "a full disk stops the migration, and no rollback", func(_ *testing.T, r *rig) {
		r.restore("dd3152d/open-journal")
		r.systemd.StopKubelet()
		r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return c.Get(kubeletcfg.SystemReservedMemory).Value == "41840940Ki" }
		r.systemd.StartKubelet()
		r.fault = func(step, _ string) error { return onlyIf(step == "write", syscall.ENOSPC) }
		r.apply()
		r.wantMemory(16 * ram.GiB)
		r.heal()
		r.wantFinding(r.apply(), "rolled-back")
		r.wantMigrated()
	})
}

func TestASideFileThatCannotBeUsed(t *testing.T) {
	for _, file := range []string{"turn.json", "nova.json", "fence.json", "irq.json", "memory.json"} {
		for text, fault := range map[string]string{"{": "state-invalid", `{"version": 2}`: "state-too-new"} {
			run(t, file+" with "+text+" stops all until it is back", func(t *testing.T, r *rig) {
				n := r.restore("dd3152d/settled")
				whole := r.Read(sideFiles + file)
				r.Write(sideFiles+file, text)
				before := r.Files("/etc", "/var")
				r.wantFinding(n.again(), fault, sideFiles+file)
				if diff := cmp.Diff(before, r.Files("/etc", "/var")); diff != "" {
					t.Error(diff)
				}
				r.Write(sideFiles+file, whole)
				r.must(n.again())
				r.wantStarts(0)
				r.wantMigrated()
			})
		}
	}
	run(t, "the guard still rolls back and lifts the cordon, and the file is taken in later", func(t *testing.T, r *rig) {
		r.restore("dd3152d/open-journal")
		r.Write(sideFiles+"irq.json", "{")
		r.systemd.StopKubelet()
		r.mayLease = false
		check(t, r.agent().Guard(t.Context(), false))
		r.wantClosed(false)
		r.wantFile(sideFiles+"irq.json", "{")
		r.systemd.StartKubelet()
		r.wantMemory(16 * ram.GiB)
		r.wantFinding(r.apply(), "state-invalid", "irq.json")
		r.Write(sideFiles+"irq.json", `{"version": 1, "cpus": "0-3"}`)
		if _, standing, err := r.agent().Stored(); err != nil || !standing.Isolation.Has(config.FenceIRQ) {
			t.Errorf("the file was not taken in: %+v, %v", standing, err)
		}
		r.apply()
		r.wantMigrated()
	})
	run(t, "without memory.json, a change of memory is undone, checkpoint and all", func(_ *testing.T, r *rig) {
		r.restore("dd3152d/open-journal")
		r.Write(sideFiles+"memory.json", "{")
		r.wantFinding(r.apply(), "rolled-back", "memory.json is lost")
		r.wantMemory(16 * ram.GiB)
		r.wantClosed(false)
	})
	run(t, "canary.json stops nothing", func(t *testing.T, r *rig) {
		n := r.restore("dd3152d/settled")
		r.Write(sideFiles+"canary.json", "{")
		r.must(r.agent(n.settings...).Revert(t.Context()))
		r.wantFile(mainFile, original)
	})
}

func TestALostRecordLoosensNothing(t *testing.T) {
	for _, file := range []string{"state.json", "turn.json", "nova.json", "fence.json", "irq.json", "memory.json", "canary.json"} {
		for name, input := range map[string]string{"the same pools": poolsBoth, "pools that are refused": "{"} {
			run(t, "without "+file+", and with "+name, func(t *testing.T, r *rig) {
				n := r.restoreAtRest("dd3152d/settled")
				r.Remove(sideFiles + file)
				r.Write(config.DefaultFacts, input)
				before := r.Files("/etc", "/var/lib/kubelet")
				n.again()
				if diff := cmp.Diff(before, r.Files("/etc", "/var/lib/kubelet")); diff != "" {
					t.Error(diff)
				}
				r.wantStarts(0)
				n.fences.wantFences(podsOfR, hostOfR)
			})
		}
	}
	run(t, "revert finds the agent's own files", func(t *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.Remove(state.Path)
		r.must(r.agent(toNovaFile).Revert(t.Context()))
		r.wantFile(ourDropIn, "")
		r.wantFile(novaFile, "")
		r.wantRunning("15")
	}, "--config-dir="+dropInDir)
	run(t, "also after another change", func(t *testing.T, r *rig) {
		r.mustApply()
		r.Remove(state.Path)
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply()
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(ourDropIn, "")
	}, "--config-dir="+dropInDir)
	run(t, "and names the one that it cannot restore", func(t *testing.T, r *rig) {
		r.Write(config.DefaultPath, "kubelet: {common: {maxPods: 50}}")
		r.mustApply("role=worker")
		r.Remove(state.Path)
		r.wantFinding(r.must(r.agent().Revert(t.Context())), "source-lost", mainFile)
	})
}

func TestADamagedRecord(t *testing.T) {
	inFleet(t, "of another part stops neither the guard's rollback nor the end of its taint", func(t *testing.T, r *rig) {
		r.killAfterRestart(fatal)
		r.setRecord("parts.nova", "7")
		r.mayLease, r.cluster.HasLender = false, true
		check(t, r.agent().Guard(t.Context(), false))
		r.wantRunning("15")
		r.wantClosed(false)
		r.wantRecord(`"nova": 7`)
		r.refuse("state-invalid", []string{`"nova"`, state.Path})
	})
	for _, record := range []string{"canary", "outcome"} {
		run(t, "of the "+record+" stops nothing", func(t *testing.T, r *rig) {
			r.mustApply()
			r.setRecord(record, "7")
			r.must(r.agent().Revert(t.Context()))
			r.wantFile(mainFile, original)
		})
	}
	run(t, "of this boot is named, and left alone", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(state.BootPath, "{")
		r.refuse("state-invalid", []string{state.BootPath})
		r.wantFile(state.BootPath, "{")
	})
	run(t, "is not what a record of a later agent is, which stays", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.setRecord("parts.ovs", `"kept"`)
		r.setRecord("future", `"too"`)
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply()
		r.wantRecord(`"ovs": "kept"`)
		r.wantRecord(`"future": "too"`)
	})
}
