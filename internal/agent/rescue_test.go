package agent_test

import (
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const (
	podsConfig = "/configmap/config.yaml"
	podsText   = "# Ours.\n" + ownPools + poolsWider
)

// runPodDaemon runs the DaemonSet's agent, and leaves the rig with kubelet's credential, as a command on the host has.
func (r *rig) runPodDaemon() (stop func()) {
	r.Write(podsConfig, podsText)
	r.mayLease = true
	a := r.agent("reserve=cpuset")
	a.Host.InPod, a.Settings.Path = true, r.Path(podsConfig)
	r.mayLease = false
	stop = r.runDaemon(a)
	pass(aRound)
	return stop
}

// onHost returns a command that someone runs over SSH.
func (r *rig) onHost(settings ...string) *agent.Agent {
	a := r.agent(settings...)
	check(r.t, agent.AdoptDaemonSettings(a.Settings))
	return a
}

func TestRescue(t *testing.T) {
	run(t, "the host has the program and the config in force", func(t *testing.T, r *rig) {
		r.runPodDaemon()
		r.Write(podsConfig, "pools: [")
		r.Write("/configmap/"+config.ProposalName, "kubeReserved: 2")
		pass(aRound)
		r.wantFile(state.ProgramCopy, "the agent's binary")
		r.wantFile(state.ConfigCopy, podsText)
		r.Remove("/configmap")
		r.cutAPI()
		if plan := r.must(r.onHost().Plan(t.Context())); len(plan.Steps) > 0 || plan.After.Want != 8000 || plan.Settings.Reserve != config.ReserveCPUSet {
			t.Errorf("the plan is not the daemon's: %+v", plan)
		}
		if plan := r.onHost("reserve=count").Plan(t.Context()); plan.Settings.Reserve != config.ReserveCount {
			t.Error("the daemon's flag beats the command's")
		}
		if p := r.onHost().Propose(t.Context(), nil); p.Config == "" {
			t.Errorf("the proposal is not on the host: %+v", p)
		}
	})
	run(t, "a host's own config counts again once the pod is gone", func(t *testing.T, r *rig) {
		stop := r.runPodDaemon()
		own := r.configure("kubeReserved: 2")
		if c, _ := r.onHost().Settings.Load(); c.ID == own {
			t.Error("the file beats the daemon that runs")
		}
		stop()
		if c, _ := r.onHost().Settings.Load(); c.ID != own {
			t.Error("the copy outlives its daemon")
		}
		r.Write(state.ProgramCopy, "the pod's program")
		r.runDaemon(r.agent())
		pass(aRound)
		r.wantFile(state.ProgramCopy, "the agent's binary")
	})
	run(t, "the guard is that program, and no change copies it again", func(t *testing.T, r *rig) {
		r.runPodDaemon()
		var guard string
		r.systemd.Launched = func() { guard = r.Read(state.GuardProgram) }
		r.Remove("/program")
		r.Write(podsConfig, ownPools+`{platform: "0,8", default: "1-3,9-11", vm: "4-7,12-15"}`)
		pass(aRound)
		r.wantState(nodeapi.Applied)
		if guard != "the agent's binary" {
			t.Errorf("the guard's program was %q", guard)
		}
		r.wantFile(state.GuardProgram, "")
		r.wantFile(state.ProgramCopy, "the agent's binary")
	})
	run(t, "pause and resume", func(t *testing.T, r *rig) {
		r.runPodDaemon()
		good := r.Read(mainFile)
		r.cutAPI()
		found := r.onHost().Pause()
		r.Write(mainFile, original)
		pass(aRound)
		r.wantFile(mainFile, original)
		found = append(found, r.onHost().Resume(t.Context())...)
		pass(aRound)
		r.wantFile(mainFile, good)
		if len(found) > 0 || r.Attach(nil).Exists("/etc/kubelet-cpu-agent") {
			t.Errorf("findings, or a directory is left: %v", found)
		}
	})
	run(t, "resume removes the Node's annotation", func(t *testing.T, r *rig) {
		r.cluster.Object.Annotations[nodeapi.PauseAnnotation] = "true"
		r.runPodDaemon()
		if found := r.onHost().Resume(t.Context()); len(found) > 0 {
			t.Error(found)
		}
		pass(aRound)
		r.wantRunning("8")
	})
	run(t, "or sets it aside until the API server is back", func(t *testing.T, r *rig) {
		r.runPodDaemon()
		good := r.Read(mainFile)
		r.cluster.Object.Annotations[nodeapi.PauseAnnotation] = "true"
		pass(aRound)
		r.cutAPI()
		r.Write(mainFile, original)
		if found := r.onHost().Resume(t.Context()); code.Stops(found...) || !found.Has("paused") {
			t.Errorf("got %v", found)
		}
		pass(aRound)
		r.wantFile(mainFile, good)
		r.heal()
		pass(aRound)
		r.wantState(nodeapi.Paused)
	})
	run(t, "revert with no API server names its override, and leaves the node paused", func(t *testing.T, r *rig) {
		r.addPod("web", "1")
		r.runPodDaemon()
		r.cutAPI()
		r.wantFinding(r.onHost().Revert(t.Context()), "pods-unknown", "run revert again with --override pods-unknown")
		if r.wantStarts(1); r.Attach(nil).Exists(config.PauseFile) {
			t.Error("a revert that was refused has paused the node")
		}
		r.wantFinding(r.must(r.onHost("override=pods-unknown").Revert(t.Context())), "paused", "run resume")
		pass(time.Hour)
		r.wantFile(mainFile, original)
		r.wantRunning("15")

		r.heal()
		pass(aRound)
		r.wantState(nodeapi.Paused)
		r.wantAnnotation(nodeapi.PoolsAnnotation, "")
		if history := r.history(); len(r.cluster.Object.Labels) > 0 || !strings.HasPrefix(history[len(history)-1], "Reverted, because someone ran revert: allocatable CPU from 8 to 15") {
			t.Errorf("the labels are %v, and the history is %q", r.cluster.Object.Labels, history)
		}
		r.onHost().Resume(t.Context())
		pass(aRound)
		r.wantRunning("8")
		r.wantState(nodeapi.Applied)
	})
	inFleet(t, "it takes no slot, goes ahead on a paused node, and leaves that node's halt", func(t *testing.T, r *rig) {
		r.runDaemon(r.agent())
		pass(aRound)
		r.configure(strings.Replace(fatal, "kube-reserved=", "kubeReserved: ", 1))
		pass(aRound)
		r.onHost().Pause()
		r.must(r.onHost().Revert(t.Context()))
		pass(aRound)
		r.wantRunning("15")
		r.wantState(nodeapi.Paused)
		r.wantClosed(false)
		if halt := r.cluster.Server.Halted(); !strings.Contains(halt, "rolled back") {
			t.Errorf("the halt is %q", halt)
		}
	})
	inFleet(t, "nor does it wait for another node's halt", func(t *testing.T, r *rig) {
		r.runDaemon(r.agent())
		pass(aRound)
		r.holdSlot(0, "it broke")
		r.must(r.onHost().Revert(t.Context()))
		r.wantRunning("15")
	})
	inFleet(t, "a revert with no daemon and no API server takes no slot either", func(t *testing.T, r *rig) {
		r.mustApply()
		r.cutAPI()
		r.onHost("override=pods-unknown").Revert(t.Context())
		r.wantRunning("15")
	})
	run(t, "a pod that is away may come back, so the node is paused then too", func(t *testing.T, r *rig) {
		r.runPodDaemon()()
		r.must(r.onHost().Revert(t.Context()))
		r.runPodDaemon()
		r.wantRunning("15")
	})
	run(t, "in a pod, revert refuses beside a daemon, and else leaves nothing", func(t *testing.T, r *rig) {
		stop := r.runPodDaemon()
		r.mayLease = true
		inPod := r.agent()
		inPod.Host.InPod = true
		r.wantFinding(inPod.Revert(t.Context()), "locked", state.ProgramCopy+" revert")
		stop()
		r.must(inPod.Revert(t.Context()))
		if left := r.Files(state.Dir, "/etc/kubelet-cpu-agent"); len(left) > 0 {
			t.Errorf("left: %v", left)
		}
	})
}
