package agent_test

import (
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestTheHostFenceCoversTheHost(t *testing.T) {
	const hostFence, runtime = "fence=host", "/runtime.slice/containerd.service"
	runFence(t, "another slice follows the pools, holds across a boot, and is given back", func(_ *testing.T, f *fenceRig) {
		containerd := f.runIn(runtime, "containerd", "")
		f.mustApply(hostFence)
		f.wantCPUs(containerd, hostOfR)
		f.Write(config.DefaultFacts, poolsWider)
		f.mustApply(hostFence)
		f.wantCPUs(containerd, "0-4,8-12")
		f.cgroups.Boot()
		containerd = f.runIn(runtime, "containerd", "")
		f.wantCPUs(containerd, "0-4,8-12")
		f.wantCPUs(1, "0-4,8-12")
		f.systemd.StartKubelet()
		f.mustApply()
		f.wantCPUs(containerd, allOfR)
	})
	runFence(t, "also after a lost record", func(t *testing.T, f *fenceRig) {
		containerd := f.runIn(runtime, "containerd", "")
		f.mustApply(hostFence)
		f.Remove(state.Path)
		f.mustApply()
		f.wantCPUs(containerd, allOfR)
		if left := f.Files("/etc/systemd/system/runtime.slice.d", "/etc/systemd/system/init.scope.d"); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
	})
	runFence(t, "a slice whose service pins itself is spared while that starts again", func(_ *testing.T, f *fenceRig) {
		const own = "/dpdk.slice/ovs.service"
		pinned := f.runIn(own, "ovs", "7")
		f.mustApply(hostFence)
		f.wantCPUs(pinned, "7")
		f.cgroups.End(pinned)
		starting := f.runIn(own, "ovs", "")
		f.apply(hostFence)
		f.wantCPUs(starting, allOfR)
	})
	runFence(t, "the kernel's threads keep what they can of their CPUs", func(_ *testing.T, f *fenceRig) {
		for pid, cpus := range map[int]string{70: "", 71: "3-4", 72: "4-7"} {
			f.cgroups.Run(fakenode.Process{PID: pid, Cgroup: "/", Argv: []string{"kswapd"}, CPUs: cpus, Flags: fakenode.KernelThread})
		}
		f.mustApply(hostFence)
		for pid, want := range map[int]string{70: hostOfR, 71: "3", 72: hostOfR} {
			f.wantCPUs(pid, want)
		}
		f.mustApply()
		for pid, want := range map[int]string{70: allOfR, 71: "3-4", 72: "4-7"} {
			f.wantCPUs(pid, want)
		}
	})
	runFence(t, "services stay off the isolated CPUs of other pools", func(_ *testing.T, f *fenceRig) {
		f.Write("/sys/devices/system/cpu/isolated", "7,15\n")
		f.Write(config.DefaultFacts, strings.Replace(poolsR, `"4-7,12-15"`, `"4-6,12-14", "realtime": "7,15"`, 1))
		f.mustApply(hostFence)
		f.wantCPUs(f.service, hostOfR)
	})
}
