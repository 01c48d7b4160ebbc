package agent_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// These have shared CPUs on both sides of AddNUMANode.
const poolsSharedOnBoth = `{"platform": "0,8", "default": "1-2,9-10", "vm": "4-5,12-13", "vm-shared": "3,6-7,11,14-15"}`

func TestNoGuestIsTrapped(t *testing.T) {
	byHand := []form{unitByHand}
	wide := fakenode.Guest{Floats: layout.CPUs(setsBoth.Shared), VCPUs: 3, IsOff: true}
	runNova(t, "the shared set stays as large as each guest", byHand, func(_ *testing.T, n *novaRig) {
		g := n.libvirt.Build(wide)
		n.Write(config.DefaultFacts, poolsLessShared)
		n.refuse("guest-needs-pool", []string{"would have 2 CPUs", g.UUID(), "3 virtual CPUs"}, n.settings...)
	})
	run(t, "first sets too", func(_ *testing.T, r *rig) {
		n := wireNova(r, unitByHand)
		n.libvirt.Build(fakenode.Guest{VCPUs: 5, IsOff: true})
		n.Write(config.DefaultFacts, poolsBoth)
		n.refuse("guest-needs-pool", []string{"5 virtual CPUs"}, n.settings...)
	})
	runNova(t, "one that fits, or was too large before, holds nothing up", automatic, func(_ *testing.T, n *novaRig) {
		n.libvirt.Build(fakenode.Guest{Floats: wide.Floats, VCPUs: 2})
		n.libvirt.Build(fakenode.Guest{Floats: wide.Floats, VCPUs: 5})
		n.must(n.edit(poolsLessShared))
		n.wantDone(setsLessShared, "8")
	})
	runNova(t, "one that is built meanwhile gets the set back", automatic, func(_ *testing.T, n *novaRig) {
		n.onceOffered(setsLessShared, func() { n.libvirt.Build(wide) })
		n.edit(poolsLessShared)
		n.wantSets(setsBoth)
		n.wantHalt("need its earlier sets")
	})
	runNova(t, "their sum is a warning, by the site's ratio", byHand, func(t *testing.T, n *novaRig) {
		for range 5 {
			n.libvirt.Build(fakenode.Guest{Floats: wide.Floats, VCPUs: 2, IsOff: true})
		}
		n.Write(config.DefaultFacts, poolsLessShared)
		n.wantFinding(n.agent(n.settings...).Plan(t.Context()), "guest-needs-pool", "10 unpinned virtual CPUs", "ratio of 4")
		n.Write(fakenode.NovaConf, "[DEFAULT]\ncpu_allocation_ratio = 5.0\n")
		if planned := n.agent(n.settings...).Plan(t.Context()); planned.Findings.Has("guest-needs-pool") {
			t.Error(planned.Findings)
		}
	})
	for name, isOff := range map[string]bool{"runs": false, "is shut off": true} {
		runNova(t, "a NUMA node keeps a shared CPU for a guest that "+name, []form{unitAuto}, func(_ *testing.T, n *novaRig) {
			n.AddNUMANode()
			n.must(n.edit(poolsSharedOnBoth))
			n.libvirt.Build(fakenode.Guest{Floats: layout.CPUs(setsBoth.Shared), Node: new(1), IsOff: isOff})
			g := n.libvirt.Build(fakenode.Guest{Floats: cpuset.New(3, 11), Node: new(0), IsOff: isOff})
			n.Write(config.DefaultFacts, poolsBoth)
			n.refuse("guest-needs-pool", []string{g.UUID() + `" (NUMA node 0`}, n.settings...)
			n.libvirt.Delete(g)
			n.must(n.again())
			n.wantDone(setsBoth, "6")
		})
	}
	runNova(t, "Nova gets no CPU that machine.slice lacks", byHand, func(_ *testing.T, n *novaRig) {
		n.Write(census.CpusetFile("/machine.slice"), "4-7,12-15\n")
		n.must(n.again())
		n.Write(config.DefaultFacts, poolsSharedOnBoth)
		n.refuse("nova-conflict", []string{"CPUs 3,11", "machine.slice is confined to 4-7,12-15"}, n.settings...)
	})
	runNova(t, "nor one that it may lack", byHand, func(_ *testing.T, n *novaRig) {
		n.Write(census.CpusetFile("/machine.slice"), "unreadable\n")
		n.must(n.again())
		n.Write(config.DefaultFacts, poolsSharedOnBoth)
		n.refuse("tasks-unknown", []string{"machine.slice lets a guest start"}, n.settings...)
	})
	runNova(t, "one that resumes on its earlier CPUs is moved again", automatic, func(t *testing.T, n *novaRig) {
		g := n.buildFloating()
		n.must(n.edit(poolsLessShared))
		daemon := n.agent(n.settings...)
		n.must(daemon.Apply(t.Context(), false))

		time.Sleep(time.Minute)
		n.AddThread(g.PID(), g.PID()+1, "CPU 0/KVM", setsBoth.Shared)
		n.Write(census.RunningDir+"/"+g.Name()+".pid", "")
		n.must(daemon.Apply(t.Context(), false))
		if status := n.Read(fmt.Sprintf("/proc/%d/task/%d/status", g.PID(), g.PID()+1)); !strings.HasSuffix(status, "\t7,15\n") {
			t.Errorf("its thread has:\n%s", status)
		}
	})
}

// managePower restarts a unit's nova-compute with cpu_power_management, and with more lines in that section.
func (n *novaRig) managePower(lines string) {
	n.Write(fakenode.NovaConf, "[libvirt]\ncpu_power_management = true\n"+lines)
	time.Sleep(time.Minute)
	n.compute.Start()
	time.Sleep(time.Minute)
	n.must(n.again())
}

func (n *novaRig) setGovernor(name, cpus string) {
	for _, cpu := range layout.CPUs(cpus).List() {
		n.Write(fmt.Sprintf("/sys/devices/system/cpu/cpu%d/cpufreq/scaling_governor", cpu), name+"\n")
	}
}

func TestPowerManagement(t *testing.T) {
	const byGovernor = "cpu_power_management_strategy = governor\n"
	units := []form{unitByHand, unitAuto}
	runNova(t, "no restart is made or advised beside a pinned guest that runs", units, func(t *testing.T, n *novaRig) {
		n.managePower("")
		g := n.libvirt.Build(fakenode.Guest{Pins: []int{5}})
		n.must(n.again())
		n.Write(config.DefaultFacts, poolsLessDedicated)
		n.refuse("restart-stalls-guests", []string{g.UUID() + `" (CPUs 5`}, n.settings...)
		n.wantSets(setsBoth)

		g.IsOff = true
		n.libvirt.Update(g)
		if result := n.again(); result.Findings.Has("restart-stalls-guests") || n.compute.Offered() != setsLessDedicated {
			t.Errorf("Nova is offered %v: %v", n.compute.Offered(), result.Findings)
		}
	})
	runNova(t, "unless a person allows it", []form{unitAuto}, func(_ *testing.T, n *novaRig) {
		n.managePower("")
		n.libvirt.Build(fakenode.Guest{Pins: []int{5}})
		n.settings = append(n.settings, "override=restart-stalls-guests")
		n.must(n.edit(poolsLessDedicated))
		n.wantDone(setsLessDedicated, "8")
	})
	runNova(t, "one that starts in the middle of a handover ends it without a restart", []form{unitAuto}, func(t *testing.T, n *novaRig) {
		n.managePower("")
		starts := n.compute.Starts
		n.fault = func(_, name string) error {
			if name == novaFile && len(n.libvirt.Guests) == 0 {
				n.libvirt.Build(fakenode.Guest{Pins: []int{5}})
			}
			return nil
		}
		n.edit(poolsLessDedicated)
		n.wantSets(setsBoth)
		n.wantHalt("powers down the CPUs")
		if n.compute.Starts != starts {
			t.Error("nova-compute was restarted")
		}
	})
	runNova(t, "a split that nobody wrote waits for such a guest, and stops nothing", []form{unitAuto}, func(t *testing.T, n *novaRig) {
		n.managePower("")
		starts := n.compute.Starts
		n.libvirt.Build(fakenode.Guest{Pins: []int{5}, Memory: ram.GiB})
		n.SetRAM(fakenode.RAM{Total: 64 * ram.GiB})
		n.UseMemory(census.PodsSlice, ram.GiB)
		n.systemd.StartKubelet()
		n.wantFinding(n.must(n.again()), "restart-stalls-guests", "memory settings wait")
		n.wantState(nodeapi.Pending)
		if n.compute.Starts != starts {
			t.Error("nova-compute was restarted")
		}
	})
	run(t, "a pod that has the right sets would still be replaced to be wired", func(_ *testing.T, r *rig) {
		n := wireNova(r, podByHand)
		n.install(fakenode.RAM{Total: 64 * ram.GiB})
		n.Write(config.DefaultFacts, poolsBoth)
		pod := n.addPod("nova-compute", "10m")
		pod.Namespace = nodeapi.DefaultNovaNamespace
		n.Write("/proc/600/root"+fakenode.NovaConf, fmt.Sprintf("[libvirt]\ncpu_power_management = true\n[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n",
			setsBoth.Dedicated, setsBoth.Shared))
		time.Sleep(time.Minute)
		n.Spawn(fakenode.Process{PID: 600, Cgroup: fakenode.PodCgroup(string(pod.UID)), Argv: []string{"nova-compute"}})
		n.libvirt.Build(fakenode.Guest{Pins: []int{5}})
		n.refuse("restart-stalls-guests", []string{"need a restart"}, n.settings...)
	})
	for strategy, want := range map[string]string{"": "4-5,12-13", byGovernor: "4-5,12"} {
		runNova(t, "an offline CPU is Nova's only if Nova switches CPUs off/"+want, []form{unitAuto}, func(_ *testing.T, n *novaRig) {
			n.managePower(strategy)
			n.Write("/sys/devices/system/cpu/online", "0-12,14-15\n")
			n.again()
			n.wantSets(nodeapi.NovaCPUs{Dedicated: want, Shared: setsBoth.Shared})
		})
	}
	runNova(t, "while nova-compute is down, its files say whether it does", []form{unitByHand}, func(t *testing.T, n *novaRig) {
		n.managePower("")
		n.compute.Stop()
		n.Write(fakenode.NovaConf, "[libvirt]\ncpu_power_management = false\n")
		n.Write("/sys/devices/system/cpu/online", "0-12,14-15\n")
		if n.again(); n.compute.Offered().Dedicated != "4-5,12" {
			t.Errorf("Nova is offered %v", n.compute.Offered())
		}
	})
	runNova(t, "Nova does not start on dedicated CPUs of different governors", units, func(_ *testing.T, n *novaRig) {
		n.setGovernor("powersave", "0-3,8-11")
		n.setGovernor("performance", "4-7,12-15")
		n.managePower("")
		n.Write(config.DefaultFacts, `{"platform": "0,8", "default": "1-2,9-10", "vm": "3-5,11-13", "vm-shared": "6-7,14-15"}`)
		n.refuse("nova-conflict", []string{`"powersave" on 3,11`}, n.settings...)
	})
	runNova(t, "a CPU that leaves on the low governor is named", []form{unitAuto}, func(t *testing.T, n *novaRig) {
		n.setGovernor("performance", "0-15")
		n.setGovernor("powersave", setsBoth.Dedicated)
		n.managePower(byGovernor)
		n.wantFinding(n.must(n.edit(poolsLessDedicated)), "slow-cpu", "CPUs 4,12")
		n.setGovernor("performance", "4,12")
		if result := n.again(); result.Findings.Has("slow-cpu") {
			t.Error(result.Findings)
		}
	})
}
