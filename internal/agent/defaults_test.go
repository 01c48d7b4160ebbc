package agent_test

import (
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const podsFence = "/etc/systemd/system/kubepods-.slice.d/90-kubelet-cpu-agent.conf"

// foundRig is a host with cgroups, memory and a nova-compute of the site's own. It has no config.
type foundRig struct {
	*novaRig
	cgroups *fakenode.Cgroups
}

func runFound(t *testing.T, name string, sets nodeapi.NovaCPUs, lines []string, test func(*testing.T, *foundRig)) {
	run(t, name, func(t *testing.T, r *rig) {
		n := wireNova(r, unitByHand)
		n.settings = nil
		n.Write(config.DefaultFacts, poolsBoth)
		n.SetRAM(fakenode.RAM{Total: 64 * ram.GiB})
		f := &foundRig{n, r.systemd.UseCgroups(layout.CPUs("0-15"), false)}
		n.compute.WriteByHand(sets, lines...)
		n.UseMemory(census.PodsSlice, 0)
		time.Sleep(time.Minute)
		n.systemd.StartKubelet()
		n.compute.Start()
		time.Sleep(time.Minute)
		r.systemd.Starts = 0
		test(t, f)
	})
}

func (f *foundRig) wantPodsOn(want string) {
	f.t.Helper()
	if got := f.cgroups.Effective("/kubepods.slice/kubepods-burstable.slice").String(); got != want {
		f.t.Errorf("pods can run on CPUs %s, want %s", got, want)
	}
}

func (f *foundRig) wantShortOf(code string) {
	f.t.Helper()
	if got := nodeapi.ParseStatus(f.cluster.Object.Annotations); got.State != nodeapi.Pending || !got.FallsShort || got.Code != code {
		f.t.Errorf("the status is %+v, want it to fall short for %s", got, code)
	}
	if f.cluster.Object.Annotations[nodeapi.PoolsAnnotation] == "" {
		f.t.Error("the Node does not show its pools")
	}
	f.wantIdle()
}

func (f *foundRig) restartCompute() *outcome.Outcome {
	time.Sleep(time.Minute)
	f.compute.Start()
	time.Sleep(time.Minute)
	return f.again()
}

func (f *foundRig) wantMemorySplit() {
	f.t.Helper()
	pods, nova := ram.Of(f.cluster.Object.Status.Allocatable.Memory()), 64*ram.GiB-ram.Bytes(f.compute.RunningMemory.ReservedMB)*ram.MiB
	if pods+nova > 64*ram.GiB-500*ram.MiB || pods < ram.GiB || nova < ram.GiB {
		f.t.Errorf("of 64Gi, pods are offered %s and guests %s", pods, nova)
	}
}

var sitesReserve = []string{"reserved_host_memory_mb = 16384", "ram_allocation_ratio = 1.0"}

func TestANovaThatWasThereFirst(t *testing.T) {
	runFound(t, "sets and a reserve that suit are adopted without a restart", setsBoth, sitesReserve, func(t *testing.T, f *foundRig) {
		f.libvirt.Build(fakenode.Guest{Pins: []int{4}, Memory: 4 * ram.GiB})
		f.libvirt.Build(fakenode.Guest{Pins: []int{5}, Memory: 4 * ram.GiB, IsOff: true})
		f.buildFloating()
		f.must(f.again())
		f.wantDone(setsBoth, "6")
		f.wantPodsOn("1-3,9-11")
		f.wantMemorySplit()
		if f.compute.Starts != 1 || !strings.Contains(f.Read(novaFile), "reserved_host_memory_mb = 16384\n") {
			t.Errorf("nova-compute has started %d times, and the agent's file is:\n%s", f.compute.Starts, f.Read(novaFile))
		}
	})
	runFound(t, "without a reserve the node is not Applied before a restart", setsBoth, []string{"ram_allocation_ratio = 1.5"}, func(t *testing.T, f *foundRig) {
		f.must(f.again())
		f.wantShortOf("nova-restart-due")
		f.wantPodsOn("1-3,9-11")
		f.must(f.restartCompute())
		f.wantDone(setsBoth, "6")
		f.wantMemorySplit()
		if !f.compute.RunningMemory.CapsRatio {
			t.Error("Nova still multiplies its share")
		}
	})
	runFound(t, "Nova's default reserve is nobody's choice, though it covers a small empty node", nodeapi.NovaCPUs{Dedicated: "7,15"}, nil, func(t *testing.T, f *foundRig) {
		f.SetRAM(fakenode.RAM{Total: 16 * ram.GiB})
		f.Write(config.DefaultFacts, `{"platform": "0,8", "default": "1-6,9-14", "vm": "7,15"}`)
		if split := f.agent().Plan(t.Context()).Layout.Memory; split.Default < 12*ram.GiB {
			t.Errorf("pods have 12 CPUs of 14, and get %s of 16Gi", split.Default)
		}
	})
	runFound(t, "without sets it holds every CPU", nodeapi.NovaCPUs{}, sitesReserve, func(_ *testing.T, f *foundRig) {
		f.wantFinding(f.again(), "nova-holds-cpus", "1-3,9-11")
		f.wantRunning("6")
		f.wantPodsOn("0-15")
		f.must(f.restartCompute())
		f.wantDone(setsBoth, "6")
		f.wantPodsOn("1-3,9-11")
	})
	runFound(t, "a pinned guest on the pods' CPU stops everything", nodeapi.NovaCPUs{Dedicated: "3-5,11-13", Shared: "6-7,14-15"}, sitesReserve, func(_ *testing.T, f *foundRig) {
		g := f.libvirt.Build(fakenode.Guest{Pins: []int{3}, IsOff: true})
		f.refuse("guest-pinned", []string{g.UUID(), "CPUs 3"})
		f.refuse("guest-pinned", []string{g.UUID()}, "nova=false")
	})
	runFound(t, "a guest that slips in gets its CPU back", nodeapi.NovaCPUs{Dedicated: "3-5,11-13", Shared: "6-7,14-15"}, sitesReserve, func(t *testing.T, f *foundRig) {
		f.wantFinding(f.again(), "nova-holds-cpus", "3,11")
		f.libvirt.Build(fakenode.Guest{Pins: []int{3}})
		f.wantFinding(f.again(), "guest-pinned")
		if got := f.compute.Offered().Dedicated; got != "3-5,11-13" {
			t.Errorf("Nova would start with %s", got)
		}
		f.wantPodsOn("0-15")
	})
	runFound(t, "nova: false writes nothing, and still looks", setsBoth, sitesReserve, func(_ *testing.T, f *foundRig) {
		f.settings = []string{"nova=false"}
		f.must(f.again())
		f.wantState(nodeapi.Applied)
		f.wantFinding(f.edit(poolsLessDedicated), "nova-holds-cpus", "4,12", "dedicated 5,13")
		f.wantRunning("6")
		f.wantFile(novaFile, "")
	})
	runFound(t, "and without sets it shares", nodeapi.NovaCPUs{}, sitesReserve, func(_ *testing.T, f *foundRig) {
		f.mustApply("nova=false")
		f.wantState(nodeapi.Applied)
		f.wantPodsOn("1-3,9-11")
	})
	runFound(t, "a guest that floats over the pods' CPUs is named, also by an idle daemon", setsBoth, sitesReserve, func(t *testing.T, f *foundRig) {
		g, a := f.libvirt.Build(fakenode.Guest{Floats: layout.CPUs("2-3")}), f.agent("nova=false", "fence=none")
		for range 3 {
			f.wantFinding(f.must(a.Apply(t.Context(), false)), "cpus-promised-twice", g.UUID())
		}
	})
	runFound(t, "what cannot be read is not taken to be safe", setsBoth, sitesReserve, func(_ *testing.T, f *foundRig) {
		f.must(f.again())
		f.Write(f.libvirt.Dir+"/instance-1.xml", "<domain>")
		f.must(f.again())
		f.wantShortOf("cpus-promised-twice")
	})
	runFound(t, "an observer says that the sets would change", nodeapi.NovaCPUs{Dedicated: "4,12", Shared: "5-7,13-15"}, sitesReserve, func(t *testing.T, f *foundRig) {
		if got := f.apply("observe=true").Status.Reason; !strings.Contains(got, "it now has dedicated 4,12") {
			t.Errorf("it says: %s", got)
		}
	})
	runFound(t, "a lost record moves nothing", setsBoth, nil, func(t *testing.T, f *foundRig) {
		f.must(f.again())
		f.must(f.restartCompute())
		files := f.Files("/etc", mainFile)
		f.Remove(state.Path)
		f.must(f.again())
		f.wantDone(setsBoth, "6")
		f.wantStarts(1)
		if diff := cmp.Diff(files, f.Files("/etc", mainFile)); diff != "" {
			t.Error(diff)
		}
	})
}

func TestAWiredPodGetsItsSettingsWithNoConfig(t *testing.T) {
	run(t, "and until one comes, an idle daemon lists no pods", func(t *testing.T, r *rig) {
		n := wireNova(r, podByHand)
		r.addPod("web", "1")
		a := r.agent()
		r.must(a.Apply(t.Context(), false))
		r.onCall("pods", func() error { t.Error("it lists the pods"); return nil })
		r.must(a.Apply(t.Context(), false))
		r.cluster.Before = nil
		r.wantAnnotation(nodeapi.NovaAnnotation, "")
		time.Sleep(time.Second)
		n.compute.ReplacePod()
		r.must(a.Apply(t.Context(), false))
		r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
	})
}

func TestASplitThatNobodyWrote(t *testing.T) {
	share := func(f *foundRig) ram.Bytes { return ram.Of(f.cluster.Object.Status.Allocatable.Memory()) }
	runFound(t, "it leaves pods what they use, and follows the pools but not the load", setsBoth, nil, func(t *testing.T, f *foundRig) {
		f.addPod("hungry", "100m")
		f.UseMemory(census.PodsSlice, 40*ram.GiB)
		f.must(f.again())
		first := share(f)
		f.UseMemory(census.PodsSlice, ram.GiB)
		if f.must(f.restartCompute()); first != 44*ram.GiB || share(f) != first {
			t.Errorf("pods got %s, and then %s", first, share(f))
		}
		f.edit(poolsLessDedicated)
		f.restartCompute()
		if f.must(f.restartCompute()); share(f) > 40*ram.GiB || share(f) < 32*ram.GiB {
			t.Errorf("with 8 of 14 CPUs, pods have %s", share(f))
		}
		f.wantMemorySplit()
	})
	runFound(t, "if none fits, the CPUs go ahead", setsBoth, nil, func(_ *testing.T, f *foundRig) {
		f.addPod("hungry", "100m")
		f.UseMemory(census.PodsSlice, 40*ram.GiB)
		f.libvirt.Build(fakenode.Guest{Pins: []int{4}, Memory: 32 * ram.GiB, IsOff: true})
		f.wantFinding(f.must(f.again()), "memory-promised-twice", "pods need 44Gi, guests 32Gi")
		f.wantShortOf("memory-promised-twice")
		f.wantPodsOn("1-3,9-11")
		f.Write(config.DefaultPath, "memory: off\n")
		f.must(f.again())
		f.wantDone(setsBoth, "6")
	})
	runFound(t, "the kernel's limit leaves the huge pages out", setsBoth, sitesReserve, func(t *testing.T, f *foundRig) {
		limit := func() ram.Bytes {
			got, _, _ := census.MemoryLimit(f.Attach(nil), census.PodsSlice)
			return got
		}
		f.SetRAM(fakenode.RAM{Total: 64 * ram.GiB, PagesPerNode: 16})
		for range 2 {
			f.systemd.StartKubelet()
			time.Sleep(time.Minute)
			if f.must(f.again()); limit() != share(f)+100*ram.MiB {
				t.Errorf("the pods' share is %s, and their limit %s", share(f), limit())
			}
		}
		f.systemd.StartKubelet()
		f.UseMemory(census.PodsSlice, 20*ram.GiB)
		time.Sleep(time.Minute)
		if f.wantFinding(f.must(f.again()), "memory-promised-twice", "they use 20Gi"); limit() < 20*ram.GiB {
			t.Errorf("the limit of %s has killed pods", limit())
		}
		blind := f.agent()
		blind.Host.Disk = fakenode.Unreadable{Disk: blind.Host.Disk, Before: func(name string) error {
			return onlyIf(strings.HasSuffix(name, "/memory.max"), syscall.EIO)
		}}
		f.wantFinding(blind.Revert(t.Context()), "tasks-unknown", "which limit the pods have")
		if f.must(f.agent().Revert(t.Context())); limit() != 64*ram.GiB || len(f.Files("/etc/systemd/system/kubepods.slice.d")) > 0 {
			t.Errorf("after a revert the limit is %s", limit())
		}
	})
}

func TestAFenceThatNobodyAskedFor(t *testing.T) {
	runFound(t, "cgroup v1 gets the sums", setsBoth, sitesReserve, func(_ *testing.T, f *foundRig) {
		f.Remove("/sys/fs/cgroup/cgroup.controllers")
		f.wantFinding(f.must(f.again()), "fence-missing", "cgroup v2", "reserve: strict", "fence: []")
		f.wantRunning("6")
		f.wantShortOf("fence-missing")
		f.mustApply("fence=none")
		f.wantState(nodeapi.Applied)
	})
	runFound(t, "a pinned pod keeps it off, also while that pod starts again", setsBoth, sitesReserve, func(t *testing.T, f *foundRig) {
		f.cgroups.Run(fakenode.Process{PID: 900, Cgroup: fakenode.PodCgroup(string(f.addPod("dpdk", "100m").UID)), Argv: []string{"testpmd"}, CPUs: "8"})
		f.wantFinding(f.must(f.again()), "fence-missing", "ns/dpdk")
		f.cgroups.End(900)
		f.must(f.again())
		f.wantShortOf("fence-missing")
		f.wantFile(podsFence, "")
		f.must(f.agent().Apply(t.Context(), true))
		f.wantState(nodeapi.Applied)
		f.wantPodsOn("1-3,9-11")
	})
	runFound(t, "it does not crowd pods onto a poll thread", setsBoth, sitesReserve, func(_ *testing.T, f *foundRig) {
		f.Spawn(fakenode.Process{PID: 300, Cgroup: "/ovs.slice/ovs-vswitchd.service", Argv: []string{"ovs-vswitchd"}, CPUs: "0", Threads: map[string]string{"pmd-c01/id:9": "1"}})
		f.wantFinding(f.again(), "poll-thread-pinned", "CPUs 1 ")
		f.wantRunning("6")
		f.wantPodsOn("0-15")
	})
}

func TestOnlyNovaSpeaksForNova(t *testing.T) {
	inPod := func(f *foundRig, volume string) {
		pod := f.addPod("devstack", "100m")
		if volume != "" {
			pod.Spec.Volumes = []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: volume}}}}
		}
		for i, argv := range [][]string{{"python3", "/usr/bin/nova-compute"}, {"qemu-system-x86_64", "-name", "guest=instance-00000001"}} {
			f.cgroups.Run(fakenode.Process{PID: 900 + i, Cgroup: fakenode.PodCgroup(string(pod.UID)), Argv: argv})
		}
	}
	for volume, isNovas := range map[string]bool{"": false, "/var/log": false, "/run/libvirtual": false, "/var/run": true, "/run/libvirt/libvirt-sock": true} {
		runFound(t, "a pod that mounts "+volume, setsBoth, sitesReserve, func(t *testing.T, f *foundRig) {
			inPod(f, volume)
			if got := f.again().Status; (got.State == nodeapi.Applied) == isNovas {
				t.Errorf("the status is %+v", got)
			}
		})
	}
	runFound(t, "a pod of Nova's namespace", setsBoth, sitesReserve, func(t *testing.T, f *foundRig) {
		inPod(f, "")
		if got := f.apply("nova-namespace=ns").Status; got.State == nodeapi.Applied {
			t.Errorf("the status is %+v", got)
		}
	})
}

func TestRevertLeavesNovaAbleToStart(t *testing.T) {
	runNova(t, "it has no sets of its own", []form{unitByHand, podByHand}, func(t *testing.T, n *novaRig) {
		n.libvirt.Build(fakenode.Guest{Pins: []int{4}})
		n.wantFinding(n.must(n.agent(n.settings...).Revert(t.Context())), "nova-unmanaged")
		n.compute.Start()
		n.wantSets(setsBoth)
		n.wantFile(mainFile, original)
	})
	runFound(t, "it has the same ones", setsBoth, sitesReserve, func(t *testing.T, f *foundRig) {
		before := f.Files("/etc")
		f.must(f.again())
		f.must(f.agent().Revert(t.Context()))
		if diff := cmp.Diff(before, f.Files("/etc")); diff != "" {
			t.Error(diff)
		}
	})
}

func TestNoSilentChoice(t *testing.T) {
	run(t, "two sources of pools", func(_ *testing.T, r *rig) {
		const pools = "pools: {platform: '0,8', default: '1-4,9-12', vm: rest}\n"
		r.Write(config.DefaultPath, pools)
		r.refuse("sources-disagree", []string{config.DefaultPath, config.DefaultFacts, "facts: off"})
		r.Write(config.DefaultPath, pools+"facts: off\n")
		r.mustApply()
		r.wantRunning("8")
		r.Write(config.DefaultPath, pools)
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply()
	})
	run(t, "a kubelet section without a role", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, "kubelet: {common: {maxPods: 47}}\n")
		r.refuse("template-missing", []string{"role"})
	})
	run(t, "the static CPU manager gets a set", func(t *testing.T, r *rig) {
		r.restartWith(original + "cpuManagerPolicy: static\n")
		if got := r.mustApply().Layout.Record.Reserve; got != config.ReserveCPUSet {
			t.Errorf("the mode is %s", got)
		}
	})
}
