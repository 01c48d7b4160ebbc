package irq_test

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/irq"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

const nic = "/proc/irq/30/smp_affinity_list"

func subject(n *partrig.Node) plan.Part[irq.Record] {
	n.Settings["fence"] = "irq"
	return irq.Part{}
}

func TestContract(t *testing.T) { partrig.Contract(t, subject, "/proc/irq", nic) }

func TestPlan(t *testing.T) {
	partrig.Table(t, subject, map[string]partrig.Case{
		"it goes on":             {IsFresh: true, Steps: "grow -4-7,12-15"},
		"it is in place":         {},
		"it is not asked for":    {IsFresh: true, Change: func(n *partrig.Node) { delete(n.Settings, "fence") }},
		"it is no longer wanted": {Change: func(n *partrig.Node) { delete(n.Settings, "fence") }, Steps: "grow -0-15"},
		"revert":                 {IsRevert: true, Steps: "grow -0-15"},
		"it follows the pools":   {Change: partrig.Widen, Steps: "grow +4,12 -5-7,13-15"},
		"it does without a CPU that a rival has": {
			Change: func(n *partrig.Node) {
				n.SetPools(`{"platform": "0,4,8,12", "default": "1-3,9-11", "vm": "5-7,13-15"}`)
				n.Rivals = []plan.Claim{{CPUs: layout.CPUs("4")}}
			},
			Steps: "grow +12 -4-7,13-15",
		},
		"an interrupt has strayed":   {Change: func(n *partrig.Node) { n.Write(nic, "5\n") }, Steps: "repair -4-7,12-15"},
		"a guest's device may stray": {Change: func(n *partrig.Node) { n.AddInterrupt(31, "vfio-msix", "5") }},
		"an interrupt is unreadable": {Change: func(n *partrig.Node) { n.Hide(nic) }, Findings: "file-unreadable!"},
		"irqbalance has no socket": {
			IsFresh: true, Change: func(n *partrig.Node) { n.Spawn(fakenode.Process{PID: 9, Argv: []string{"irqbalance"}}) },
			Steps: "grow -4-7,12-15", Findings: "irqbalance-unreachable!",
		},
		"there may be an irqbalance": {
			IsFresh: true, Change: func(n *partrig.Node) { n.Hide("/proc/1/comm") }, Steps: "grow -4-7,12-15", Findings: "tasks-unknown!",
		},
	})
}
