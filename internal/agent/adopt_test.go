package agent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func counts(dedicated, shared int) string {
	return fmt.Sprintf("facts: off\npools: {platform: {cores: 1}, vm: {cores: %d}, vm-shared: {cores: %d}, default: rest}\n", dedicated, shared)
}

func (n *novaRig) recount(dedicated, shared int) *outcome.Outcome {
	n.Write(config.DefaultPath, counts(dedicated, shared))
	return n.again()
}

// A fresh node would have the shared set on CPUs 4-5 and 12-13, and the dedicated one above it.
func TestCountsKeepTheirCPUs(t *testing.T) {
	withoutFive := nodeapi.NovaCPUs{Dedicated: "4,12", Shared: setsBoth.Shared}
	runNova(t, "counts in place of lists move nothing", automatic, func(t *testing.T, n *novaRig) {
		n.must(n.recount(2, 2))
		n.wantDone(setsBoth, "6")
		if n.compute.Starts != 1 {
			t.Error("nova-compute was restarted")
		}
	})
	runNova(t, "nor does a lost record", automatic, func(_ *testing.T, n *novaRig) {
		n.must(n.recount(2, 2))
		n.Remove(state.Path)
		clear(n.cluster.Object.Annotations)
		n.again()
		time.Sleep(time.Minute)
		n.must(n.again())
		n.wantDone(setsBoth, "6")
	})
	runNova(t, "a free core goes, and the shared set stays", automatic, func(_ *testing.T, n *novaRig) {
		n.libvirt.Build(fakenode.Guest{Pins: []int{12}, IsOff: true})
		floating := n.buildFloating()
		n.must(n.recount(1, 2))
		n.wantDone(withoutFive, "8")
		n.wantFloats(floating, setsBoth.Shared)
	})
	runNova(t, "a core that one pool gives up goes to the one that grows", automatic, func(_ *testing.T, n *novaRig) {
		n.must(n.recount(1, 3))
		n.wantDone(nodeapi.NovaCPUs{Dedicated: "5,13", Shared: "4,6-7,12,14-15"}, "6")
	})
	runNova(t, "a full host says why, and takes the first core that is freed", automatic, func(_ *testing.T, n *novaRig) {
		first, second := n.libvirt.Build(fakenode.Guest{Pins: []int{4}}), n.libvirt.Build(fakenode.Guest{Pins: []int{5}})
		n.Write(config.DefaultPath, counts(1, 2))
		n.refuse("guest-pinned", []string{first.UUID()}, n.settings...)
		n.libvirt.Delete(second)
		n.must(n.again())
		n.wantDone(withoutFive, "8")
	})
	runNova(t, "a choice that is under way outlasts the guest that made it", []form{unitByHand}, func(_ *testing.T, n *novaRig) {
		g := n.libvirt.Build(fakenode.Guest{Pins: []int{4}})
		n.recount(1, 2)
		n.libvirt.Delete(g)
		n.again()
		n.restartCompute()
		n.must(n.again())
		n.wantDone(withoutFive, "8")
	})
	runNova(t, "a guest that takes the chosen core halts the rollout, and a retry takes another", []form{podAuto}, func(_ *testing.T, n *novaRig) {
		n.onceOffered(setsLessDedicated, func() { n.libvirt.Build(fakenode.Guest{Pins: []int{4}}) })
		n.recount(1, 2)
		time.Sleep(time.Minute)
		n.must(n.agent(n.settings...).Apply(n.t.Context(), true))
		n.wantDone(withoutFive, "8")
	})
}

// handWritten is a node whose nova-compute runs with sets of the site's, and that has no pools.
func handWritten(r *rig) *novaRig {
	n := wireNova(r, unitAuto)
	n.Remove(config.DefaultFacts)
	n.Write(fakenode.NovaConf, "[compute]\ncpu_dedicated_set = 2,5,10,13\ncpu_shared_set = 3,11\n")
	time.Sleep(time.Minute)
	n.compute.Start()
	time.Sleep(time.Minute)
	return n
}

func TestAdoption(t *testing.T) {
	const planned = "default=1,4,6-7,9,12,14-15 vm=2,5,10,13 vm-shared=3,11"
	wantPools := func(n *novaRig, pools nodeapi.Pools) {
		n.t.Helper()
		if got := fmt.Sprintf("default=%s vm=%s vm-shared=%s", pools["default"].CPUs, pools["vm"].CPUs, pools["vm-shared"].CPUs); got != planned {
			n.t.Errorf("the pools are %s, want %s", got, planned)
		}
	}
	run(t, "an observer reports what the node runs with, what differs and what is spare", func(t *testing.T, r *rig) {
		n := handWritten(r)
		n.libvirt.Build(fakenode.Guest{Pins: []int{5}})
		n.addPod("web", "5")
		n.runDaemon(n.agent(append(n.settings, "observe=true")...))
		pass(aRound)
		report := n.report()
		wantPools(n, report.Planned)
		got := fmt.Sprint(len(report.Found.Pools), report.Today.Differences, report.Spare)
		if want := "4 [allocatable CPU from 15 to 8] map[default:{1 []} platform:{0 []} vm:{1 []} vm-shared:{1 []}]"; got != want {
			t.Errorf("got %s, want %s", got, want)
		}
		patches := n.cluster.Patches
		if pass(time.Hour); n.cluster.Patches != patches {
			t.Error("it has written to a Node on which nothing came or went")
		}
		n.libvirt.Build(fakenode.Guest{Pins: []int{2}})
		if pass(aRound); n.report().Spare["vm"].Cores != 0 {
			t.Errorf("beside a new guest, %v is spare", n.report().Spare)
		}
	})
	run(t, "adopted pools stay while Nova is down, and give way to a config", func(_ *testing.T, r *rig) {
		n := handWritten(r)
		n.wantFinding(n.must(n.again()), "pools-adopted")
		n.wantRunning("8")
		n.compute.Stop()
		n.Remove(fakenode.NovaConf)
		wantPools(n, n.again().Layout.Record.Pools)
		n.Write(config.DefaultPath, counts(2, 1))
		wantPools(n, n.agent(n.settings...).Plan(n.t.Context()).Layout.Record.Pools)
	})
	run(t, "sources that disagree are not adopted", func(_ *testing.T, r *rig) {
		n := handWritten(r)
		n.Spawn(fakenode.Process{PID: 800, Cgroup: "/system.slice/ovs.service", Argv: []string{"ovs-vswitchd"}, Threads: map[string]string{"pmd-c02": "2"}})
		n.refuse("sources-disagree", []string{"cpu_dedicated_set in " + fakenode.NovaConf, "poll threads"}, n.settings...)
	})
	run(t, "a mistyped count shows", func(t *testing.T, r *rig) {
		n := handWritten(r)
		n.Write(config.DefaultPath, counts(1, 2))
		today := n.agent(n.settings...).Plan(t.Context()).Today()
		if got := strings.Join(today.Differences, "; "); !strings.HasPrefix(got, "vm from 2,5,10,13 to 5,13; vm-shared from 3,11 to 2-3,10-11;") {
			t.Errorf("the differences are %s", got)
		}
	})
}

func TestWhatIsSpareCanBeGiven(t *testing.T) {
	spare := func(n *novaRig) string {
		stock, _ := n.agent(n.settings...).Stock(n.t.Context())
		var all []string
		for _, b := range stock.Balances {
			all = append(all, fmt.Sprintf("%s=%s", b.Name, b.SpareCPUs()))
		}
		return strings.Join(all, " ")
	}
	for f, want := range map[form]string{unitByHand: "default=1,9 platform= vm=5,13 vm-shared=", unitAuto: "default=1,9 platform= vm=5,13 vm-shared=6,14"} {
		runNova(t, "floating guests hold their CPUs unless the agent moves them", []form{f}, func(t *testing.T, n *novaRig) {
			n.libvirt.Build(fakenode.Guest{Pins: []int{4}, IsOff: true})
			n.libvirt.Build(fakenode.Guest{Floats: layout.CPUs(setsBoth.Shared), VCPUs: 2})
			n.addPod("web", "2500m")
			if got := spare(n); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		})
	}
	runFence(t, "a pool grows past a pinned pod", func(t *testing.T, f *fenceRig) {
		f.mustApply("fence=pods")
		f.runIn(fakenode.PodCgroup(string(f.addPod("tuned", "1").UID)), "tuned", "3")
		f.Write(config.DefaultPath, "facts: off\npools: {platform: {cores: 1}, vm: {cores: 5}}")
		if got := f.mustApply("fence=pods").Layout.Record.Pools["default"].CPUs; got != "1,3,9,11" {
			t.Errorf("pods have CPUs %s", got)
		}
	})
}

func TestOneNodeCanDiffer(t *testing.T) {
	const group = "facts: off\npools: {default: rest}\nprofiles:\n  group: {nodeLabels: {kind: big}, pools: {platform: {cores: 1}, guests: {cores: 4, role: vm}}}\n"
	for profiles, want := range map[string]string{
		"": "6",
		"  own: {nodes: [NODE], pools: {guests: {cores: 3}}}":  "8",
		"  own: {nodes: [other], pools: {guests: {cores: 3}}}": "6",
		"  rack: {nodes: [other, NODE], pools: {platform: {cores: 2}, guests: {cores: 1}}}\n  own: {nodes: NODE, pools: {guests: {cores: 2}}}": "8",
		"  own: {nodes: [NODE], memory: off}": "6",
	} {
		run(t, profiles, func(t *testing.T, r *rig) {
			r.cluster.Object.Labels["kind"] = "big"
			r.Write(config.DefaultPath, group+strings.ReplaceAll(profiles, "NODE", r.cluster.Object.Name))
			if pools := r.mustApply().Layout.Record.Pools; pools["guests"].Role != "vm" {
				t.Errorf("the pools are %v", pools)
			}
			r.wantRunning(want)
		})
	}
	run(t, "two lists of one length", func(_ *testing.T, r *rig) {
		own := "{nodes: [" + r.cluster.Object.Name + "], memory: off}"
		r.Write(config.DefaultPath, "profiles: {a: "+own+", b: "+own+"}")
		r.refuse("several-profiles", []string{`"a" and "b"`})
	})
}
