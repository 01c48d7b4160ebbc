package fence_test

import (
	"syscall"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/fence"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

const (
	burstable = "/kubepods.slice/kubepods-burstable.slice"
	podUID    = "11111111-0000-0000-0000-000000000000"
)

func subject(name config.Fence) partrig.Subject[fence.Record] {
	return func(n *partrig.Node) plan.Part[fence.Record] {
		n.Settings["fence"] = string(name)
		return fence.Part{Fence: name, Systemd: n.Systemd}
	}
}

func TestContract(t *testing.T) {
	t.Run("pods", func(t *testing.T) {
		partrig.Contract(t, subject(config.FencePods), "/sys/fs/cgroup/kubepods.slice", "/sys/fs/cgroup"+burstable+"/cpuset.cpus.effective")
	})
	t.Run("host", func(t *testing.T) {
		partrig.Contract(t, subject(config.FenceHost), "/sys/fs/cgroup/system.slice/cpuset.cpus.effective")
	})
}

// running starts process 9, which pins itself if it is given CPUs.
func running(group, cpus string, argv ...string) func(*partrig.Node) {
	return func(n *partrig.Node) { n.Cgroups.Run(fakenode.Process{PID: 9, Cgroup: group, Argv: argv, CPUs: cpus}) }
}

func file(name, text string) func(*partrig.Node) {
	return func(n *partrig.Node) { n.Write(name, text) }
}

func all(changes ...func(*partrig.Node)) func(*partrig.Node) {
	return func(n *partrig.Node) {
		for _, change := range changes {
			change(n)
		}
	}
}

func TestPlanForPods(t *testing.T) {
	const goesOn = "grow +1-3,9-11 -0,4-8,12-15"
	pod := fakenode.PodCgroup(podUID)
	partrig.Table(t, subject(config.FencePods), map[string]partrig.Case{
		"it goes on":                      {IsFresh: true, Steps: goesOn},
		"it is in place":                  {},
		"revert":                          {IsRevert: true, Steps: "grow -0-15"},
		"it follows the pools":            {Change: partrig.Widen, Steps: "grow +4,12 -0,5-8,13-15"},
		"someone has opened a slice":      {Change: func(n *partrig.Node) { n.Cgroups.Write(burstable, layout.CPUs("0-15")) }, Steps: "repair -0,4-8,12-15"},
		"a pod is pinned inside":          {IsFresh: true, Change: running(pod, "2", "web"), Steps: goesOn},
		"a pod is pinned outside":         {IsFresh: true, Change: running(pod, "5", "web"), Steps: goesOn, Findings: "fence-moves-task!"},
		"a guest runs among the pods":     {IsFresh: true, Change: running(pod, "", "qemu-kvm", "-name", "instance-1"), Steps: goesOn, Findings: "fence-covers-guest!"},
		"the host has only cgroup v1":     {IsFresh: true, Change: func(n *partrig.Node) { n.Remove("/sys/fs/cgroup/cgroup.controllers") }, Findings: "fence-unsupported!"},
		"kubelet has yet to be restarted": {IsFresh: true, Change: func(n *partrig.Node) { n.Settings["restart"] = "never" }, Findings: "fence-pending"},
		"a pod's threads are unreadable": {
			IsFresh: true, Change: func(n *partrig.Node) { running(pod, "", "web")(n); n.Hide("/proc/9/task") }, Steps: goesOn, Findings: "tasks-unknown!",
		},
		"io_uring has placed a worker": {IsFresh: true, Change: running(pod, "4-7", "iou-wrk-9"), Steps: goesOn},
		"a pod has systemd's affinity": {
			IsFresh: true, Change: all(file("/etc/systemd/system.conf", "[Manager]\nCPUAffinity=0-5\n"), running(pod, "0-5", "web")), Steps: goesOn,
		},
		"or the runtime's": {
			IsFresh: true, Change: all(file("/etc/systemd/system/containerd.service", "[Service]\nCPUAffinity=0-5\n"), running(pod, "0-5", "web")), Steps: goesOn,
		},
		"kubelet uses cgroupfs": {IsFresh: true, Change: useCgroupfs, Findings: "fence-unsupported!"},
		"a config that does not load tells nothing of the driver": {
			IsFresh: true, Change: func(n *partrig.Node) { useCgroupfs(n); n.Write(fakenode.KubeletConfig, "{") }, Steps: goesOn,
		},
	})
}

func useCgroupfs(n *partrig.Node) { n.Remove("/sys/fs/cgroup/kubepods.slice") }

func TestPlanForTheHost(t *testing.T) {
	const goesOn = "grow -4-7,12-15"
	partrig.Table(t, subject(config.FenceHost), map[string]partrig.Case{
		"it goes on":                  {IsFresh: true, Steps: goesOn},
		"it is in place":              {},
		"a service is pinned outside": {IsFresh: true, Change: running("/system.slice/a.service", "5", "a"), Steps: goesOn, Findings: "fence-moves-task!"},
		"but in a slice of its own":   {IsFresh: true, Change: running("/pinned.slice/a.service", "5", "a"), Steps: goesOn},
		"a stopped one would be": {
			IsFresh: true, Change: func(n *partrig.Node) { n.Write("/etc/systemd/system/a.service", "[Service]\nCPUAffinity=5\n") },
			Steps: goesOn, Findings: "fence-breaks-unit!",
		},
		"someone has confined the services elsewhere": {
			IsFresh: true, Change: func(n *partrig.Node) { n.Cgroups.Write("/system.slice", layout.CPUs("5")) }, Findings: "fence-conflict!",
		},
		"it does without what an unseen rival may have": {
			Change: func(n *partrig.Node) {
				n.SetPools(`{"platform": "0,4,8,12", "default": "1-3,9-11", "vm": "5-7,13-15"}`)
				n.Rivals = []plan.Claim{{Unseen: syscall.EIO}}
			},
		},
	})
}

func TestWhatAUnitAsksFor(t *testing.T) {
	cases := map[string]partrig.Case{}
	for lines, isOutside := range map[string]bool{
		"CPUAffinity=numa\nNUMAMask=1":                             true,
		"CPUAffinity=numa\nNUMAMask=0":                             false,
		"CPUAffinity=5\nCPUAffinity=":                              false,
		"ExecStart=podman run --cgroups=split --cpuset-cpus=5 a":   true,
		"ExecStart=podman run --cpuset-cpus=5 a":                   false,
		"ExecStart=docker run --cpuset-cpus '5' a":                 true,
		"ExecStart=docker run --cgroup-parent=b --cpuset-cpus=5 a": false,
		"ExecStart=/usr/bin/taskset -c 0,5 a":                      true,
		"ExecStart=/usr/bin/taskset -c 0 a":                        false,
		"ExecStart=numactl -l --physcpubind=5 a":                   true,
		"ExecStart=taskset -c 5 a\nExecStart=\nExecStart=a":        false,
	} {
		unit := file("/etc/systemd/system/a.service", "[Service]\n"+lines+"\n")
		c := partrig.Case{IsFresh: true, Change: all((*partrig.Node).AddNUMANode, unit), Steps: "grow -4-7,12-15"}
		if isOutside {
			c.Findings = "fence-breaks-unit!"
		}
		cases[lines] = c
	}
	partrig.Table(t, subject(config.FenceHost), cases)
}

func TestTheRestOfTheHost(t *testing.T) {
	const joins, runtime = "grow -4-7,12-15", "/runtime.slice/containerd.service"
	containerd := running(runtime, "", "containerd")
	beside := func(p fakenode.Process) func(*partrig.Node) {
		p.PID, p.Cgroup = 10, "/runtime.slice/a.service"
		return all(containerd, func(n *partrig.Node) { n.Cgroups.Run(p) })
	}
	dropIn := func(name, lines string) func(*partrig.Node) {
		return file("/etc/systemd/system/"+name, "[Slice]\n"+lines+"\n")
	}
	enforces := func(cgroup, more string) func(*partrig.Node) {
		return file(fakenode.KubeletConfig, kubeletcfg.Header+"enforceNodeAllocatable: [pods, system-reserved]\nsystemReservedCgroup: "+cgroup+"\n"+more)
	}
	partrig.Table(t, subject(config.FenceHost), map[string]partrig.Case{
		"a slice joins in the node's turn": {Change: containerd, Steps: joins},
		"a repair does not wait for that": {
			Change: all(containerd, func(n *partrig.Node) { n.Cgroups.Write("/system.slice", layout.CPUs("0-15")) }), Steps: "repair -4-7,12-15",
		},
		"one with a pinned service stays out": {Change: running(runtime, "5", "a")},
		"that leaves its neighbours free":     {Change: beside(fakenode.Process{Argv: []string{"a"}, CPUs: "5"}), Findings: "fence-open"},
		"so does a stopped one": {
			Change: all(containerd, file("/etc/systemd/system/a.service", "[Service]\nSlice=runtime.slice\nCPUAffinity=5\n")), Findings: "fence-open",
		},
		"one with a guest is the guests'":  {Change: beside(fakenode.Process{Argv: []string{"qemu-kvm", "-name", "a"}})},
		"one is unreadable":                {Change: all(containerd, func(n *partrig.Node) { n.Hide("/proc/9/status") }), Findings: "fence-open"},
		"a cgroup that is no slice":        {Change: running("/podruntime", "", "containerd"), Findings: "fence-open"},
		"but a DPDK pod may have one":      {Change: running("/dpdk", "5", "a")},
		"and so may libvirt":               {Change: running("/osh-libvirt", "", "libvirtd")},
		"a later drop-in widens the fence": {Change: dropIn("system.slice.d/override.conf", "AllowedCPUs=0-13"), Findings: "fence-open"},
		"one for all slices clears it":     {Change: dropIn("slice.d/zz.conf", "AllowedCPUs="), Findings: "fence-open fence-open"},
		"one narrows it":                   {Change: dropIn("system.slice.d/override.conf", "AllowedCPUs=\nAllowedCPUs=0")},
		"an earlier one has no say":        {Change: dropIn("system.slice.d/10-site.conf", "AllowedCPUs=0-13")},
		"kubelet opens it at each start":   {Change: enforces("/system.slice", ""), Findings: "fence-open"},
		"not beneath a slice":              {Change: enforces("/system.slice/kubelet.service", "")},
		"nor with the static CPU manager":  {Change: enforces("/system.slice", "cpuManagerPolicy: static\n")},
		"nor before 1.32":                  {Change: all(enforces("/system.slice", ""), func(n *partrig.Node) { n.Settings["kubelet-version"] = "1.31" })},
	})
}
