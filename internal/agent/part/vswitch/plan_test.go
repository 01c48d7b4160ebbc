package vswitch_test

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/vswitch"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

func subject(*partrig.Node) plan.Part[vswitch.Record] { return &vswitch.Part{Switch: ovs.Client{}} }

func pollingOn(cpus string) func(*partrig.Node) {
	return func(n *partrig.Node) {
		n.Write("/run/openvswitch/ovs-vswitchd.pid", "301")
		monitor := fakenode.Process{PID: 300, Cgroup: "/system.slice/ovs-vswitchd.service", Argv: []string{"ovs-vswitchd"}, CPUs: "0-15"}
		n.Spawn(monitor)
		monitor.PID, monitor.Threads = 301, map[string]string{"pmd-c07/id:9": cpus}
		n.Spawn(monitor)
	}
}

func TestPlan(t *testing.T) {
	partrig.Table(t, subject, map[string]partrig.Case{
		"there is no switch":                     {IsFresh: true},
		"a poll thread is on the host's CPU":     {IsFresh: true, Change: pollingOn("8")},
		"it is on one that guests are to get":    {IsFresh: true, Change: pollingOn("7"), Findings: "poll-thread-pinned!"},
		"it has come to one that they have":      {Change: pollingOn("7"), Findings: "cpus-promised-twice"},
		"it is on one of the pods'":              {IsFresh: true, Change: pollingOn("1"), Findings: "cpus-promised-twice"},
		"its threads cannot be read":             {IsFresh: true, Change: func(n *partrig.Node) { pollingOn("8")(n); n.Hide("/proc/301/task") }, Findings: "tasks-unknown!"},
		"a thread of that name polls no one CPU": {IsFresh: true, Change: pollingOn("0-15")},
	})
}

// TestPlanForAPool has a switch that polls on CPUs 3 and 7, which are on different NUMA nodes.
func TestPlanForAPool(t *testing.T) {
	var s *fakenode.Switch
	pool := func(cpus string) func(*partrig.Node) {
		return func(n *partrig.Node) {
			rest := func(all string) string { return layout.CPUs(all).Difference(layout.CPUs(cpus)).String() }
			n.SetPools(fmt.Sprintf(`{"platform": "0,8", "default": %q, "vm": %q, "pmd": %q}`, rest("1-3,9-11"), rest("4-7,12-15"), cpus))
		}
	}
	with := func(cpus string, change func(*partrig.Node)) func(*partrig.Node) {
		return func(n *partrig.Node) { pool(cpus)(n); change(n) }
	}
	port := func(node int, pins map[int]int) func(*partrig.Node) {
		return func(*partrig.Node) { s.PortList = []ovs.Port{{Name: "nic", Node: node, Pins: pins}} }
	}
	silent := func(*partrig.Node) { s.Before = func(string) error { return syscall.ECONNREFUSED } }
	const toSix, back = "swap +6 -0-2,4-5,7-15", "repair -0-2,4-6,8-15"
	partrig.Table(t, func(n *partrig.Node) plan.Part[vswitch.Record] {
		n.AddNUMANode()
		s = n.StartSwitch("88")
		pool("3,7")(n)
		return &vswitch.Part{Switch: s}
	}, map[string]partrig.Case{
		"the mask is the pool already":    {IsFresh: true},
		"it swaps with guests":            {Change: pool("3,6"), Steps: toSix},
		"it swaps with pods":              {Change: pool("2,7"), Steps: "swap +2 -0-1,3-6,8-15"},
		"it grows from pods":              {Change: pool("2-3,7"), Steps: "grow +2 -0-1,4-6,8-15", Findings: "ports-restart!"},
		"it shrinks":                      {Change: pool("7"), Steps: "swap -0-6,8-15", Findings: "ports-restart!"},
		"its CPUs are offline":            {Change: func(n *partrig.Node) { n.SetOnline("0-2,4-6,8-15") }, Findings: "mask-unfit!"},
		"a queue is pinned to the old":    {Change: with("3,6", port(-1, map[int]int{0: 7})), Steps: toSix, Findings: "mask-unfit!"},
		"or to one that stays":            {Change: with("3,6", port(-1, map[int]int{0: 3})), Steps: toSix},
		"only an isolated thread is left": {Change: with("7", port(-1, map[int]int{0: 7})), Steps: "swap -0-6,8-15", Findings: "mask-unfit! ports-restart!"},
		"a port's node keeps a thread":    {Change: with("3,6", port(1, nil)), Steps: toSix},
		"or it does not":                  {Change: with("6-7", port(0, nil)), Steps: "swap +6 -0-5,8-15", Findings: "mask-unfit!"},
		"the CPU is outside its cpuset": {
			Change: with("3,6", func(n *partrig.Node) { n.Write("/sys/fs/cgroup/pinned.slice/cpuset.cpus.effective", "0-3,7") }), Steps: toSix, Findings: "mask-unfit!",
		},
		"the mask is lost":             {Change: func(*partrig.Node) { s.Set("") }, Steps: back},
		"someone has set another":      {Change: func(*partrig.Node) { s.Set("0x84") }, Steps: back},
		"with more threads":            {Change: func(*partrig.Node) { s.Set("0x8c") }, Findings: "ports-restart!"},
		"it is silent":                 {Change: silent, Findings: "switch-silent"},
		"it is silent, and is to move": {Change: with("3,6", silent), Findings: "switch-silent!"},
		"revert has nothing to undo":   {IsRevert: true},
	})
}
