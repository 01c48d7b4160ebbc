//go:build integration

package nova_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

var (
	forNova = split{pods: "2-3", sets: nodeapi.NovaCPUs{Dedicated: "4-9", Shared: "10-13"}}
	// In forPods, Nova has given up a dedicated core and a shared one.
	forPods = split{pods: "2-3,8-9,12-13", sets: nodeapi.NovaCPUs{Dedicated: "4-7", Shared: "10-11"}}
)

// TestUnattended runs the real agent, controller, API server, Nova and Placement together. Three
// nodes have nova-compute as a pod, and one as a unit. Each story begins and ends with the CPUs of forNova.
func TestUnattended(t *testing.T) {
	suite := install(t, controlplane.Options{Scheduler: true, ControllerManager: true})
	suite.Kubectl(t, "", "apply", "-k", tools.Repo(t, "deploy", "daemonset"))
	f := &fleet{site: &site{cloud: novalab.Start(t), controller: suite.startController(t), space: suite.newSpace(t), root: t}, stops: make(chan stop)}
	for _, node := range []string{"pod-1", "pod-2", "pod-3", "unit"} {
		f.nodes = append(f.nodes, f.addAgentNode(t, node, node == "unit"))
	}
	f.install(t)
	for _, story := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"cores go to pods and back", f.testThereAndBack},
		{"with the agent killed at each step", f.testAgentKilled},
		{"with the controller killed at each step", f.testControllerKilled},
		{"a build under way lands on the core", f.testBuildUnderWay},
		{"a guest races onto the core of a pod", f.testRace(f.nodes[0])},
		{"a guest races onto the core of a unit", f.testRace(f.nodes[3])},
		{"the restart of a unit cuts a build short", f.testBuildCutShort},
		{"memory moves with the cores of a pod", f.testMemory(f.nodes[0])},
		{"memory moves with the cores of a unit", f.testMemory(f.nodes[3])},
	} {
		if !t.Run(story.name, story.run) {
			return
		}
	}
}

// install follows the guide, from agents that have never run to hosts with guests.
func (f *fleet) install(t *testing.T) {
	f.edit(forNova)
	for _, n := range f.nodes {
		n.startAgent()
	}
	f.follow(t, nil, f.hasReached(forNova))
	f.grantCloud(t, f.cloud)
	f.setPolicy(t, unattended)
	f.apply(t, daemonSet("nova", "compute"))
	check(t, f.nodes[3].restartUnit(t.Context()))
	single := novalab.Flavor{VCPUs: 1, Pinned: true}
	for _, n := range f.nodes {
		n.awaitRunning(t, forNova.sets)
		n.pinned, n.shutOff, n.floating = n.boot(t, single), n.boot(t, single), n.boot(t, novalab.Flavor{VCPUs: 2})
		check(t, n.shutOff.Stop(t.Context()))
	}
}

func (f *fleet) testThereAndBack(t *testing.T) {
	f.checkBuilds(t)
	for _, to := range []split{forPods, forNova} {
		steps, began := map[*agentNode][]nodeapi.HandoverStep{}, time.Now()
		f.move(t, to, func(s stop) {
			if !s.isShown || s.node.isUnit {
				return
			}
			steps[s.node] = append(steps[s.node], s.step)
			if s.step == nodeapi.StepVerify {
				equal(t, s.node.node+" disabled", true, s.node.service(t).IsDisabled)
				contains(t, f.status(t), "HANDOVER", string(nodeapi.StepVerify))
			}
		})
		t.Logf("the edit took %s", time.Since(began).Round(time.Second))
		for _, n := range f.nodes[:3] {
			contains(t, fmt.Sprint(steps[n]), "DisablingService RestartingNova VerifyingNova MovingCPUs EnablingService")
		}
		f.checkBuilds(t)
	}
}

func (f *fleet) testAgentKilled(t *testing.T) {
	for _, to := range []split{forPods, forNova} {
		kills := map[nodeapi.HandoverStep]int{}
		f.move(t, to, func(s stop) {
			if s.isShown {
				kills[s.step]++
				s.node.replaceAgent(t)
			}
		})
		checkKills(t, kills)
	}
	f.checkBuilds(t)
}

func (f *fleet) testControllerKilled(t *testing.T) {
	for _, to := range []split{forPods, forNova} {
		kills := map[nodeapi.HandoverStep]int{}
		f.move(t, to, func(s stop) {
			// One node's controller dies before it can have seen a step, and another's just after.
			if s.node == f.nodes[0] && !s.isShown || s.node == f.nodes[1] && s.isShown {
				kills[s.step]++
				f.whileKilled(t, func() {})
			}
		})
		checkKills(t, kills)
	}
	f.checkBuilds(t)
}

func checkKills(t *testing.T, kills map[nodeapi.HandoverStep]int) {
	t.Helper()
	t.Logf("kills: %v", kills)
	for _, step := range []nodeapi.HandoverStep{nodeapi.StepDisable, nodeapi.StepRestart, nodeapi.StepVerify, nodeapi.StepMove, nodeapi.StepEnable} {
		if kills[step] < 2 {
			t.Errorf("there were %d kills at %s", kills[step], step)
		}
	}
}

// only returns the fleet with edits that reach just one node.
func (f *fleet) only(n *agentNode) *fleet {
	one := *f
	one.nodes = []*agentNode{n}
	return &one
}

// fill leaves only the core that is to go free for pinned guests.
func (n *agentNode) fill(t *testing.T) {
	// Nova chooses the CPUs, so all four that are free are taken, and two given back.
	var fillers []*novalab.Guest
	for range 4 {
		fillers = append(fillers, n.boot(t, novalab.Flavor{VCPUs: 1, Pinned: true}))
	}
	for _, g := range fillers {
		affinity, err := g.Affinity(t.Context())
		check(t, err)
		if affinity.VCPUs[0].IsSubsetOf(layout.CPUs(forPods.sets.Dedicated)) {
			t.Cleanup(func() { check(t, g.Delete(context.Background())) })
		} else {
			check(t, g.Delete(t.Context()))
		}
	}
}

func (f *fleet) testBuildUnderWay(t *testing.T) {
	n := f.nodes[1]
	n.fill(t)
	build, err := n.HoldBuild(t.Context(), pinned)
	check(t, err)
	pid := n.PID()
	f.only(n).edit(forPods)
	f.follow(t, nil, shows(build.Guest.UUID+" is being built"))
	check(t, build.Release(t.Context()))
	f.follow(t, nil, func(nodes []corev1.Node) bool {
		return shows(`pinned to: "`+build.Guest.UUID+`" (CPUs 8-9, `)(nodes) && !n.service(t).IsDisabled
	})
	equal(t, "nova-compute's PID", pid, n.PID())

	// The finding's advice works.
	check(t, build.Guest.Shelve(t.Context()))
	f.only(n).move(t, forPods, nil)
	f.only(n).move(t, forNova, nil)
}

// testRace builds a guest after the agent's last check, when the old nova-compute still has the core.
func (f *fleet) testRace(n *agentNode) func(*testing.T) {
	return func(t *testing.T) {
		n.fill(t)
		var racer *novalab.Guest
		f.only(n).edit(forPods)
		f.follow(t, func(s stop) {
			if s.step != nodeapi.StepRestart || s.isShown || racer != nil {
				return
			}
			// The scheduler has no way past a disabled service, as a request has that it placed earlier.
			f.whileKilled(t, func() {
				check(t, n.Enable(t.Context()))
				racer = n.boot(t, pinned)
			})
		}, hasRolledBack)
		contains(t, f.status(t), "the rollout has halted", racer.UUID)
		f.checkRecovery(t, n, racer)
	}
}

// testBuildCutShort has a guest that holds the core in Nova's database alone.
func (f *fleet) testBuildCutShort(t *testing.T) {
	n := f.nodes[3]
	n.fill(t)
	build, err := n.HoldBuild(t.Context(), pinned)
	check(t, err)
	f.only(n).edit(forPods)
	f.follow(t, nil, hasRolledBack)
	contains(t, f.status(t), "the rollout has halted", "CPUPinningUnknown")
	f.checkRecovery(t, n, build.Guest)
}

// testMemory has Nova give cores and memory in one edit, and take both in the next.
func (f *fleet) testMemory(n *agentNode) func(*testing.T) {
	return func(t *testing.T) {
		shares := func(s split, pods string, keptPages int) split {
			s.memory = fmt.Sprintf("memory: {platform: 2Gi, default: %s, vm: rest}\nhugePages: {dpdk: {size: 2Mi, perNode: %d}}\n", pods, keptPages)
			return s
		}
		wantShares := func(systemReserved string, guestsMB int64) {
			t.Helper()
			memory, err := n.MemoryInventory(t.Context())
			check(t, err)
			equal(t, "the guests' MiB in Placement", float32(guestsMB), float32(memory.TotalMB-memory.ReservedMB)*memory.Ratio)
			equal(t, "kubelet's reserve", systemReserved, n.systemd.Config.Get(kubeletcfg.SystemReservedMemory).Value)
		}
		big := n.boot(t, novalab.Flavor{MemoryMiB: 4096})
		check(t, big.Stop(t.Context()))
		f.only(n).edit(shares(forPods, "8Gi", 768))
		f.follow(t, nil, shows(big.UUID+`" (4Gi, shut off, `))
		check(t, big.Delete(t.Context()))
		f.only(n).move(t, shares(forPods, "8Gi", 768), nil)
		wantShares("6044Mi", 4096+512)

		_, err := n.Boot(t.Context(), novalab.Flavor{MemoryMiB: 514, PageSizeKiB: pageKiB})
		equal(t, "a guest that needs a page of DPDK's is turned away", true, errors.Is(err, novalab.ErrNoValidHost))
		paged := n.boot(t, novalab.Flavor{MemoryMiB: 512, PageSizeKiB: pageKiB})
		f.only(n).edit(shares(forPods, "8Gi", 769))
		f.follow(t, nil, shows("guests have 256 pages of 2Mi on NUMA node 0"))
		check(t, paged.Delete(t.Context()))

		f.only(n).move(t, shares(forNova, "2Gi", 0), nil)
		wantShares("12188Mi", 10240+2048)
	}
}

func hasRolledBack(nodes []corev1.Node) bool {
	isOpen := func(node corev1.Node) bool { return nodeapi.ParseHandover(node.Annotations).Step != "" }
	return shows("nova-rolled-back")(nodes) && !slices.ContainsFunc(nodes, isOpen)
}

// checkRecovery checks that a host works after its rollback, and that a retry does once the guest is gone.
func (f *fleet) checkRecovery(t *testing.T, n *agentNode, inTheWay *novalab.Guest) {
	t.Helper()
	n.checkResult(t, forNova)
	check(t, inTheWay.Delete(t.Context()))
	n.annotate(t, nodeapi.RetryAnnotation, t.Name())
	f.only(n).move(t, forPods, nil)
	f.only(n).move(t, forNova, nil)
	f.only(n).checkBuilds(t)
}
