package agent_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// withFence gives a test a node of a fleet whose pods are fenced.
func withFence(t *testing.T, name string, test func(*testing.T, *fenceRig)) {
	t.Helper()
	inFleet(t, name, func(t *testing.T, r *rig) {
		f := newFenceRig(r, false)
		f.optsOutOfFence = false
		f.mustApply()
		f.wantCPUs(f.pod, podsOfR)
		test(t, f)
	})
}

func TestEveryChangeTakesATurn(t *testing.T) {
	withFence(t, "a swap of the same size", func(_ *testing.T, f *fenceRig) {
		pools := f.cluster.Object.Annotations[nodeapi.PoolsAnnotation]
		f.holdSlot(0, "revision x was rolled back")
		f.Write(config.DefaultFacts, poolsSwapped)
		f.wantFinding(f.apply(), "rollout-halted")
		f.wantCPUs(f.pod, podsOfR)
		f.wantAnnotation(nodeapi.PoolsAnnotation, pools)

		clear(f.cluster.Server.Leases)
		f.mustApply()
		f.wantCPUs(f.pod, "2-4,10-12")
		f.wantNoSlot()
	})
	withFence(t, "another fence", func(_ *testing.T, f *fenceRig) {
		f.holdSlot(0, "")
		f.wantFinding(f.apply(allFences), "waiting-for-slot")
		f.wantFences(podsOfR, allOfR)
	})
	withFence(t, "but no repair", func(_ *testing.T, f *fenceRig) {
		dropIn := f.Read(podsDropIn)
		f.holdSlot(0, "revision x was rolled back")
		f.Write(config.DefaultFacts, poolsSwapped)
		f.Remove(podsDropIn)
		f.Write(mainFile, original)
		f.wantFinding(f.apply(), "rollout-halted")
		f.wantFile(podsDropIn, dropIn)
		f.wantFile(mainFile, applied)
	})
	inFleet(t, "a write that leaves the restart to a person", func(_ *testing.T, r *rig) {
		r.holdSlot(0, "")
		r.wantFinding(r.apply("restart=never"), "waiting-for-slot")
		r.wantFile(mainFile, original)
	})
}

// TestAMoveThatIsCutShortTakesATurnAgain ends the agent at each of its calls, and lets another node halt the rollout before it is back.
func TestAMoveThatIsCutShortTakesATurnAgain(t *testing.T) {
	t.Parallel()
	const ksmd = 70
	for limit, wasKilled := 0, true; wasKilled && !t.Failed(); limit++ {
		synctest.Test(t, func(t *testing.T) {
			f := newFenceRig(newRig(t), false)
			f.mayLease = true
			f.cgroups.Run(fakenode.Process{PID: ksmd, Cgroup: "/", Argv: []string{"ksmd"}, Flags: fakenode.KernelThread})
			f.mustApply(allFences)
			f.Write(config.DefaultFacts, poolsSwapped)
			wasKilled = f.killAfter(limit, allFences)
			clear(f.cluster.Server.Leases)
			f.holdSlot(0, "revision x was rolled back")
			places := func() string {
				return fmt.Sprint(f.cgroups.CPUsOf(f.pod), f.cgroups.CPUsOf(f.service), f.cgroups.CPUsOf(ksmd), f.Affinity(f.nic), f.Read(podsDropIn))
			}
			before := places()
			if f.apply(allFences); places() != before {
				t.Errorf("it was killed after %d calls, and during the halt went from %s to %s", limit, before, places())
			}
			clear(f.cluster.Server.Leases)
			f.mustApply(allFences)
			f.wantFences("2-4,10-12", "0,2-4,8,10-12")
			f.wantCPUs(ksmd, "0,2-4,8,10-12")
		})
	}
}

func TestAUnit(t *testing.T) {
	run(t, "waits until it can take a turn, and says how to let it", func(t *testing.T, r *rig) {
		r.runDaemon(r.agent("max-concurrent-restarts=1"))
		pass(time.Hour)
		r.wantStatus(nodeapi.Blocked, "cannot-take-turns")
		if r.wantStarts(0); !strings.Contains(r.report().Obstacles[0].Remedy, "kubectl apply -k deploy/unit") {
			t.Errorf("the obstacles are %v", r.report().Obstacles)
		}
		r.cluster.HasLender = true
		r.onRestart(func() error { return onlyIf(len(r.cluster.Server.Leases) != 1, errDown) })
		pass(aRound)
		r.wantRunning("6")
	})
	run(t, "has a guard that ends the turn by itself", func(_ *testing.T, r *rig) {
		r.cluster.HasLender = true
		r.killAfterRestart(fatal)
		r.wantClosed(true)
		r.runGuard()
		r.wantClosed(false)
		r.wantHalt()
	})
}

func setReady(pod *corev1.Pod, status corev1.ConditionStatus) {
	pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: status}}
}

func TestPodsThatLoseTheirReadiness(t *testing.T) {
	// swap moves the fence, and the pod fails its probes a moment later, for so long.
	swap := func(f *fenceRig, unreadyFor time.Duration) {
		web := &f.cluster.PodList[0]
		setReady(web, corev1.ConditionTrue)
		f.Write(config.DefaultFacts, poolsSwapped)
		began := time.Now()
		f.onCall("pods", func() error {
			if since := time.Since(began); since > time.Second/2 && since < unreadyFor {
				setReady(web, corev1.ConditionFalse)
			} else {
				setReady(web, corev1.ConditionTrue)
			}
			return nil
		})
	}
	withFence(t, "halt the rollout until a new change", func(_ *testing.T, f *fenceRig) {
		swap(f, time.Minute)
		f.wantFinding(f.apply(), "pods-unready", "ns/web")
		time.Sleep(time.Hour)
		f.wantFinding(f.apply(), "pods-unready")
		f.wantState(nodeapi.Blocked)
		f.wantHalt()

		f.Write(config.DefaultFacts, poolsR)
		f.mustApply()
		f.wantCPUs(f.pod, podsOfR)
		f.wantNoSlot()
	})
	withFence(t, "or until a person accepts that", func(_ *testing.T, f *fenceRig) {
		swap(f, time.Hour)
		f.apply()
		f.wantHalt()
		f.cluster.Object.Annotations[nodeapi.RetryAnnotation] = "1"
		f.mustApply()
		f.wantNoSlot()
	})
	withFence(t, "for a moment halt nothing", func(_ *testing.T, f *fenceRig) {
		swap(f, 2*time.Second)
		f.mustApply()
		f.wantNoSlot()
	})
	inFleet(t, "are looked for by the guard too", func(_ *testing.T, r *rig) {
		r.cluster.HasLender = true
		web := r.addPod("web", "1")
		setReady(web, corev1.ConditionTrue)
		r.killAfterRestart()
		setReady(web, corev1.ConditionFalse)
		r.runGuard()
		r.wantStatus(nodeapi.Blocked, "pods-unready")
		r.wantHalt()
	})
	withFence(t, "cannot be ruled out while they cannot be listed", func(t *testing.T, f *fenceRig) {
		setReady(&f.cluster.PodList[0], corev1.ConditionTrue)
		f.Write(config.DefaultFacts, poolsSwapped)
		dropIn := f.Read(podsDropIn)
		f.onCall("pods", func() error { return onlyIf(f.Read(podsDropIn) != dropIn, errDown) })
		if f.apply(); len(f.cluster.Server.Leases) != 1 {
			t.Error("the slot was freed")
		}
		f.heal()
		f.mustApply()
		f.wantNoSlot()
	})
}

func TestATurnDisturbsNobody(t *testing.T) {
	foreign := corev1.Taint{Key: "example.com/other", Effect: corev1.TaintEffectNoSchedule}
	inFleet(t, "it taints, and leaves what others do meanwhile", func(t *testing.T, r *rig) {
		r.onRestart(func() error {
			r.cluster.Update(func(node *corev1.Node) {
				if node.Spec.Unschedulable || !kube.HasTaint(node, nodeapi.ChangingTaint) {
					t.Errorf("during the restart, the Node has %+v", node.Spec)
				}
				node.Spec.Unschedulable, node.Spec.Taints = true, append(node.Spec.Taints, foreign)
			})
			return nil
		})
		r.mustApply()
		if spec := r.cluster.Object.Spec; !spec.Unschedulable || !slices.Equal(spec.Taints, []corev1.Taint{foreign}) {
			t.Errorf("afterwards, the Node has %+v", spec)
		}
	})
	inFleet(t, "it waits for kured", func(_ *testing.T, r *rig) {
		r.cluster.Object.Annotations["weave.works/kured-reboot-in-progress"] = "2026-01-01T00:00:00Z"
		r.refuseTurn("node-in-maintenance")
		r.wantNoSlot()
	})
	inFleet(t, "and for a drain, but not for its cordon", func(_ *testing.T, r *rig) {
		pod := r.addPod("web", "1")
		r.cluster.Object.Spec.Unschedulable, pod.DeletionTimestamp = true, new(metav1.Now())
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: "EvictionByEvictionAPI"}}
		r.refuseTurn("node-in-maintenance")
		r.cluster.PodList = nil
		r.mustApply()
		r.wantClosed(true)
	})
}

func TestANodeThatJoins(t *testing.T) {
	inFleet(t, "takes pods once it has its pools", func(_ *testing.T, r *rig) {
		r.cluster.Object.Spec.Taints = []corev1.Taint{{Key: nodeapi.JoiningTaint, Effect: corev1.TaintEffectNoSchedule}}
		r.apply("observe=true")
		r.holdSlot(0, "")
		r.apply()
		clear(r.cluster.Server.Leases)
		r.apply("restart=never")
		r.wantClosed(true)
		r.mustApply()
		r.wantClosed(false)
	})
}

func TestAllow(t *testing.T) {
	const narrow = `{"platform": "0,8", "default": "1,9", "vm": "2-7,10-15"}`
	heldUp := func(r *rig) {
		// A typed refusal leaves no trace on a host that has no state.
		check(r.t, r.Attach(nil).MakeDir(state.Dir))
		r.addPod("big", "7")
		r.wantFinding(r.apply(), "pods-do-not-fit")
		r.cluster.Object.Annotations[nodeapi.AllowAnnotation] = nodeapi.Encode(nodeapi.Allowance{Revision: r.report().Revision, Codes: []string{"pods-do-not-fit"}})
	}
	inFleet(t, "covers the change that was held up, and is then spent", func(_ *testing.T, r *rig) {
		heldUp(r)
		r.wantFinding(r.mustApply(), "pods-do-not-fit", "overridden")
		r.wantRunning("6")
		r.wantAnnotation(nodeapi.AllowAnnotation, "")
	})
	inFleet(t, "outlasts the wait for a turn", func(_ *testing.T, r *rig) {
		heldUp(r)
		r.holdSlot(0, "")
		r.refuseTurn("waiting-for-slot")
		clear(r.cluster.Server.Leases)
		r.mustApply()
	})
	inFleet(t, "covers no other, and not the same one later", func(_ *testing.T, r *rig) {
		heldUp(r)
		for _, pools := range []string{narrow, poolsR} {
			r.Write(config.DefaultFacts, pools)
			r.refuseTurn("pods-do-not-fit")
		}
	})
	inFleet(t, "covers no finding that cannot be overridden", func(_ *testing.T, r *rig) {
		heldUp(r)
		r.cluster.Object.Annotations[nodeapi.AllowAnnotation] = nodeapi.Encode(nodeapi.Allowance{Revision: r.report().Revision, Codes: []string{"pods-do-not-fit", "paused"}})
		r.Write(config.PauseFile, "")
		r.refuseTurn("paused")
	})
}
