//go:build e2e

package node

import (
	"fmt"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// testDefaults gives a node only its pools. It has a pod that uses far more than it requests, and a nova-compute with sets of its own.
func testDefaults(t *testing.T, n node) {
	const ownSets = "[compute]\ncpu_dedicated_set = 6-7\n"
	files := brisk(plainConfig(t))
	files[config.DefaultPath] = lab.File{Data: []byte(settings + "observe: true\n")}
	files["/etc/nova/nova.conf"] = lab.File{Data: []byte(ownSets)}
	files["/etc/systemd/system/nova-compute.service"] = lab.File{Data: []byte(standInUnit)}
	n.start(t, files)
	n.Put(t, "/usr/bin/nova-compute", []byte("#!/bin/sh\nsleep infinity & wait\n"), 0o755)
	n.Run(t, "echo 64 >/proc/sys/vm/nr_hugepages; systemctl start nova-compute")
	hungry := n.StartPod(t, hungryPod())
	const isFull = "[ $(cat /sys/fs/cgroup/kubepods.slice/memory.current) -gt $((700 << 20)) ]"
	n.AwaitScript(t, isFull)
	wantLimit := func(t *testing.T) {
		const eviction = 100 * ram.MiB
		share := ram.Of(n.object(t).Status.Allocatable.Memory())
		n.AwaitScript(t, fmt.Sprintf("[ $(($(cat /sys/fs/cgroup/kubepods.slice/memory.max) >> 20)) = %d ]", (share+eviction)/ram.MiB))
	}

	step(t, "pods are fenced and memory is split", func(t *testing.T) {
		n.Put(t, config.DefaultPath, []byte(settings+"settle: 3s\n"), 0o644)
		n.await(t, nodeapi.Pending, "restart nova-compute", "4")
		n.Run(t, "systemctl restart nova-compute")
		n.awaitApplied(t, "4")
		n.wantCPUs(t, "find /sys/fs/cgroup/kubepods.slice -name cgroup.procs -exec cat {} +", "2-5")
		wantContains(t, n.Run(t, "cat /etc/nova/nova.conf.d/90-cpu-pools.conf"), "reserved_host_memory_mb", "ram_allocation_ratio = 1.0")
		wantLimit(t)
	})
	step(t, "the limit is lowered again after a restart of kubelet, and nothing was killed", func(t *testing.T) {
		n.Run(t, "systemctl restart kubelet")
		n.WaitReady(t)
		n.awaitRounds(t)
		wantLimit(t)
		n.wantUndisturbed(t, hungry)
		n.Run(t, isFull)
		n.Run(t, "grep -x 'oom_kill 0' /sys/fs/cgroup/kubepods.slice/memory.events")
	})
	n.Run(t, "systemctl stop nova-compute")
}
