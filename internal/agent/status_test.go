package agent_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func (r *rig) row() rollout.NodeStatus {
	return new(rollout.Sightings).Summarize([]corev1.Node{r.cluster.Object}, nil, nil).Nodes[0]
}

func TestStatusIsTrue(t *testing.T) {
	run(t, "Applying during a restart", func(t *testing.T, r *rig) {
		var during nodeapi.Status
		r.systemd.Before = func(_ context.Context, call string) error {
			if call == "restart" {
				during = r.report().Status
			}
			return nil
		}
		result := r.mustApply()
		if during.State != nodeapi.Applying || !strings.Contains(during.Reason, "restart kubelet.service") || during.Revision != result.Status.Revision {
			t.Errorf("during the restart: %+v", during)
		}
		r.wantState(nodeapi.Applied)
	})
	run(t, "an observer shows its pools, and what is in their way with the remedy", func(t *testing.T, r *rig) {
		r.addPod("web", "7")
		r.runDaemon(r.agent("observe=true"))
		pass(aRound)
		row := r.row()
		if got := fmt.Sprint(row.Source, row.Planned, row.Obstacles); !strings.Contains(got, config.DefaultFacts) || !strings.Contains(got, "1-3,9-11") ||
			len(row.Obstacles) != 1 || row.Obstacles[0].Code != "pods-do-not-fit" || row.Obstacles[0].Remedy == "" {
			t.Errorf("got %s", got)
		}
	})
	run(t, "a refusal advises no restart", func(t *testing.T, r *rig) {
		r.Write(config.PauseFile, "")
		if found := r.apply("restart=never").Findings; found.Has("restart-due") {
			t.Errorf("nothing was written, and the findings are %v", found)
		}
	})
	run(t, "a label that matches no profile is named as the cause", func(_ *testing.T, r *rig) {
		r.Remove(config.DefaultFacts)
		r.Write(config.DefaultPath, "profiles: {compute: {nodeLabels: {kind: compute}, pools: "+poolsWider+"}}")
		r.wantFinding(r.apply(), "facts-missing", "no profile matches")
		r.cluster.Object.Labels["kind"] = "compute"
		r.mustApply()
		r.cluster.Object.Labels["kind"] = "computer"
		r.wantFinding(r.apply(), "source-lost", "no profile matches", "profile compute")
	})
	run(t, "but not once its agent has died", func(t *testing.T, r *rig) {
		r.killAfterRestart()
		r.runGuard()
		if row := r.row(); row.State != rollout.Stale || !strings.Contains(row.Reason, "the rollback guard has ended") {
			t.Errorf("got %+v", row.Status)
		}
		r.mustApply()
		if row, history := r.row(), r.history(); row.State != nodeapi.Applied || len(history) != 1 || !strings.HasPrefix(history[0], "Applied") {
			t.Errorf("got %+v, and the history %q", row.Status, history)
		}
	})
	run(t, "KubeletDown beats a pause, outlasts a crash loop, and ends with its cause", func(t *testing.T, r *rig) {
		r.runDaemon(r.agent("settle=30s", "verify-timeout=1m"))
		pass(aRound)
		r.Write(config.PauseFile, "")
		r.systemd.StopKubelet()
		pass(aRound)
		r.wantStatus(nodeapi.KubeletDown, "no kubelet runs; the agent is Paused")
		for range 10 {
			r.systemd.StartKubelet()
			pass(15 * time.Second)
			r.wantState(nodeapi.KubeletDown)
			r.systemd.StopKubelet()
		}
		r.systemd.StartKubelet()
		pass(31 * time.Second)
		r.wantState(nodeapi.Paused)
		if got := slices.DeleteFunc(r.cluster.Events, func(e string) bool { return e != "KubeletDown" }); len(got) != 1 {
			t.Errorf("%d Events for one outage", len(got))
		}
	})
	run(t, "a kubelet that is new at every look is down", func(_ *testing.T, r *rig) {
		r.runDaemon(r.agent("settle=30s", "verify-timeout=1m"))
		pass(aRound)
		for range 12 {
			r.systemd.StopKubelet()
			r.systemd.StartKubelet()
			pass(10 * time.Second)
		}
		r.wantStatus(nodeapi.KubeletDown, "yet to stay up")
	})
	run(t, "a rollback keeps its state, and says that kubelet is down until it is not", func(t *testing.T, r *rig) {
		r.systemd.DiesOf = func(*kubeletcfg.Config) bool { return true }
		r.runDaemon(r.agent("verify-timeout=1m"))
		pass(3 * aRound)
		r.wantStatus(nodeapi.RolledBack, "no kubelet runs")
		r.systemd.DiesOf = func(*kubeletcfg.Config) bool { return false }
		r.systemd.StartKubelet()
		pass(15 * time.Second)
		if r.wantStatus(nodeapi.RolledBack, "rolled-back"); strings.Contains(r.report().Reason, "kubelet runs") {
			t.Errorf("after kubelet was mended: %s", r.report().Reason)
		}
	})
	run(t, "warnings, the version and the config, with no write while idle", func(t *testing.T, r *rig) {
		id := r.configure("pools: {platform: '0,8', default: '1-3,9-11'}")
		r.runDaemon(r.agent())
		pass(aRound)
		if got := r.report(); got.Version != "v9" || got.Config != id || len(got.Warnings) != 1 || got.Warnings[0].Code != "unassigned-cpus" {
			t.Errorf("got %+v", got.Details)
		}
		patches, files := r.cluster.Patches, r.Files(state.Dir)
		pass(time.Hour)
		if r.cluster.Patches != patches || !cmp.Equal(files, r.Files(state.Dir)) {
			t.Error("an idle daemon has written")
		}
	})
	run(t, "a config that is rejected", func(t *testing.T, r *rig) {
		good := r.configure("reserve: count")
		r.runDaemon(r.agent())
		pass(aRound)
		r.configure("reserve: most")
		pass(aRound)
		if got := r.report(); got.Config != good || got.Rejected.Config == "" || got.Rejected.Config == good || !strings.Contains(got.Rejected.Cause, "want one of count") {
			t.Errorf("got %+v", got.Details)
		}
	})
	run(t, "Stale once the daemon has stopped, and until one is back", func(t *testing.T, r *rig) {
		stop := r.runDaemon(r.agent())
		pass(aRound)
		stop()
		if row := r.row(); row.State != rollout.Stale || !strings.Contains(row.Reason, "it last said Applied") {
			t.Errorf("got %+v", row.Status)
		}
		r.runDaemon(r.agent())
		if pass(time.Second); r.row().State != nodeapi.Applied {
			t.Errorf("got %+v", r.row().Status)
		}
	})
	run(t, "a daemon that stood by or observed does not sign off for another", func(t *testing.T, r *rig) {
		r.runDaemon(r.agent())
		pass(aRound)
		for _, other := range []string{"observe=true", "observe=false"} {
			stop := r.runDaemon(r.agent(other))
			pass(time.Second)
			if stop(); r.report().Stopped {
				t.Errorf("the one with %s did", other)
			}
		}
	})
	inFleet(t, "the host has the result as soon as the Node does", func(t *testing.T, r *rig) {
		var onHost *state.Outcome
		r.onCall("delete lease", func() error {
			store, err := state.Open(r.Attach(nil))
			onHost = store.Outcome
			return err
		})
		if r.mustApply(); onHost == nil || onHost.Status.State != nodeapi.Applied {
			t.Errorf("as the turn ends, the host has %+v", onHost)
		}
	})
	run(t, "a wait is no refusal", func(t *testing.T, r *rig) {
		r.addPod("web", "1")
		r.setPressure(corev1.NodeDiskPressure)
		if r.apply(); !slices.Equal(r.cluster.Events, []string{"Waiting"}) {
			t.Errorf("got %q", r.cluster.Events)
		}
	})
}

func TestRemediesNameASettingAsItWasGiven(t *testing.T) {
	run(t, "in the file", func(_ *testing.T, r *rig) {
		r.configure("reserve: strict")
		r.wantFinding(r.apply("kubelet-version=1.29"), "strict-unsupported", "Set reserve: cpuset")
	})
	run(t, "as a flag", func(_ *testing.T, r *rig) {
		r.wantFinding(r.apply("reserve=strict", "kubelet-version=1.29"), "strict-unsupported", "Set --reserve cpuset")
		r.wantFinding(r.apply("default-pool=none"), "no-default-pool", "Correct --default-pool.")
	})
}

func TestHistory(t *testing.T) {
	run(t, "says what changed, and why", func(t *testing.T, r *rig) {
		first := r.configure("{}")
		r.runDaemon(r.agent())
		pass(aRound)
		r.Write(config.DefaultFacts, poolsWider)
		pass(aRound)
		r.wantEvent("Applied", "changed allocatable CPU from 6 to 8; pool default from 1-3,9-11 to 1-4,9-12; pool vm from 4-7,12-15 to 5-7,13-15, because")
		second := r.configure(strings.Replace(fatal, "kube-reserved=", "kubeReserved: ", 1))
		pass(aRound)
		r.wantEvent("RolledBack", "it was to change kubeReserved from none to ")
		r.configure("{}")
		pass(aRound)
		for range 2 {
			r.Write(mainFile, original)
			pass(aRound)
		}
		r.wantEvent("Applied", "the agent had to write "+mainFile+", because the node had drifted")

		want := []string{
			"Applied, because the node did not yet run with the pools from " + config.DefaultFacts + ": allocatable CPU from 15 to 6; " +
				"pool default from none to 1-3,9-11; pool platform from none to 0,8; pool vm from none to 4-7,12-15; reserve from none to count",
			"Applied, because the pools from " + config.DefaultFacts + " changed: allocatable CPU from 6 to 8; " +
				"pool default from 1-3,9-11 to 1-4,9-12; pool vm from 4-7,12-15 to 5-7,13-15",
			"RolledBack, because the config changed from " + first + " to " + second + ": kubeReserved from none to " + strings.TrimPrefix(fatal, "kube-reserved="),
			"Applied, because the node had drifted from what was applied: ",
		}
		if diff := cmp.Diff(want, r.history()); diff != "" {
			t.Error(diff)
		}
	})
	run(t, "keeps the last twenty", func(t *testing.T, r *rig) {
		for i := range 23 {
			r.Write(config.DefaultFacts, []string{poolsR, poolsWider}[i%2])
			r.mustApply("max-restarts-per-hour=99")
		}
		if got := r.history(); len(got) != 20 || !strings.Contains(got[19], "allocatable CPU from 8 to 6") {
			t.Errorf("got %q", got)
		}
	})
	run(t, "one that is damaged stops nothing, and is left alone", func(_ *testing.T, r *rig) {
		r.Write(state.HistoryPath, "{")
		r.wantFinding(r.mustApply(), "history-failed", state.HistoryPath)
		r.wantRunning("6")
		r.wantFile(state.HistoryPath, "{")
	})
}
