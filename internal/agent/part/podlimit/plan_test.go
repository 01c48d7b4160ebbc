package podlimit_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/podlimit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/partrig"
)

func subject(n *partrig.Node) plan.Part[podlimit.Record] {
	n.SetRAM(fakenode.RAM{Total: 64 * ram.GiB, PagesPerNode: 16})
	n.Write(config.DefaultPath, "memory: {platform: 8Gi, default: 16Gi, vm: rest}")
	n.Write(fakenode.KubeletConfig, kubeletcfg.Header+"systemReserved: {memory: 32668Mi}\n")
	n.UseMemory(census.PodsSlice, ram.GiB)
	time.Sleep(time.Second)
	n.Systemd.StartKubelet()
	return podlimit.Part{Systemd: n.Systemd}
}

func TestContract(t *testing.T) { partrig.Contract(t, subject) }

func TestPlan(t *testing.T) {
	const limit = "/sys/fs/cgroup/kubepods.slice/memory.max"
	reopenUnder := func(used ram.Bytes) func(*partrig.Node) {
		return func(n *partrig.Node) {
			n.Systemd.StartKubelet()
			n.UseMemory(census.PodsSlice, used)
		}
	}
	charging := func(pages ram.Bytes) func(*partrig.Node) {
		return func(n *partrig.Node) {
			n.Write(config.DefaultPath, n.Read(config.DefaultPath)+"\nhugePages: {default: {size: 1Gi, perNode: 2}}")
			n.Write("/proc/1/mountinfo", "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,memory_hugetlb_accounting\n")
			n.Write("/sys/fs/cgroup/kubepods.slice/memory.stat", fmt.Sprintln("hugetlb", int64(pages)))
		}
	}
	partrig.Table(t, subject, map[string]partrig.Case{
		"the limit has the huge pages in it":     {IsFresh: true, Steps: "grow"},
		"it is set":                              {},
		"revert":                                 {IsRevert: true, Steps: "grow"},
		"there are no huge pages":                {IsFresh: true, Change: func(n *partrig.Node) { n.SetRAM(fakenode.RAM{Total: 64 * ram.GiB}) }},
		"kubelet has opened it again":            {Change: reopenUnder(ram.GiB), Steps: "repair"},
		"and pods have grown meanwhile":          {Change: reopenUnder(20 * ram.GiB), Steps: "repair", Findings: "memory-promised-twice"},
		"the kernel charges pods for huge pages": {Change: charging(0), Steps: "grow"},
		"and they hold more than theirs":         {Change: charging(19 * ram.GiB), Steps: "repair", Findings: "memory-promised-twice"},
		"it cannot be read":                      {Change: func(n *partrig.Node) { n.Hide(limit) }, Findings: "memory-promised-twice"},
		"the pods have no slice":                 {IsFresh: true, Change: func(n *partrig.Node) { n.Remove(limit) }, Findings: "memory-promised-twice"},
	})
}
