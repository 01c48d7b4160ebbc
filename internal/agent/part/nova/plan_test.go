package nova_test

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

const file = "/etc/nova/nova.conf.d/90-cpu-pools.conf"

func subject(n *partrig.Node) plan.Part[nova.Record] {
	n.Settings["nova-config"] = file
	n.Write("/etc/libvirt/qemu/networks/default.xml", "")
	return &nova.Part{Systemd: n.Systemd}
}

func TestContract(t *testing.T) { partrig.Contract(t, subject, "/etc/libvirt/qemu", "/proc") }

func widenBeside(g fakenode.Guest) func(*partrig.Node) {
	return func(n *partrig.Node) {
		n.Libvirt.Build(g)
		partrig.Widen(n)
	}
}

func TestPlan(t *testing.T) {
	partrig.Table(t, subject, map[string]partrig.Case{
		"Nova gets its first sets":    {IsFresh: true, Steps: "grow +4-7,12-15"},
		"it has them":                 {},
		"revert":                      {IsRevert: true, Steps: "grow"},
		"it is not managed":           {IsFresh: true, Change: func(n *partrig.Node) { delete(n.Settings, "nova-config") }},
		"it is no longer managed":     {Change: func(n *partrig.Node) { n.Settings["nova-config"], n.Settings["nova"] = "", "false" }, Findings: "nova-unmanaged"},
		"its file is no longer named": {Change: func(n *partrig.Node) { delete(n.Settings, "nova-config") }},
		"its file is gone":            {Change: func(n *partrig.Node) { n.Remove(file) }, Steps: "repair"},
		"no nova-compute has run":     {Change: partrig.Widen, Steps: "shrink in turn -4,12"},
		"a guest is elsewhere":        {Change: widenBeside(fakenode.Guest{Pins: []int{5}}), Steps: "shrink in turn"},
		"a guest is on the core":      {Change: widenBeside(fakenode.Guest{Pins: []int{4}}), Steps: "shrink in turn", Findings: "guest-pinned!"},
		"even one that is shut off":   {Change: widenBeside(fakenode.Guest{Pins: []int{4}, IsOff: true}), Steps: "shrink in turn", Findings: "guest-pinned!"},
		"a guest's threads are unreadable": {
			Change: func(n *partrig.Node) { widenBeside(fakenode.Guest{Pins: []int{5}})(n); n.Hide("/proc/10010/task") },
			Steps:  "shrink in turn", Findings: "guests-unknown!",
		},
		"a core changes places with one of the pods'": {
			Change: func(n *partrig.Node) {
				n.SetPools(`{"platform": "0,8", "default": "2-4,10-12", "vm": "1,5-7,9,13-15"}`)
			},
			Steps: "shrink in turn -4,12; grow +1,9",
		},
	})
}
