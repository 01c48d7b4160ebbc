package agent_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// pin has kubelet give a new pod two CPUs of the default pool to itself.
func (r *rig) pin() (uid string) {
	uid = string(r.addPod("pinned", "2").UID)
	r.Spawn(fakenode.Process{PID: 500, Cgroup: fakenode.PodCgroup(uid), Argv: []string{"dpdk"}, CPUs: "1,9"})
	r.Write(fakenode.Checkpoint, `{"policyName":"static","defaultCpuSet":"2-3,10-11","entries":{"`+uid+`":{"main":"1,9"}}}`)
	return uid
}

func (r *rig) wantPinned(uid string) {
	r.t.Helper()
	if checkpoint := r.Read(fakenode.Checkpoint); uid == "" || !strings.Contains(checkpoint, uid) {
		r.t.Errorf("the pod has lost its CPUs: %s", checkpoint)
	}
}

func TestAPodThatIsPinnedLate(t *testing.T) {
	const strict = "reserve=strict"
	run(t, "just before the cordon", func(_ *testing.T, r *rig) {
		r.mustApply(strict)
		r.Write(config.DefaultFacts, poolsWider)
		var uid string
		r.onCall("patch", sync.OnceValue(func() error { uid = r.pin(); return nil }))
		r.wantFinding(r.apply(strict), "pinned-pods", "ns/pinned")
		r.wantPinned(uid)
		r.wantStarts(1)
	})
	run(t, "between the last list of pods and the read of the checkpoint", func(_ *testing.T, r *rig) {
		r.mustApply(strict)
		r.Write(config.DefaultFacts, poolsWider)
		var uid string
		r.cluster.After = func(call string) error {
			if call == "pods" && r.cluster.Object.Spec.Unschedulable && uid == "" {
				uid = r.pin()
			}
			return nil
		}
		r.wantFinding(r.apply(strict), "pinned-pods", "ns/pinned")
		r.wantPinned(uid)
	})
	for name, isKilled := range map[string]bool{"just before kubelet stops": false, "and the agent is then killed": true} {
		inFleet(t, name, func(_ *testing.T, r *rig) {
			r.mustApply(strict)
			r.Write(config.DefaultFacts, poolsWider)
			var uid string
			r.systemd.Before = func(_ context.Context, call string) error {
				if call == "stop" && uid == "" {
					uid = r.pin()
					if isKilled {
						r.systemd.StopKubelet()
						panic(errKilled)
					}
				}
				return nil
			}
			process(func() {
				r.wantFinding(r.apply(strict), "pinned-pods", "just before it stopped")
				r.wantNoSlot()
			})
			r.runGuard()
			r.wantPinned(uid)
			r.wantFile(mainFile, asStrict)
			r.wantRunning("6")
		})
	}
	run(t, "by a kubelet that started after a write was left open", func(_ *testing.T, r *rig) {
		r.systemd.StopKubelet()
		r.fault = func(step, name string) error {
			if step == "write" && name == state.Path && strings.Contains(r.Read(mainFile), "static") {
				panic(errKilled)
			}
			return nil
		}
		process(func() { r.apply(strict) })
		r.heal()
		r.systemd.StartKubelet()
		uid := r.pin()
		r.mustApply(strict)
		r.wantPinned(uid)
		r.wantStarts(1)
	})
}

func TestSomeoneElsesPendingEdit(t *testing.T) {
	const staged = "tlsCertFile: /not-there-yet.pem\n"
	run(t, "blocks a restart, and its keys are named", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, applied+staged)
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.refuse("pending-edits", []string{"changed tlsCertFile in"})
		r.systemd.StartKubelet()
		r.mustApply()
		r.wantRunning("8")
	})
	run(t, "a daemon names them after it has repaired that file too", func(t *testing.T, r *rig) {
		a := r.agent()
		r.must(a.Apply(t.Context(), false))
		r.Write(mainFile, original+staged)
		r.must(a.Apply(t.Context(), false))
		r.Write(config.DefaultFacts, poolsWider)
		r.wantFinding(a.Apply(t.Context(), false), "pending-edits", "changed tlsCertFile in")
	})
	run(t, "in a drop-in, under a whole file", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, "role: worker\nkubelet: {common: {maxPods: 50}}")
		r.mustApply()
		r.Write(dropInDir+"/10-site.conf", kubeletcfg.Header+staged)
		r.mustApply()
		r.wantStarts(1)
		r.Write(config.DefaultFacts, poolsWider)
		r.refuse("pending-edits", nil)
	}, "--config-dir="+dropInDir)
	run(t, "of kube-reserved", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, strings.Replace(applied, `"1"`, `"2"`, 1))
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.refuse("pending-edits", []string{"kubeReserved.cpu"})
	})
	run(t, "is not what the agent's own repair is, if kubelet starts just before it", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, original)
		restart := sync.OnceFunc(func() { r.restartWith(original) })
		r.fault = func(step, name string) error {
			if step == "write" && name == mainFile {
				restart()
			}
			return nil
		}
		r.mustApply()
		r.wantRunning("6")
	})
	run(t, "from before the agent came", func(_ *testing.T, r *rig) {
		r.Write(mainFile, original+staged)
		r.refuse("pending-edits", []string{"cannot tell how"})
	})
	run(t, "blocks a revert too", func(t *testing.T, r *rig) {
		r.mustApply()
		r.Write(mainFile, applied+staged)
		r.wantFinding(r.agent().Revert(t.Context()), "pending-edits")
		r.wantStarts(1)
	})
	for name, c := range map[string]struct{ mode, from, to string }{
		"the CPU manager's policy": {"reserve=cpuset", "# Ours.\n", "cpuManagerPolicy: static\n"},
		"kube-reserved":            {"reserve=count", `"1"`, `"2"`},
	} {
		run(t, "never causes a restart: "+name, func(_ *testing.T, r *rig) {
			r.mustApply(c.mode)
			r.Write(mainFile, strings.Replace(r.Read(mainFile), c.from, c.to, 1))
			r.mustApply(c.mode, "override=pending-edits")
			r.wantStarts(1)
		})
	}
	run(t, "equal allocatable does not prove that kubelet runs with a newer file", func(_ *testing.T, r *rig) {
		r.restartWith(applied)
		r.Write(mainFile, asStrict)
		r.wantFinding(r.mustApply("reserve=strict", "nova=true"), "running-unknown")
		r.wantState(nodeapi.Pending)
		r.wantAnnotation(nodeapi.NovaAnnotation, "")
		r.wantAnnotation(nodeapi.PoolsAnnotation, "")
		r.restartWith(asStrict)
		r.mustApply("reserve=strict", "nova=true")
		r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
	})
	run(t, "nor under a count, if the checkpoint tells otherwise", func(_ *testing.T, r *rig) {
		r.restartWith(original + "cpuManagerPolicy: static\nreservedSystemCPUs: 0-3,7-11,15\n")
		r.Write(mainFile, applied)
		r.wantFinding(r.mustApply("nova=true"), "running-unknown")
		r.wantAnnotation(nodeapi.NovaAnnotation, "")
	})
	run(t, "a file that is still being written is not edited", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.BeginWrite(mainFile, kubeletcfg.Header)
		r.refuse("file-busy", []string{mainFile})
	})
}

func TestAFailedPodListOpensNoGate(t *testing.T) {
	run(t, "for a growth", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.addPod("picky", "1").Spec.NodeSelector = map[string]string{"rack": "1"}
		r.refuse("pod-selector-stale", nil)
		r.onCall("pods", func() error { return context.DeadlineExceeded })
		r.refuse("pods-unknown", nil)
	})
	run(t, "behind the cordon", func(_ *testing.T, r *rig) {
		r.onCall("pods", func() error { return onlyIf(r.cluster.Object.Spec.Unschedulable, errDown) })
		r.refuseTurn("pods-unknown")
		r.wantClosed(false)
	})
}

func TestTheAgentBacksOffFromAFight(t *testing.T) {
	for name, undo := range map[string]func(*rig){
		"a label":           func(r *rig) { delete(r.cluster.Object.Labels, nodeapi.PoolLabel("vm")) },
		"its status":        func(r *rig) { r.cluster.Object.Annotations[nodeapi.StatusAnnotation] = "{}" },
		"Nova's annotation": func(r *rig) { delete(r.cluster.Object.Annotations, nodeapi.NovaAnnotation) },
		"Nova's file":       func(r *rig) { r.Remove(novaFile) },
		"the file of a kubelet that is down": func(r *rig) {
			r.systemd.StopKubelet()
			r.Write(mainFile, original)
		},
	} {
		run(t, "over "+name, func(t *testing.T, r *rig) {
			a := r.agent("nova=true", toNovaFile)
			r.must(a.Apply(t.Context(), false))
			picture := func() string {
				node := r.cluster.Object
				return fmt.Sprint(r.Read(mainFile), r.Read(novaFile), node.Labels, node.Annotations[nodeapi.NovaAnnotation], r.report().State == "")
			}
			repairs, warned := 0, false
			for range 120 {
				undo(r)
				before := picture()
				warned = a.Apply(t.Context(), false).Findings.Has("fight") || warned
				if picture() != before {
					repairs++
				}
				time.Sleep(time.Second)
			}
			if repairs < 4 || repairs > 10 || !warned {
				t.Errorf("%d repairs in two minutes; warned: %t", repairs, warned)
			}
		})
	}
}

func TestRevertRemovesOnlyWhatTheAgentMade(t *testing.T) {
	run(t, "what a migration that was cut short has left goes", func(t *testing.T, r *rig) {
		r.mustApply()
		r.Write(state.Dir+"/pods.json", "{}")
		r.Write(state.Dir+"/limits.json", "{}")
		r.must(r.agent("restart=never").Revert(t.Context()))
		if left := r.Files(state.Dir); len(left) > 0 {
			t.Errorf("left: %v", left)
		}
	})
	run(t, "a file in the state directory stays", func(t *testing.T, r *rig) {
		r.mustApply()
		r.Write(state.Dir+"/notes", "mine")
		r.must(r.agent().Revert(t.Context()))
		if left := r.Files(state.Dir); len(left) != 1 || left[state.Dir+"/notes"] != "mine" {
			t.Errorf("left: %v", left)
		}
	})
	run(t, "and so does the state, if revert is interrupted", func(t *testing.T, r *rig) {
		r.mustApply()
		ctx, cancel := context.WithCancel(t.Context())
		r.onCall("get", func() error { cancel(); return nil })
		r.wantFinding(r.agent("restart=never").Revert(ctx), "change-unfinished")
		r.heal()
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(mainFile, original)
	})
	run(t, "so do links to the state directory and to files that it made", func(t *testing.T, r *rig) {
		r.Write("/var/data/other", "")
		r.Symlink("/var/data", state.Dir)
		r.Symlink("/etc/cpu.conf", novaFile)
		r.Symlink("/etc/agent.yaml", ourDropIn)
		r.Write("/etc/agent.yaml", kubeletcfg.Header)
		r.restartWith(original)
		before := fmt.Sprint(r.Files("/etc", "/var"))
		r.mustApply(toNovaFile)
		r.wantFile("/etc/cpu.conf", novaText("4-7,12-15"))
		r.must(r.agent().Revert(t.Context()))
		if after := fmt.Sprint(r.Files("/etc", "/var")); after != before {
			t.Errorf("before: %s\nafter: %s", before, after)
		}
	})
	run(t, "and its guard ends well, however slow the disk is", func(t *testing.T, r *rig) {
		r.mustApply()
		done, guard := make(chan error, 1), r.agent()
		r.systemd.Launched = func() { go func() { done <- guard.Guard(t.Context(), false) }() }
		r.fault = func(string, string) error { time.Sleep(250 * time.Millisecond); return nil }
		r.must(r.agent().Revert(t.Context()))
		check(t, <-done)
		if left := r.Files(state.Dir); len(left) > 0 {
			t.Errorf("left: %v", left)
		}
	})
}
