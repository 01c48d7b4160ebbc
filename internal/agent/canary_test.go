package agent_test

import (
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const withCanary = "canary: {nodeLabels: {canary: 'yes'}, soak: 10m}\n"

// besideCanary gives a test a node and its canary, both with one config and a daemon.
func besideCanary(t *testing.T, name, settings string, test func(t *testing.T, r, canary *rig)) {
	t.Helper()
	inFleet(t, name, func(t *testing.T, r *rig) {
		canary := r.neighbour()
		canary.cluster.Object.Labels["canary"] = "yes"
		// Each canary times its own soak.
		canary.SkewClock(-time.Hour)
		canary.restartWith(original)
		for _, node := range []*rig{canary, r} {
			node.configure(withCanary + settings)
			node.runDaemon(node.agent())
			pass(time.Second)
		}
		test(t, r, canary)
	})
}

func TestCanary(t *testing.T) {
	besideCanary(t, "goes first, and the rest follow after its soak", "", func(t *testing.T, r, canary *rig) {
		pass(time.Minute)
		canary.wantRunning("6")
		patches := r.cluster.Patches
		pass(8*time.Minute + 50*time.Second)
		r.wantStatus(nodeapi.Pending, "waiting-for-canary")
		if r.wantStarts(0); r.cluster.Patches != patches || len(r.cluster.Events) > 0 {
			t.Errorf("the wait took %d patches and the Events %q", r.cluster.Patches-patches, r.cluster.Events)
		}
		pass(aRound + 20*time.Second)
		r.wantRunning("6")
	})
	besideCanary(t, "a bad config stops there, even if the halt is lifted", strings.Replace(fatal, "kube-reserved=", "kubeReserved: ", 1), func(_ *testing.T, r, canary *rig) {
		pass(2 * aRound)
		canary.wantState(nodeapi.RolledBack)
		clear(r.cluster.Server.Leases)
		pass(time.Hour)
		r.wantStatus(nodeapi.Pending, "canary-failed: this node does not start on its change, because the canary next is RolledBack")
		r.wantFile(mainFile, original)
	})
	for name, upset := range map[string]func(canary *rig){
		"kubelet restarts": func(canary *rig) { canary.restartWith(applied) },
		"the Node is unready between two looks": func(canary *rig) {
			canary.cluster.Update(func(node *corev1.Node) {
				node.Status.Conditions[0].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
			})
		},
	} {
		besideCanary(t, "the soak begins again if "+name, "", func(_ *testing.T, r, canary *rig) {
			pass(8 * time.Minute)
			upset(canary)
			pass(9 * time.Minute)
			r.wantStarts(0)
			pass(4 * time.Minute)
			r.wantRunning("6")
		})
	}
	besideCanary(t, "a soak is for one config", "", func(_ *testing.T, r, _ *rig) {
		pass(15 * time.Minute)
		r.configure(withCanary + "kubeReserved: 2")
		pass(time.Hour)
		r.wantStatus(nodeapi.Pending, "waiting-for-canary")
		r.wantStarts(1)
	})
	besideCanary(t, "repairs go on while a node waits", "", func(_ *testing.T, r, _ *rig) {
		pass(15 * time.Minute)
		r.configure(withCanary + "kubeReserved: 2")
		r.Write(mainFile, original)
		pass(aRound)
		r.wantFile(mainFile, applied)
	})
	besideCanary(t, "new facts reach it first, even if they reach its host later", "", func(_ *testing.T, r, canary *rig) {
		pass(15 * time.Minute)
		r.Write(config.DefaultFacts, poolsWider)
		pass(5 * time.Minute)
		canary.Write(config.DefaultFacts, poolsWider)
		pass(9 * time.Minute)
		r.wantStatus(nodeapi.Pending, "waiting-for-canary")
		r.wantRunning("6")
		pass(4 * time.Minute)
		r.wantRunning("8")
	})
	besideCanary(t, "facts that it never gets wait for one soak", "", func(_ *testing.T, r, _ *rig) {
		pass(15 * time.Minute)
		r.Write(config.DefaultFacts, poolsWider)
		pass(9 * time.Minute)
		r.wantRunning("6")
		pass(4 * time.Minute)
		r.wantRunning("8")
	})
	besideCanary(t, "a layout that restarts nothing has a soak of its own", "", func(_ *testing.T, r, canary *rig) {
		pass(15 * time.Minute)
		canary.Write(config.DefaultFacts, poolsSwapped)
		pass(5 * time.Minute)
		r.Write(config.DefaultFacts, poolsSwapped)
		pass(3 * time.Minute)
		r.wantStatus(nodeapi.Pending, "waiting-for-canary")
		pass(5 * time.Minute)
		r.wantAnnotation(nodeapi.PoolsAnnotation, canary.cluster.Object.Annotations[nodeapi.PoolsAnnotation])
	})
	besideCanary(t, "one that fails after its soak stops those that have not begun", "", func(_ *testing.T, r, canary *rig) {
		r.Write(config.PauseFile, "")
		pass(15 * time.Minute)
		canary.systemd.StopKubelet()
		pass(aRound)
		r.Remove(config.PauseFile)
		pass(aRound)
		r.wantStatus(nodeapi.Pending, "next is KubeletDown")
		r.wantStarts(0)
	})

	besideCanary(t, "a node that has halted the rollout lets it go first with the next config", "", func(t *testing.T, r, canary *rig) {
		r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return c.Get(kubeletcfg.SystemReservedCPU).Value == "9" }
		pass(15 * time.Minute)
		r.wantState(nodeapi.RolledBack)
		r.configure(withCanary + ownPools + poolsWider)
		if pass(5 * time.Minute); r.cluster.Server.Halted() == "" {
			t.Error("the halt has ended while the canary still vouches for the bad config")
		}
		canary.configure(withCanary + ownPools + poolsWider)
		pass(5 * time.Minute)
		canary.wantRunning("8")
		r.wantStatus(nodeapi.Pending, "waiting-for-canary")
		pass(10 * time.Minute)
		r.wantRunning("8")
	})
	mendFacts := func(t *testing.T, r *rig) {
		r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return c.Get(kubeletcfg.SystemReservedCPU).Value == "9" }
		pass(15 * time.Minute)
		r.wantState(nodeapi.RolledBack)
		r.Write(config.DefaultFacts, poolsWider)
		if pass(5 * time.Minute); r.cluster.Server.Halted() == "" {
			t.Error("the halt has ended, though the node has not tried its new facts and the canary has nothing to try")
		}
	}
	besideCanary(t, "a halt outlasts its head start", "", func(t *testing.T, r, _ *rig) {
		mendFacts(t, r)
		pass(8 * time.Minute)
		if r.wantRunning("8"); r.cluster.Server.Halted() != "" {
			t.Error("the halt has outlasted the change that mends it")
		}
	})
	besideCanary(t, "unless it gets new facts too", "", func(t *testing.T, r, canary *rig) {
		mendFacts(t, r)
		canary.Write(config.DefaultFacts, poolsWider)
		pass(5 * time.Minute)
		canary.wantRunning("8")
		r.wantStatus(nodeapi.Pending, "waiting-for-canary")
		pass(10 * time.Minute)
		r.wantRunning("8")
	})

	inFleet(t, "no Node matches", func(_ *testing.T, r *rig) {
		r.configure(withCanary)
		r.refuse("canary-missing", []string{"no Node has the canary's labels canary=yes"})
		r.wantState(nodeapi.Blocked)
		r.mustApply("override=canary-missing")
	})
	inFleet(t, "one has no agent", func(_ *testing.T, r *rig) {
		r.configure(withCanary)
		r.cluster.Server.AddNode("bare").Object.Labels["canary"] = "yes"
		r.refuse("canary-missing", []string{"bare has no agent"})
	})
	run(t, "the credential cannot list them", func(_ *testing.T, r *rig) {
		r.configure(withCanary)
		r.refuse("canary-missing", []string{"may not list Nodes"})
	})
	inFleet(t, "the list fails", func(_ *testing.T, r *rig) {
		r.configure(withCanary)
		r.onCall("list nodes", func() error { return errDown })
		r.refuse("waiting-for-canary", []string{"cannot be read"})
	})
}
