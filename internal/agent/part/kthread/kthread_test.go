package kthread_test

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kthread"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

func starting(pid int, name, cpus string, flags int) func(*partrig.Node) {
	return func(n *partrig.Node) {
		n.Cgroups.Run(fakenode.Process{PID: pid, Cgroup: "/", Argv: []string{name}, CPUs: cpus, Flags: flags})
	}
}

func subject(n *partrig.Node) plan.Part[kthread.Record] {
	n.Settings["fence"] = "host"
	starting(70, "ksmd", "", fakenode.KernelThread)(n)
	starting(71, "kswapd1", "4-7,12-15", fakenode.KernelThread)(n)
	return &kthread.Part{}
}

func TestContract(t *testing.T) {
	partrig.Contract(t, subject, "/sys/fs/cgroup/cgroup.procs", "/proc/70/stat", "/proc/70/status")
}

func TestPlan(t *testing.T) {
	partrig.Table(t, subject, map[string]partrig.Case{
		"it goes on":                 {IsFresh: true, Steps: "grow -4-7,12-15"},
		"it is in place":             {},
		"it is not asked for":        {IsFresh: true, Change: func(n *partrig.Node) { n.Settings["fence"] = "irq" }},
		"revert":                     {IsRevert: true, Steps: "grow -0-15"},
		"it follows the pools":       {Change: partrig.Widen, Steps: "grow +4,12 -5-7,13-15"},
		"the kernel starts a thread": {Change: starting(72, "jbd2", "", fakenode.KernelThread), Steps: "repair -4-7,12-15"},
		"one that is bound":          {Change: starting(72, "kworker/u8:1", "", fakenode.KernelThread|fakenode.Bound)},
		"one for a single CPU":       {Change: starting(72, "rcuc/5", "5", fakenode.KernelThread)},
		"one that serves a guest":    {Change: starting(72, "vhost-900", "", fakenode.KernelThread)},
		"a program in the root":      {Change: starting(72, "modprobe", "", 0)},
		"a thread is unreadable":     {Change: func(n *partrig.Node) { n.Hide("/proc/70/status") }, Findings: "tasks-unknown!"},
	})
}
