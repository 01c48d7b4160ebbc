package agent_test

import (
	"syscall"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

func TestRevertLeavesNothingBehind(t *testing.T) {
	const bootUnit = "/etc/systemd/system/kubelet-cpu-agent-rollback.service"
	run(t, "a guard's unit that cannot be removed keeps its program", func(t *testing.T, r *rig) {
		r.mustApply()
		r.fault = func(step, name string) error { return onlyIf(step == "remove" && name == bootUnit, syscall.EROFS) }
		r.wantFinding(r.agent().Revert(t.Context()), "write-failed", bootUnit)
		r.wantFile(state.GuardProgram, "the agent's binary")
		r.heal()
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(bootUnit, "")
	})
	run(t, "a unit without its program goes too", func(t *testing.T, r *rig) {
		r.Write(bootUnit, "[Unit]")
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(bootUnit, "")
	})
}

// behindRevert runs a command that begins while a revert restarts kubelet.
func (r *rig) behindRevert(command func(*agent.Agent) *outcome.Outcome) *outcome.Outcome {
	r.mustApply()
	second, done := r.agent(), make(chan *outcome.Outcome, 1)
	r.systemd.Launched = func() {
		r.systemd.Launched = nil
		go func() { done <- command(second) }()
	}
	r.must(r.agent().Revert(r.t.Context()))
	return <-done
}

func TestACommandBehindARevert(t *testing.T) {
	run(t, "a second revert pauses nothing", func(t *testing.T, r *rig) {
		r.must(r.behindRevert(func(a *agent.Agent) *outcome.Outcome { return a.Revert(t.Context()) }))
		if left := r.Files(state.Dir, config.PauseFile); len(left) > 0 {
			t.Errorf("left: %v", left)
		}
	})
	run(t, "an apply goes ahead", func(t *testing.T, r *rig) {
		r.must(r.behindRevert(func(a *agent.Agent) *outcome.Outcome { return a.Apply(t.Context(), false) }))
		r.wantRunning("6")
	})
}

func TestADaemonRecordThatCannotBeUsed(t *testing.T) {
	const later = `{"version": 99}`
	run(t, "a later one is left alone", func(_ *testing.T, r *rig) {
		r.Write(state.DaemonPath, later)
		r.runPodDaemon()()
		r.wantFile(state.DaemonPath, later)
	})
	run(t, "a damaged one is replaced", func(t *testing.T, r *rig) {
		r.Write(state.DaemonPath, "{")
		r.runPodDaemon()()
		if daemon, err := state.OpenDaemon(r.Attach(nil)); err != nil || !daemon.InPod {
			t.Errorf("got %+v and %v", daemon, err)
		}
	})
	for _, text := range []string{later, "{"} {
		run(t, "with "+text+" a pod may come back, so revert pauses the node", func(t *testing.T, r *rig) {
			r.mustApply()
			r.Write(state.DaemonPath, text)
			r.wantFinding(r.must(r.agent().Revert(t.Context())), "paused")
		})
	}
}
