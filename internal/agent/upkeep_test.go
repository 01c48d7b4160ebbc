package agent_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// onRestart does something just as systemd is asked to restart kubelet.
func (r *rig) onRestart(do func() error) {
	r.systemd.Before = func(_ context.Context, call string) error {
		if call != "restart" {
			return nil
		}
		return do()
	}
}

func TestUpkeepWhileNewInputIsRefused(t *testing.T) {
	const theirs = original + "maxPods: 200\n"
	const both = theirs + "systemReserved:\n  cpu: \"9\"\n"
	run(t, "our keys return after a rollback, which is not tried again", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.apply(fatal)
		r.Write(mainFile, theirs)
		r.wantFinding(r.apply(fatal), "rolled-back")
		r.wantFile(mainFile, both)
		r.wantStarts(3)
	})
	run(t, "a rollback lands on our keys, though kubeadm had just removed them", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, original)
		r.wantFinding(r.apply(fatal), "rolled-back")
		r.wantFile(mainFile, applied)
		r.wantRunning("6")
	})
	run(t, "the file follows hotplug without the fact", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Remove(config.DefaultFacts)
		r.SetOnline("0-3,8-11")
		r.wantFinding(r.apply(), "source-lost")
		r.systemd.StartKubelet()
		r.wantRunning("6")
	})
	run(t, "but not during a pause", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, theirs)
		r.Write(config.PauseFile, "")
		r.refuse("paused", nil)
	})
	run(t, "the default fact does not stand in for another source", func(_ *testing.T, r *rig) {
		r.Write("/mine.json", poolsWider)
		r.mustApply("facts=/mine.json")
		r.refuse("source-lost", []string{"/mine.json"})
		r.mustApply("facts=" + config.DefaultFacts)
	})
}

func TestTroubleAroundARestart(t *testing.T) {
	run(t, "writes made with restart never are rolled back too", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.mustApply(fatal, "restart=never")
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply(fatal, "restart=never")
		r.wantFinding(r.apply(fatal), "rolled-back")
		r.wantFile(mainFile, applied)
		r.wantRunning("6")
	})
	run(t, "and are kept if they work", func(_ *testing.T, r *rig) {
		r.mustApply("restart=never")
		r.mustApply()
		r.wantFile(mainFile, applied)
		r.wantStarts(1)
	})
	run(t, "a CPU that goes offline meanwhile is no failure", func(_ *testing.T, r *rig) {
		r.onRestart(func() error { r.SetOnline("0-14"); return nil })
		r.mustApply()
		r.mustApply()
		r.wantRunning("6")
	})
	run(t, "a growth is cordoned too, for its rollback's sake", func(t *testing.T, r *rig) {
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.onRestart(func() error { r.cutAPI(); return nil })
		if r.wantFinding(r.apply(), "cordon-left", nodeapi.CordonAnnotation); !r.cluster.Object.Spec.Unschedulable {
			t.Error("the Node was not cordoned")
		}
		if r.agent().Guard(t.Context(), false) == nil {
			t.Error("the guard gives up while the Node is cordoned")
		}
		r.cluster.Before = nil
		if check(t, r.agent().Guard(t.Context(), false)); r.cluster.Object.Spec.Unschedulable {
			t.Error("the cordon was not lifted")
		}
	})
	run(t, "a restart that systemd refuses is tried less and less often", func(t *testing.T, r *rig) {
		r.onRestart(func() error { return errors.New("the unit is masked") })
		a := r.agent()
		for range 60 {
			r.wantFinding(a.Apply(t.Context(), false), "restart-failed", "masked")
			time.Sleep(time.Second)
		}
		if r.systemd.Guards != 4 {
			t.Errorf("%d tries in a minute", r.systemd.Guards)
		}
	})
}

func TestPoolsByIntentOutlastHotplug(t *testing.T) {
	const intent = "nova: true\n" + ownPools + "{platform: {cores: 1}, vm: {cores: 4}, default: rest}"
	run(t, "across a reboot", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, intent)
		r.mustApply()
		r.systemd.PowerCycle()
		r.systemd.StartKubelet()
		for _, online := range []string{"0-6,8-14", "0-5,7-13,15", "0-3,7-11"} {
			r.SetOnline(online)
			r.mustApply()
			r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
		}
		r.wantStarts(2)
	})
	run(t, "once each CPU has been seen", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, intent)
		r.SetOnline("0-6,8-14")
		r.wantFinding(r.mustApply(), "unseen-cpus", "7,15")
		for _, online := range []string{"0-5,7-13,15", "0-6,8-14"} {
			r.SetOnline(online)
			r.mustApply()
			r.wantAnnotation(nodeapi.NovaAnnotation, strings.Replace(eightForVM, "4-7,12-15", "3-6,11-14", 1))
		}
	})
}
