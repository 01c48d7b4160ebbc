package agent_test

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/rollout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const firstSlot = "kubelet-cpu-agent-slot-0"

// inFleet is run for a node whose credential takes slots.
func inFleet(t *testing.T, name string, test func(*testing.T, *rig)) {
	t.Helper()
	run(t, name, func(t *testing.T, r *rig) {
		r.mayLease = true
		test(t, r)
	})
}

// neighbour returns another node of the same cluster, with the same change due.
func (r *rig) neighbour() *rig {
	other := newRig(r.t)
	other.mayLease, other.cluster = true, r.cluster.Server.AddNode("next")
	other.systemd.Report = other.cluster.Report
	other.restartWith(original)
	other.systemd.Starts = 0
	return other
}

// holdSlot has another node take or renew a slot, by a clock that is this far off.
func (r *rig) holdSlot(skew time.Duration, halted string) {
	server := r.cluster.Server
	slot := server.Leases[firstSlot]
	slot.Name, slot.Annotations = firstSlot, map[string]string{nodeapi.HaltedAnnotation: halted}
	slot.Spec = coordinationv1.LeaseSpec{HolderIdentity: new("other"), RenewTime: new(metav1.NewMicroTime(time.Now().Add(skew)))}
	_, err := fakenode.Coordinator{Cluster: server.AddNode("other")}.PutSlot(r.t.Context(), &slot)
	check(r.t, err)
}

func (r *rig) wantNoSlot() {
	r.t.Helper()
	if slots := r.cluster.Server.Leases; len(slots) > 0 {
		r.t.Errorf("slots are left: %v", slots)
	}
}

func (r *rig) wantHalt() {
	r.t.Helper()
	if r.cluster.Server.Halted() == "" {
		r.t.Error("the rollout has not halted")
	}
}

// killAfterRestart runs apply, and kills it once kubelet has been restarted.
func (r *rig) killAfterRestart(settings ...string) {
	starts := r.systemd.Starts
	r.systemd.Before = func(context.Context, string) error {
		if r.systemd.Starts > starts {
			panic(errKilled)
		}
		return nil
	}
	process(func() { r.apply(settings...) })
	r.heal()
}

// runGuard runs it with kubelet's credential, which is all that it has. Without a pod to borrow
// from, it can only report on the Node, and fails for the taint that it has to leave.
func (r *rig) runGuard() {
	r.t.Helper()
	mayLease := r.mayLease
	r.mayLease = false
	err := r.agent().Guard(r.t.Context(), false)
	r.mayLease = mayLease
	if r.cluster.HasLender || !kube.HasTaint(&r.cluster.Object, nodeapi.ChangingTaint) {
		check(r.t, err)
	} else if err == nil {
		r.t.Error("the guard has ended, and the Node is still tainted")
	}
}

func TestDeletingADeadNodeEndsNoHalt(t *testing.T) {
	inFleet(t, "until a person deletes the slot", func(_ *testing.T, r *rig) {
		r.holdSlot(-time.Hour, "")
		r.cluster.Server.DeleteNode("other")
		r.wantFinding(r.apply(), "rollout-halted", "its Node is gone")
		r.wantStarts(0)
		delete(r.cluster.Server.Leases, firstSlot)
		r.mustApply()
	})
}

func TestNoRestartWithoutASlot(t *testing.T) {
	for name, trouble := range map[string]error{"times out": context.DeadlineExceeded, "is throttled": fakenode.TooManyRequests()} {
		for _, call := range []string{"get", "list leases", "put lease"} {
			inFleet(t, "every "+call+" "+name, func(t *testing.T, r *rig) {
				r.onCall(call, func() error { return trouble })
				if o := r.apply("override=pods-unknown"); o.Status.State != nodeapi.Pending {
					t.Errorf("got %+v", o.Status)
				}
				r.wantStarts(0)
			})
		}
		inFleet(t, "in a halted rollout, the first read of the Node "+name, func(_ *testing.T, r *rig) {
			r.holdSlot(0, "revision x was rolled back")
			r.onCall("get", once(trouble))
			r.wantFinding(r.apply("override=pods-unknown"), "rollout-halted", "other: revision x")
			r.wantStarts(0)
		})
	}
	forbidden := apierrors.NewForbidden(coordinationv1.Resource("leases"), "", errors.New("no such role"))
	inFleet(t, "a credential that is not kubelet's waits out an outage", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.cutAPI()
		r.wantFinding(r.apply("override=pods-unknown"), "node-unknown", "connection refused")
		r.wantFinding(r.apply("override=pods-unknown,node-unknown"), "waiting-for-slot", "maxConcurrentRestarts to 0")
		r.heal()
		r.wantStarts(1)
		r.mustApply("max-concurrent-restarts=0")
		r.wantRunning("8")
	})
	inFleet(t, "so does one that has yet to ask for its first", func(_ *testing.T, r *rig) {
		r.cutAPI()
		r.wantFinding(r.apply("override=pods-unknown"), "node-unknown")
		r.wantStarts(0)
	})
	inFleet(t, "a pod's service account waits out a denial", func(t *testing.T, r *rig) {
		r.onCall("list leases", func() error { return forbidden })
		a := r.agent()
		a.Host.InPod, a.Settings.Given["kubeconfig"] = true, ""
		r.wantFinding(a.Apply(t.Context(), false), "cannot-take-turns")
		r.wantStarts(0)
	})
	inFleet(t, "another credential on that node does not", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.Write(config.DefaultFacts, poolsWider)
		r.mayLease = false
		r.wantFinding(r.mustApply(), "uncoordinated")
	})
	run(t, "without slots too, a Node that the server will not show may be paused", func(_ *testing.T, r *rig) {
		r.onCall("get", fakenode.TooManyRequests)
		r.wantFinding(r.apply("override=pods-unknown"), "node-unknown")
		r.onCall("get", func() error { return context.DeadlineExceeded })
		r.wantFinding(r.apply("override=pods-unknown"), "node-unknown")
		r.wantStarts(0)
	})
	inFleet(t, "Nova does not shrink in a halted rollout", func(_ *testing.T, r *rig) {
		r.mustApply("nova=true")
		r.holdSlot(0, "revision x was rolled back")
		r.Write(config.DefaultFacts, poolsWider)
		r.wantFinding(r.apply("nova=true"), "rollout-halted")
		r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
	})
	inFleet(t, "and gives its slot up while it waits for nova-compute", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		time.Sleep(time.Second)
		r.startNova()
		r.Write(config.DefaultFacts, poolsWider)
		r.wantFinding(r.apply(toNovaFile), "nova-holds-cpus")
		r.wantFile(novaFile, novaText("5-7,13-15"))
		r.wantNoSlot()
	})
}

func TestASilentHolder(t *testing.T) {
	// waitOut lets one process of the neighbour's ask until a slot would have expired.
	waitOut := func(next *rig, settings ...string) *outcome.Outcome {
		a := next.agent(settings...)
		a.Apply(next.t.Context(), false)
		time.Sleep(3 * time.Minute)
		return a.Apply(next.t.Context(), false)
	}
	inFleet(t, "that rolled back during an outage halts the rest", func(t *testing.T, r *rig) {
		next := r.neighbour()
		r.onRestart(func() error { r.cutAPI(); return nil })
		r.wantFinding(r.apply(fatal), "rolled-back")
		// The warning adds to the end of the neighbour's reason.
		next.Write(config.DefaultPath, "{}")
		next.runDaemon(next.agent(fatal, "max-concurrent-restarts=1"))
		pass(aRound)
		next.Write(config.DefaultPath, "pools: [")
		pass(3 * aRound)
		next.wantStatus(nodeapi.Pending, "r went silent during its turn, and has not reported that its change worked; the config is invalid")
		next.wantStarts(0)
		fleet := new(rollout.Sightings).Summarize([]corev1.Node{r.cluster.Object, next.cluster.Object}, slices.Collect(maps.Values(r.cluster.Server.Leases)), nil)
		if !strings.HasPrefix(fleet.Halted, "r went silent") {
			t.Errorf("status shows %+v", fleet)
		}
		r.heal()
		r.apply(fatal)
		r.wantHalt()
	})
	inFleet(t, "whose guard rolled back does too", func(_ *testing.T, r *rig) {
		next := r.neighbour()
		r.killAfterRestart(fatal)
		r.runGuard()
		r.wantState(nodeapi.RolledBack)
		next.wantFinding(waitOut(next, "max-concurrent-restarts=5"), "rollout-halted", "was rolled back")
	})
	inFleet(t, "whose guard verified the change is replaced", func(_ *testing.T, r *rig) {
		next := r.neighbour()
		r.killAfterRestart()
		r.runGuard()
		r.apply("observe=true")
		next.refuseTurn("waiting-for-slot")
		next.must(waitOut(next))
		next.wantRunning("6")
		r.mustApply()
		r.wantNoSlot()
		r.wantClosed(false)
	})
	inFleet(t, "is not vouched for by its report of an earlier turn", func(_ *testing.T, r *rig) {
		next := r.neighbour()
		r.killAfterRestart()
		r.runGuard()
		r.Write(config.DefaultFacts, poolsWider)
		r.killAfterRestart()
		next.wantFinding(waitOut(next), "rollout-halted")
	})
	for name, skew := range map[string]time.Duration{"behind": -time.Hour, "ahead": time.Hour} {
		inFleet(t, "is told from a live one whose clock is "+name, func(t *testing.T, r *rig) {
			a := r.agent()
			for range 10 {
				r.holdSlot(skew, "")
				r.wantFinding(a.Apply(t.Context(), false), "waiting-for-slot")
				time.Sleep(time.Minute)
			}
			time.Sleep(2 * time.Minute)
			r.wantFinding(a.Apply(t.Context(), false), "rollout-halted", "other went silent")
		})
	}
	inFleet(t, "may be any whose slot looks old, until that is seen to change", func(t *testing.T, r *rig) {
		a := r.agent("max-concurrent-restarts=2")
		r.holdSlot(-time.Hour, "")
		r.wantFinding(a.Apply(t.Context(), false), "waiting-for-slot")
		r.holdSlot(-time.Hour, "")
		r.must(a.Apply(t.Context(), false))
	})
}

func (r *rig) refuseTurn(code string) {
	r.t.Helper()
	r.wantFinding(r.apply(), code)
	r.wantStarts(0)
}

func TestATurnEndsByItsOwnResult(t *testing.T) {
	inFleet(t, "a retry that a gate stops leaves the halt", func(_ *testing.T, r *rig) {
		r.wantFinding(r.apply(fatal), "rolled-back")
		r.cluster.Object.Annotations[nodeapi.RetryAnnotation] = "1"
		r.health = errDown
		r.wantFinding(r.apply(fatal), "kubelet-unhealthy")
		r.wantHalt()
	})
	inFleet(t, "so does one that is stopped inside its turn", func(_ *testing.T, r *rig) {
		r.wantFinding(r.apply(fatal), "rolled-back")
		r.onCall("patch", once(errDown))
		r.wantFinding(r.apply(), "cordon-failed")
		r.wantHalt()
		r.onRestart(func() error { r.wantHalt(); return nil })
		r.mustApply()
		r.wantNoSlot()
	})
	inFleet(t, "an old failure does not halt a rollout that was resumed", func(_ *testing.T, r *rig) {
		r.wantFinding(r.apply(fatal), "rolled-back")
		clear(r.cluster.Server.Leases)
		r.onCall("patch", once(errDown))
		r.wantFinding(r.apply(), "cordon-failed")
		r.wantNoSlot()
	})
	inFleet(t, "a kubeconfig that goes missing leaves it open", func(t *testing.T, r *rig) {
		r.Write("/daemonset.conf", "")
		a := r.agent()
		connect := a.Connect
		a.Connect = func(c kube.Credentials) (kube.API, string, error) {
			api, name, _ := connect(c)
			return api, name, onlyIf(r.systemd.Starts > 0, fs.ErrNotExist)
		}
		r.addPod("web", "1").Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}
		r.onRestart(func() error { r.Remove("/daemonset.conf"); return nil })
		r.wantFinding(a.Apply(t.Context(), false), "publish-failed")
		r.mustApply()
		r.wantNoSlot()
	})
	inFleet(t, "a record that is damaged stops no rollback", func(_ *testing.T, r *rig) {
		r.killAfterRestart(fatal)
		r.setRecord("turn", `"torn"`)
		r.wantFinding(r.apply(), "state-invalid", state.Path, `"turn"`)
		r.wantRunning("15")
		r.refuse("state-invalid", nil)
		r.wantRecord(`"turn": "torn"`)
	})
	inFleet(t, "a slot whose answer was lost is given back", func(_ *testing.T, r *rig) {
		r.cluster.After = func(call string) error { return onlyIf(call == "put lease", context.DeadlineExceeded) }
		r.refuseTurn("waiting-for-slot")
		r.wantNoSlot()
	})
}

func TestCordon(t *testing.T) {
	kubeletWrites := func(r *rig) func() error {
		return sync.OnceValue(func() error { r.cluster.Update(func(*corev1.Node) {}); return nil })
	}
	run(t, "a conflict is retried, in apply and in revert", func(t *testing.T, r *rig) {
		r.onCall("patch", kubeletWrites(r))
		r.mustApply()
		r.onCall("patch", kubeletWrites(r))
		r.must(r.agent().Revert(t.Context()))
		r.wantStarts(2)
	})
	run(t, "with the checks made again", func(_ *testing.T, r *rig) {
		r.onCall("patch", sync.OnceValue(func() error {
			r.cluster.Update(func(node *corev1.Node) { node.Annotations[nodeapi.PauseAnnotation] = "true" })
			return nil
		}))
		r.refuseTurn("paused")
		r.wantClosed(false)
	})
	run(t, "one that someone lifts stops the restart", func(_ *testing.T, r *rig) {
		r.onCall("get", func() error { r.cluster.Object.Spec.Unschedulable = false; return nil })
		r.refuseTurn("cordon-failed")
		r.wantAnnotation(nodeapi.CordonAnnotation, "")
	})
	run(t, "one whose answer was lost is lifted", func(_ *testing.T, r *rig) {
		lose := once(context.DeadlineExceeded)
		r.cluster.After = func(call string) error {
			if call != "patch" {
				return nil
			}
			return lose()
		}
		r.refuseTurn("cordon-failed")
		r.wantClosed(false)
	})
	run(t, "a pod that ends by itself is no drain", func(_ *testing.T, r *rig) {
		r.addPod("build", "1").Spec.RestartPolicy = corev1.RestartPolicyNever
		r.onRestart(func() error { r.cluster.PodList = nil; return nil })
		r.mustApply()
		r.wantClosed(false)
	})
	run(t, "nor are the pods that the restart has failed, once they are deleted", func(_ *testing.T, r *rig) {
		r.addPod("web", "1")
		r.addPod("db", "1")
		r.onRestart(func() error {
			if r.systemd.Starts > 0 {
				r.cluster.PodList = nil
				return nil
			}
			r.rejectFirstPod()
			r.cluster.PodList[1].Status = r.cluster.PodList[0].Status
			return nil
		})
		r.wantFinding(r.apply(), "rolled-back", "ns/web", "ns/db")
		r.wantClosed(false)
	})
	run(t, "a refusal that shows only behind it is tried less and less often", func(t *testing.T, r *rig) {
		r.onCall("pods", func() error { return onlyIf(r.cluster.Object.Spec.Unschedulable, errDown) })
		a := r.agent()
		for range 20 {
			r.wantFinding(a.Apply(t.Context(), false), "pods-unknown")
			time.Sleep(time.Second)
		}
		if r.systemd.Guards != 5 {
			t.Errorf("%d cordons in 20 seconds", r.systemd.Guards)
		}
	})
	run(t, "it is lifted before Nova grows", func(_ *testing.T, r *rig) {
		r.fault = func(_, name string) error {
			if name == novaFile {
				r.wantClosed(false)
			}
			return nil
		}
		r.mustApply(toNovaFile)
		r.wantFile(novaFile, novaText("4-7,12-15"))
	})
	run(t, "the only pod's own controller has replaced it", func(_ *testing.T, r *rig) {
		r.addPod("a", "1")
		r.onRestart(func() error { r.cluster.PodList = nil; return nil })
		r.mustApply()
		r.wantClosed(false)
	})
	remove := func(pod *corev1.Pod, reason string) {
		pod.DeletionTimestamp = new(metav1.Now())
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: reason}}
	}
	for name, c := range map[string]struct {
		meanwhile func(*fakenode.Cluster)
		stays     bool
	}{
		"a pod is evicted":    {func(c *fakenode.Cluster) { remove(&c.PodList[0], "EvictionByEvictionAPI") }, true},
		"most pods have gone": {func(c *fakenode.Cluster) { c.PodList = c.PodList[2:] }, true},
		"a pod is preempted":  {func(c *fakenode.Cluster) { remove(&c.PodList[0], "PreemptionByScheduler") }, false},
		"one pod is gone":     {func(c *fakenode.Cluster) { c.PodList = c.PodList[1:] }, false},
	} {
		run(t, "meanwhile "+name, func(t *testing.T, r *rig) {
			r.addPod("a", "1")
			r.addPod("b", "1")
			r.addPod("c", "1")
			r.onRestart(func() error { c.meanwhile(r.cluster); return nil })
			if o := r.mustApply(); o.Findings.Has("cordon-kept") != c.stays || slices.Contains(r.cluster.Events, "CordonKept") != c.stays {
				t.Errorf("the findings are %v, and the Events %v", o.Findings, r.cluster.Events)
			}
			r.mustApply()
			r.wantClosed(c.stays)
			r.wantAnnotation(nodeapi.CordonAnnotation, "")
		})
	}
}

func TestAnObserverBesideAnActor(t *testing.T) {
	run(t, "stays silent during a change", func(t *testing.T, r *rig) {
		r.onRestart(func() error {
			patches := r.cluster.Patches
			if r.apply("observe=true"); r.cluster.Patches != patches {
				t.Error("it wrote to the Node")
			}
			r.wantClosed(true)
			return nil
		})
		r.mustApply()
		r.wantStarts(1)
	})
	run(t, "and beside an idle daemon", func(t *testing.T, r *rig) {
		r.mustApply()
		unlock, err := state.Lock(t.Context(), r.Attach(nil), state.DaemonLock, true)
		check(t, err)
		r.apply("observe=true")
		r.wantState(nodeapi.Applied)
		unlock()
		r.apply("observe=true")
		r.wantState(nodeapi.Observing)
	})
	run(t, "and does not hide a rollback", func(_ *testing.T, r *rig) {
		r.apply(fatal)
		r.apply("observe=true")
		r.wantState(nodeapi.RolledBack)
	})
}

func TestANodeThatWaitsListsItsPodsFromTheCache(t *testing.T) {
	inFleet(t, "and lists them anew before it restarts", func(t *testing.T, r *rig) {
		r.addPod("web", "1")
		r.holdSlot(0, "revision x was rolled back")
		lists := 0
		r.onCall("pods", func() error { lists++; return nil })
		r.runDaemon(r.agent())
		pass(aRound)
		lists, r.cluster.CachedLists = 0, 0
		pass(10 * aRound)
		if lists == 0 || r.cluster.CachedLists != lists {
			t.Errorf("the cache has answered %d of %d lists", r.cluster.CachedLists, lists)
		}
		r.onRestart(func() error {
			if r.cluster.CachedLists == lists {
				t.Error("kubelet is restarted on the cache's word")
			}
			return nil
		})
		clear(r.cluster.Server.Leases)
		pass(2 * aRound)
		r.wantRunning("6")
	})
}
