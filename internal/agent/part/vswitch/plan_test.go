package vswitch_test

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/vswitch"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

func subject(*partrig.Node) plan.Part[vswitch.Record] { return &vswitch.Part{} }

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
		"a thread of that name polls no one CPU": {IsFresh: true, Change: pollingOn("0-15")},
	})
}
