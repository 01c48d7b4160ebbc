//go:build integration

package agent

import (
	"fmt"
	"os/exec"
	"path"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	// reservedMemory leaves pods their 16 GiB of 64, beside the eviction threshold.
	reservedMemory = "49052Mi"
	reserved       = kubeletcfg.Header + "systemReserved:\n  cpu: \"10\"\n  memory: \"" + reservedMemory + "\"\n"
)

// turnAllOn asks for the three fences, a memory split and Nova's sets, and gives the host what those need.
func turnAllOn(h fakenode.Host, m fakenode.Machine, cpus int) {
	const interrupts = 64
	all := fmt.Sprintf("0-%d", cpus-1)
	h.Write(config.DefaultPath, "fence: [pods, host, irq]\nnova: true\nmemory: {platform: 8Gi, default: 16Gi, vm: rest}\n")
	h.SetRAM(fakenode.RAM{Total: 64 * ram.GiB, Nodes: m.Sockets * m.NodesPerSocket})
	h.Write("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory\n")
	showCPUs(h, "/", all)
	showCPUs(h, "/kubepods.slice", all)
	h.BootInterrupts(layout.CPUs(all))
	for number := range interrupts {
		h.AddInterrupt(number, fmt.Sprint("eth0-", number), "")
	}
}

func showCPUs(h fakenode.Host, group, cpus string) {
	h.Write(path.Join("/sys/fs/cgroup", group, "cpuset.cpus.effective"), cpus+"\n")
}

// settledNode returns a host with 100 pods, nova-compute and 4 pinned guests, on which all that
// turnAllOn asks for is in effect. It also returns the flags that connect the agent to its Node.
func settledNode(b *testing.B, options controlplane.Options) (fakenode.Host, []string) {
	const forPods, forHost, forGuests = "1-3,9-11", "0-3,8-11", "4-7,12-15"
	c, h := cluster{controlplane.Start(b, options), b}, newHost(b, reserved)
	c.addNode("n1")
	c.patchStatus("n1", `{"capacity": {"memory": "64Gi"}, "allocatable": {"cpu": "6", "memory": "16Gi"}}`)
	fakenode.NewSystemd(h, "kubelet.service").StartKubelet()
	h.Write(config.DefaultFacts, `{"platform": {"set": [0, 8]}, "caas_default": {"set": [1, 2, 3, 9, 10, 11]}, "vm": {"set": [4, 5, 6, 7, 12, 13, 14, 15]}}`)
	turnAllOn(h, fakenode.R, 16)
	showCPUs(h, "/system.slice", forHost)
	runPod := func(number int, p fakenode.Process) {
		p.PID, p.CPUs, p.Cgroup = 1000+number, forPods, fakenode.PodCgroup(fmt.Sprintf("%08d-0000-0000-0000-000000000000", number))
		h.Spawn(p)
		showCPUs(h, path.Dir(p.Cgroup), forPods)
	}
	for i := range 100 {
		runPod(i, fakenode.Process{Argv: []string{"web"}})
	}
	h.Write("/proc/1100/root/etc/nova/nova.conf", "[DEFAULT]\nram_allocation_ratio = 1.0\n")
	h.Write("/proc/1100/root/etc/nova/nova.conf.d/"+nodeapi.NovaMemoryFile, nodeapi.NovaMemory{ReservedMB: 24 << 10}.Conf())
	runPod(100, fakenode.Process{
		Argv: []string{"python3", "/usr/bin/nova-compute"},
		Env:  []string{"OS_COMPUTE__CPU_DEDICATED_SET=" + forGuests, "OS_COMPUTE__CPU_SHARED_SET="},
	})
	guests := fakenode.NewLibvirt(h)
	for cpu := 4; cpu < 8; cpu++ {
		guests.Build(fakenode.Guest{Pins: []int{cpu, cpu + 8}, Memory: 4 * ram.GiB})
	}

	flags := []string{"--host-root", h.Root, "--kubeconfig", c.NodeKubeconfig(b, "n1"), "--node-name", "n1"}
	bench.Run(b, exec.Command(binary(b), append([]string{"apply"}, flags...)...))
	node := c.node()
	report := nodeapi.ParseReport(node.Annotations)
	if report.State != nodeapi.Applied || report.Isolation != "pods,host,irq" || len(report.Warnings) > 0 || report.Handover.Step != "" ||
		!strings.Contains(node.Annotations[nodeapi.NovaAnnotation], "reservedHostMemoryMB") {
		b.Fatalf("not all is in effect: %v", node.Annotations)
	}
	return h, flags
}
