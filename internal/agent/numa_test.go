package agent_test

import (
	"fmt"
	"path"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	// Under splitSmall, pods have all of their CPUs on NUMA node 0. These are 20Gi and 4Gi.
	cellsSmall = "node:0,size:4,count:5242880 node:1,size:4,count:1048576"
	libvirtPID = 700
)

// runCells is runSplit on a machine with two NUMA nodes.
func runCells(t *testing.T, name string, forms []form, test func(*testing.T, *novaRig)) {
	t.Helper()
	runNova(t, name, forms, func(t *testing.T, n *novaRig) {
		n.AddNUMANode()
		n.Write(fakenode.NovaConf, sitesRatio)
		n.install(fakenode.RAM{Total: 64 * ram.GiB, Nodes: 2})
		n.compute.Stop()
		n.compute.Starts = 100
		n.restartCompute()
		test(t, n)
	})
}

func withCells(m nodeapi.NovaMemory, cells string) nodeapi.NovaMemory {
	m.ReservedCells = cells
	return m
}

func TestTheSplitOnEachNUMANode(t *testing.T) {
	units := []form{unitAuto}
	runCells(t, "it reaches Nova, and follows the pods' CPUs in the same restart", automatic, func(_ *testing.T, n *novaRig) {
		n.must(n.resplit(splitSmall))
		n.wantSplit(16*ram.GiB, withCells(reserveSmall, cellsSmall))
		n.wantState(nodeapi.Applied)
		n.wantRestarts(1, 1)

		n.must(n.edit(poolsLessDedicated))
		n.wantSplit(16*ram.GiB, withCells(reserveSmall, "node:0,size:4,count:4194304 node:1,size:4,count:2097152"))
		n.wantRestarts(2, 2)
		n.must(n.edit(poolsBoth))
		n.wantSplit(16*ram.GiB, withCells(reserveSmall, cellsSmall))
		n.wantRestarts(3, 3)
	})
	runCells(t, "a node's size may wobble from boot to boot", units, func(_ *testing.T, n *novaRig) {
		n.must(n.resplit("memory: {platform: 8Gi, default: 40Gi, vm: rest}"))
		for node, size := range []ram.Bytes{32*ram.GiB - 50*ram.MiB, 32*ram.GiB + 50*ram.MiB} {
			n.Write(fmt.Sprintf("/sys/devices/system/node/node%d/meminfo", node), fmt.Sprintf("Node %d MemTotal: %d kB\n", node, size/ram.KiB))
		}
		n.must(n.again())
		n.wantRestarts(1, 1)
	})
	runCells(t, "it is worth no restart by itself, and comes with the next change", units, func(_ *testing.T, n *novaRig) {
		n.SetRAM(fakenode.RAM{Total: 64 * ram.GiB})
		n.Remove("/sys/devices/system/node/node1/meminfo")
		n.must(n.resplit(splitSmall))
		n.wantSplit(16*ram.GiB, reserveSmall)

		n.SetRAM(fakenode.RAM{Total: 64 * ram.GiB, Nodes: 2})
		n.wantFinding(n.must(n.again()), "memory-promised-twice", "each NUMA node", cellsSmall)
		n.wantState(nodeapi.Pending)
		n.wantRestarts(1, 1)
		n.must(n.resplit("memory: {platform: 8194Mi, default: 16Gi, vm: rest}"))
		n.wantState(nodeapi.Applied)
	})
	runCells(t, "the site's own line stays if it keeps more", units, func(_ *testing.T, n *novaRig) {
		n.Write(fakenode.NovaConf, sitesRatio+"reserved_huge_pages = node:0,size:4,count:1\nreserved_huge_pages = node:1,size:4,count:2000000\n")
		n.must(n.resplit(splitSmall))
		n.wantSplit(16*ram.GiB, withCells(reserveSmall, "node:0,size:4,count:5242880 node:1,size:4,count:2000000"))
		n.wantState(nodeapi.Applied)
	})
	runCells(t, "a later file may not lower it", units, func(_ *testing.T, n *novaRig) {
		n.Write("/etc/nova/nova.conf.d/99.conf", "[DEFAULT]\nreserved_huge_pages = node:1,size:4,count:1\n")
		n.Write(config.DefaultPath, splitSmall)
		n.refuse("nova-conflict", []string{"reserved_huge_pages from /etc/nova/nova.conf.d/99.conf"}, n.settings...)
	})
	runCells(t, "a written split does not take what bound guests have", units, func(_ *testing.T, n *novaRig) {
		n.must(n.resplit(splitSmall))
		g := n.libvirt.Build(fakenode.Guest{Pins: []int{5}, Node: new(1), Memory: 26 * ram.GiB, IsOff: true})
		n.Write(config.DefaultFacts, poolsLessDedicated)
		n.refuse("guests-do-not-fit", []string{"26Gi are bound to NUMA node 1, on which the memory split leaves them 24Gi", g.UUID()}, n.settings...)
	})
	runCells(t, "one that nobody wrote goes ahead, and says so", units, func(_ *testing.T, n *novaRig) {
		n.libvirt.Build(fakenode.Guest{Pins: []int{5}, Node: new(1), Memory: 32 * ram.GiB})
		n.wantFinding(n.must(n.edit(poolsLessDedicated)), "memory-promised-twice", "bound to NUMA node 1")
		n.wantSets(setsLessDedicated)
		n.wantState(nodeapi.Pending)
	})
	runCells(t, "so does a node whose guests have outgrown their share", units, func(_ *testing.T, n *novaRig) {
		n.must(n.resplit(splitSmall))
		n.libvirt.Build(fakenode.Guest{Pins: []int{5}, Node: new(1), Memory: 29 * ram.GiB})
		n.wantFinding(n.must(n.again()), "memory-promised-twice", "bound to NUMA node 1")
	})
}

func TestWhatASplitAllowsFor(t *testing.T) {
	units := []form{unitAuto}
	runSplit(t, "huge pages that the site keeps in Nova's config", units, splitSmall, func(_ *testing.T, n *novaRig) {
		n.meanwhile = nil
		n.Write(fakenode.NovaConf, sitesRatio+"reserved_huge_pages = node:0,size:1GB,count:3\nreserved_huge_pages = node:0,size:2048,count:9\n")
		n.install(fakenode.RAM{Total: total, PagesPerNode: 8})
		n.must(n.again())
		kept := nodeapi.NovaMemory{ReservedMB: 27 << 10, ReservedPages: "node:0,size:1048576,count:3"}
		n.wantSplit(16*ram.GiB, kept)
		n.wantState(nodeapi.Applied)

		n.compute.Stop()
		n.Remove(fakenode.NovaConf)
		n.again()
		if got := n.compute.OfferedMemory(); got.ReservedPages != kept.ReservedPages {
			n.t.Errorf("while nova-compute is down, Nova is offered %v", got)
		}
	})
	runSplit(t, "QEMU's overhead", units, "memory: {platform: 256Mi, default: 16Gi, vm: rest}", func(_ *testing.T, n *novaRig) {
		n.meanwhile = nil
		n.libvirt.Build(fakenode.Guest{Pins: []int{4}, Memory: ram.GiB})
		n.wantNoFinding(n.must(n.again()), "memory-split")
		n.libvirt.Build(fakenode.Guest{Pins: []int{5}, Memory: 16 * ram.GiB})
		n.wantFinding(n.must(n.again()), "memory-split", "QEMU needs about 176Mi")
	})
	runNova(t, "memory in files is no RAM", units, func(t *testing.T, n *novaRig) {
		n.Write(fakenode.NovaConf, sitesRatio+"[libvirt]\nfile_backed_memory = 524288\n")
		n.libvirt.Build(fakenode.Guest{Floats: layout.CPUs(setsBoth.Shared), Memory: 100 * ram.GiB})
		n.install(fakenode.RAM{Total: total})
		if result := n.must(n.again()); result.Layout.Memory != nil {
			t.Errorf("the agent has worked out %+v", result.Layout.Memory)
		}
		n.wantState(nodeapi.Applied)
		n.wantFinding(n.must(n.resplit(splitSmall)), "memory-promised-twice", "file_backed_memory")
		n.wantSplit(16*ram.GiB, nodeapi.NovaMemory{})
	})
}

// startLibvirt starts one that has its pod's score.
func (n *novaRig) startLibvirt(pid int) {
	n.Spawn(fakenode.Process{PID: pid, Cgroup: "/osh-libvirt", Argv: []string{"libvirtd"}, CPUs: "0"})
	n.SetOOMScore(pid, 1000)
}

func (n *novaRig) wantScores(want string, pids ...int) {
	n.t.Helper()
	for _, pid := range pids {
		if got := n.OOMScore(pid); got != want {
			n.t.Errorf("PID %d has the score %s, want %s", pid, got, want)
		}
	}
}

func (n *novaRig) auditKinds() (kinds []string) {
	planned := n.agent(n.settings...).Plan(n.t.Context())
	report := n.agent(n.settings...).Audit(n.t.Context(), planned.Topology, planned.Layout)
	for _, b := range report.Breaches {
		kinds = append(kinds, string(b.Kind)+"!")
	}
	for _, b := range report.Notes {
		kinds = append(kinds, string(b.Kind))
	}
	return kinds
}

func TestAPodDiesBeforeAGuest(t *testing.T) {
	units := []form{unitAuto}
	exposed := func(n *novaRig) *fakenode.Guest {
		g := n.libvirt.Build(fakenode.Guest{Pins: []int{5}, Node: new(1), Memory: 24 * ram.GiB})
		n.startLibvirt(libvirtPID)
		n.SetOOMScore(g.PID(), 1000)
		return g
	}
	wantAudit := func(n *novaRig, kind string, want bool) {
		n.t.Helper()
		if kinds := n.auditKinds(); slices.Contains(kinds, kind) != want {
			n.t.Errorf("the audit finds %v", kinds)
		}
	}
	runCells(t, "by default, until revert", units, func(t *testing.T, n *novaRig) {
		g := exposed(n)
		wantAudit(n, "guest-dies-first!", true)
		n.must(n.again())
		n.wantScores("0", libvirtPID, g.PID())
		wantAudit(n, "guest-dies-first!", false)
		n.must(n.agent(n.settings...).Revert(t.Context()))
		n.wantScores("1000", libvirtPID, g.PID())
	})
	runCells(t, "not under memory: off", units, func(_ *testing.T, n *novaRig) {
		g := exposed(n)
		n.must(n.resplit("memory: off"))
		n.wantScores("1000", libvirtPID, g.PID())
		wantAudit(n, "guest-dies-first", true)
	})
	runCells(t, "a daemon follows libvirt's restart, also while new input is refused", units, func(t *testing.T, n *novaRig) {
		exposed(n)
		daemon := n.agent(n.settings...)
		n.must(daemon.Apply(t.Context(), false))
		n.Write(config.DefaultFacts, "{")
		n.Kill(libvirtPID)
		daemon.Apply(t.Context(), false)

		time.Sleep(time.Second)
		n.startLibvirt(libvirtPID + 1)
		n.Write(census.RunningDir+"/driver.pid", "")
		daemon.Apply(t.Context(), false)
		n.wantScores("0", libvirtPID+1)
	})
	runCells(t, "a score that cannot be set holds nothing up", units, func(_ *testing.T, n *novaRig) {
		exposed(n)
		n.Memory.Refuses = func(name string) error { return map[string]error{"oom_score_adj": syscall.EACCES}[path.Base(name)] }
		n.wantFinding(n.must(n.resplit(splitSmall)), "guests-unprotected", "permission denied")
		n.wantMemory(16 * ram.GiB)
		n.wantState(nodeapi.Pending)
	})
	runCells(t, "audit names a guest that outweighs every pod, and a node that cannot hold its guests", units, func(_ *testing.T, n *novaRig) {
		g := exposed(n)
		n.Touch(g.PID(), 24*ram.GiB)
		n.must(n.again())
		n.runPod("web", ram.GiB)
		pod := 300 + len(n.cluster.PodList)
		n.Spawn(fakenode.Process{PID: pod, Cgroup: fakenode.PodCgroup(string(n.cluster.PodList[0].UID)), Argv: []string{"web"}, CPUs: "1"})
		n.SetOOMScore(pod, 700)
		wantAudit(n, "guest-outweighs-pods", true)
		n.SetOOMScore(pod, 800)
		wantAudit(n, "guest-outweighs-pods", false)

		wantAudit(n, "numa-node-overbooked!", false)
		n.libvirt.Build(fakenode.Guest{Pins: []int{4}, Node: new(1), Memory: 9 * ram.GiB, IsOff: true})
		wantAudit(n, "numa-node-overbooked!", true)
	})
}
