package agent_test

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestTheLastLayoutIsKeptUpWhateverTheInput(t *testing.T) {
	const settings = "nova: true\nnovaConfig: " + novaFile + "\n"
	for code, spoil := range map[string]func(*rig){
		"facts-invalid":    func(r *rig) { r.Write(config.DefaultFacts, "{") },
		"file-busy":        func(r *rig) { r.BeginWrite(config.DefaultFacts, "default: 1-15\n") },
		"settings-invalid": func(r *rig) { r.Write(config.DefaultPath, "kubeReserved: [") },
		"source-lost":      func(r *rig) { r.Remove(config.DefaultPath) },
		"wrong-unit":       func(r *rig) { r.Write(config.DefaultPath, settings+"kubeletUnit: other") },
		"config-not-read":  func(r *rig) { r.Write(config.DefaultPath, settings+"kubeletConfig: /other.yaml") },
	} {
		run(t, code, func(t *testing.T, r *rig) {
			r.Write(config.DefaultPath, settings)
			r.mustApply()
			node := r.cluster.Object.DeepCopy()
			spoil(r)
			r.Write(mainFile, original)
			r.Remove(novaFile)
			clear(r.cluster.Object.Labels)
			r.cluster.Object.Annotations = map[string]string{nodeapi.NovaAnnotation: "{}"}

			planned := r.agent().Plan(t.Context())
			o := r.apply()
			r.wantFinding(o, code)
			r.wantFile(mainFile, applied)
			r.wantFile(novaFile, novaText("4-7,12-15"))
			for _, key := range []string{nodeapi.NovaAnnotation, nodeapi.PoolsAnnotation, nodeapi.ReservationAnnotation} {
				r.wantAnnotation(key, node.Annotations[key])
			}
			if !maps.Equal(r.cluster.Object.Labels, node.Labels) {
				t.Errorf("the labels are %v", r.cluster.Object.Labels)
			}
			// Putting Nova's file back also publishes its sets.
			if len(planned.Steps) != 3 || !slices.Equal(planned.Steps[:2], o.Steps) {
				t.Errorf("plan shows %v, and apply takes %v", planned.Steps, o.Steps)
			}
			r.wantStarts(1)
		})
	}
	run(t, "the keys go back though kubelet was restarted without them", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(config.DefaultFacts, "{")
		r.restartWith(original)
		r.wantFinding(r.apply(), "facts-invalid")
		r.wantFile(mainFile, applied)
		r.wantStarts(2)
		r.Write(config.DefaultFacts, poolsR)
		r.mustApply()
		r.wantRunning("6")
	})
	run(t, "a whole file goes back whole", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, "role: worker\nkubelet: {common: {maxPods: 50}}")
		r.mustApply()
		whole := r.Read(mainFile)
		r.Write(config.DefaultFacts, "{")
		r.Write(mainFile, original)
		r.wantFinding(r.apply(), "facts-invalid")
		r.wantFile(mainFile, whole)
		r.Write(config.DefaultFacts, poolsWider)
		r.Write(mainFile, original)
		r.mustApply()
		r.wantRunning("8")
	})
	run(t, "in the file that the lost settings named", func(_ *testing.T, r *rig) {
		r.systemd.StopKubelet()
		r.Write("/etc/systemd/system/kubelet.service", "[Service]\nExecStart=/start-kubelet.sh\n")
		r.Write("/etc/k.yaml", original)
		r.Write(config.DefaultPath, "kubeletConfig: /etc/k.yaml\n")
		r.mustApply()
		r.Write(config.DefaultPath, "setle: 5s\n")
		r.refuse("settings-invalid", nil)
		r.wantFile("/etc/k.yaml", applied)
	})
	run(t, "but not by an observer with a slip in its config", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, original)
		for _, text := range []string{"observe: true\nsetle: 5s", "observe: ture", "observe true", "observe: true\npools: [", "\tObserve: yes", `{"observe": true,`} {
			r.Write(config.DefaultPath, text)
			r.refuse("settings-invalid", nil)
		}
		r.Write(config.DefaultPath, "# observe: true\nobserve: false\npools: [")
		r.wantFinding(r.apply(), "settings-invalid")
		r.wantFile(mainFile, applied)
	})
	run(t, "nor with sets that Nova was given before it was left alone", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.Remove(novaFile)
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply()
		r.Write(config.DefaultPath, "setle: 5s\n")
		r.refuse("settings-invalid", nil)
	})
	run(t, "a Node that registers anew gets Nova's sets back", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, "nova: true")
		r.mustApply()
		r.Write(config.DefaultPath, "nova: [")
		clear(r.cluster.Object.Annotations)
		r.apply()
		r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
	})
}

func TestAFaultInFindingKubeletStillReachesTheNode(t *testing.T) {
	for code, spoil := range map[string]func(*rig){
		"wrong-unit": func(r *rig) { r.Write(config.DefaultPath, "kubeletUnit: other") },
		"several-kubelets": func(r *rig) {
			r.Spawn(fakenode.Process{PID: 900, Cgroup: "/system.slice/second.service", Argv: []string{"kubelet"}})
		},
	} {
		run(t, code, func(t *testing.T, r *rig) {
			spoil(r)
			a := r.agent()
			a.Connect = func(c kube.Credentials) (kube.API, string, error) {
				return r.cluster, "r", onlyIf(c.Kubeconfig != "/etc/kubernetes/kubelet.conf", kube.ErrNoCredentials)
			}
			r.wantFinding(a.Apply(t.Context(), false), code)
			r.wantState(nodeapi.Blocked)
		})
	}
}

func TestEveryPartReturnsToTheLastLayout(t *testing.T) {
	run(t, "after a rollback", func(_ *testing.T, r *rig) {
		r.mustApply("nova=true")
		r.Write(config.DefaultFacts, poolsWider)
		r.onRestart(sync.OnceValue(func() error { r.wantAnnotation(nodeapi.NovaAnnotation, sixForVM); return nil }))
		for range 2 {
			r.wantFinding(r.apply("nova=true", fatal), "rolled-back")
			r.wantRunning("6")
			r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
		}
	})
	run(t, "and leaves it not for a restart that is known to fail", func(_ *testing.T, r *rig) {
		r.mustApply("nova=true")
		r.Write(config.DefaultFacts, poolsWider)
		r.health = errDown
		r.wantFinding(r.apply("nova=true"), "kubelet-unhealthy")
		r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
	})
	run(t, "after a refusal, but not during a wait", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.startNova()
		r.Write(config.DefaultFacts, poolsWider)
		r.wantFinding(r.apply(toNovaFile), "nova-holds-cpus")
		r.cutAPI()
		r.wantFinding(r.apply(toNovaFile), "pods-unknown")
		r.wantFile(novaFile, novaText("5-7,13-15"))
		r.heal()
		r.addPod("picky", "1").Spec.NodeSelector = map[string]string{"rack": "1"}
		r.wantFinding(r.apply(toNovaFile), "pod-selector-stale")
		r.wantFile(novaFile, novaText("4-7,12-15"))
	})
}

func TestPlanShowsTheStepsThatApplyTakes(t *testing.T) {
	run(t, "in order", func(t *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.Write(mainFile, original)
		r.Write(config.DefaultFacts, `{"platform": "0,8", "default": "2-4,10-12", "vm": "1,5-7,9,13-15"}`)
		want := []outcome.Step{
			{Phase: "repair", Summary: "write " + mainFile},
			{Phase: "shrink", Summary: "take CPUs 4,12 out of Nova's sets"},
			{Phase: "restart", Summary: "write " + mainFile + ", restart kubelet.service, verify allocatable CPU 6"},
			{Phase: "grow", Summary: "give Nova its settings: dedicated 1,5-7,9,13-15, shared none"},
		}
		for _, o := range []*outcome.Outcome{r.agent(toNovaFile, "reserve=cpuset").Plan(t.Context()), r.apply(toNovaFile, "reserve=cpuset")} {
			if diff := cmp.Diff(want, r.must(o).Steps, cmpopts.IgnoreFields(outcome.Step{}, "Writes", "RestartsKubelet")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		}
	})
}

func TestAConfigThatIsLostNeverMeansTheDefaults(t *testing.T) {
	run(t, "an empty one moves no node", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, "\n")
		r.refuse("settings-invalid", []string{"is empty", "write {}"})
		r.Write(config.DefaultPath, "restart: never")
		r.mustApply()
		r.Write(config.DefaultPath, "")
		r.refuse("settings-invalid", nil)
	})
	run(t, "but troubles none that already runs with the defaults", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, "# Nothing to set.\n")
		r.mustApply()
		r.Write(config.DefaultPath, "")
		r.mustApply()
		r.wantState(nodeapi.Applied)
	})
	run(t, "nor does half of one", func(_ *testing.T, r *rig) {
		r.BeginWrite(config.DefaultPath, "reserve: count\n")
		r.refuse("file-busy", []string{config.DefaultPath})
	})
	for name, lose := range map[string]func(*rig){
		"missing": func(r *rig) { r.Remove("/etc/kubelet-cpu-agent") },
		"empty":   func(r *rig) { r.Write(config.DefaultPath, "") },
	} {
		t.Run("a daemon goes on observing while it is "+name, func(t *testing.T) {
			r := newRigOnDisk(t)
			r.Write(config.DefaultPath, "observe: true")
			d := r.startDaemon(r.quickAgent(), func() {})
			d.await(nodeapi.Observing, "would restart")
			lose(r)
			r.wantFinding(d.await(nodeapi.Observing, "the last good one is in force"), "settings-invalid", "is "+name)
			r.wantFile(mainFile, original)
		})
	}
	t.Run("a pipe is read once", func(t *testing.T) {
		r := newRigOnDisk(t)
		out, in, err := os.Pipe()
		check(t, err)
		defer out.Close()
		_, err = in.WriteString("kubeReserved: 2")
		check(t, errors.Join(err, in.Close()))
		a := r.quickAgent()
		a.Settings.Path = fmt.Sprintf("/dev/fd/%d", out.Fd())
		for range 2 {
			if got := r.must(a.Apply(t.Context(), false)).Layout.Record.KubeReserved; got != 2000 {
				t.Errorf("kube-reserved is %s", got)
			}
		}
	})
}
