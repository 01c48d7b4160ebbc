package fence_test

import (
	"syscall"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/fence"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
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
