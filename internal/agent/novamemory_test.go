package agent_test

import (
	"fmt"
	"regexp"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestMemoryMovesBetweenPodsAndNova(t *testing.T) {
	runSplit(t, "there and back", automatic, splitSmall, func(_ *testing.T, n *novaRig) {
		n.must(n.resplit(splitLarge))
		n.wantSplit(24*ram.GiB, reserveLarge)
		n.wantRestarts(1, 1)
		n.must(n.resplit(splitSmall))
		n.wantSplit(16*ram.GiB, reserveSmall)
		n.wantRestarts(2, 2)
		n.wantDone(setsBoth, "6")
	})
	runSplit(t, "with CPUs that go the same way", automatic, splitSmall, func(_ *testing.T, n *novaRig) {
		n.Write(config.DefaultFacts, poolsLessDedicated)
		n.must(n.resplit(splitLarge))
		n.wantSplit(24*ram.GiB, reserveLarge)
		n.wantDone(setsLessDedicated, "8")
		n.wantRestarts(1, 1)
	})
	runSplit(t, "with CPUs that go the other way", automatic, splitLarge, func(_ *testing.T, n *novaRig) {
		n.Write(config.DefaultFacts, poolsLessDedicated)
		n.must(n.resplit(splitSmall))
		n.wantSplit(16*ram.GiB, reserveSmall)
		n.wantDone(setsLessDedicated, "8")
		n.wantRestarts(1, 2)
	})
	runSplit(t, "the plan shows all of it", automatic, splitSmall, func(t *testing.T, n *novaRig) {
		n.Write(config.DefaultPath, splitLarge)
		got := fmt.Sprint(n.must(n.agent(n.settings...).Plan(t.Context())).Steps)
		if !regexp.MustCompile(`limit Nova to 32Gi.*restart nova-compute.*restart kubelet.*memory 24Gi`).MatchString(got) {
			t.Errorf("the steps are %s", got)
		}
	})
	runSplit(t, "pods wait for a restart by hand", []form{unitByHand, podByHand}, splitSmall, func(_ *testing.T, n *novaRig) {
		result := n.resplit(splitLarge)
		n.wantFinding(result, "nova-holds-memory", "may still offer")
		n.wantFinding(result, "nova-restart-due", "memory settings")
		n.wantMemory(16 * ram.GiB)
		n.restartCompute()
		n.must(n.again())
		n.wantSplit(24*ram.GiB, reserveLarge)
	})
	runSplit(t, "Nova waits for a restart of kubelet by hand", []form{unitAuto}, splitLarge, func(_ *testing.T, n *novaRig) {
		n.settings = append(n.settings, "restart=never")
		n.resplit(splitSmall)
		n.wantSplit(24*ram.GiB, reserveLarge)
		time.Sleep(time.Second)
		n.restartWith(n.Read(mainFile))
		n.must(n.again())
		n.wantSplit(16*ram.GiB, reserveSmall)
	})
	runSplit(t, "a nova-compute that does not come back gets its old settings", automatic, splitSmall, func(_ *testing.T, n *novaRig) {
		n.compute.DiesOfMemory = func(m nodeapi.NovaMemory) bool { return m == reserveLarge }
		n.wantFinding(n.resplit(splitLarge), "nova-rolled-back")
		n.wantSplit(16*ram.GiB, reserveSmall)
		n.wantHalt("reserved_host_memory_mb 32768")
	})
	runSplit(t, "so does one whose kubelet fails", automatic, splitSmall, func(_ *testing.T, n *novaRig) {
		old := n.systemd.Config.Digest()
		n.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return c.Digest() != old }
		n.wantFinding(n.resplit(splitLarge), "rolled-back")
		n.again()
		if n.compute.OfferedMemory() != reserveSmall {
			n.t.Errorf("Nova is left with %v", n.compute.OfferedMemory())
		}
	})
	runSplit(t, "a few kB after a boot restart nothing", automatic, splitSmall, func(_ *testing.T, n *novaRig) {
		n.SetRAM(fakenode.RAM{Total: total - 700*ram.KiB})
		n.must(n.again())
		n.wantRestarts(0, 0)
		n.must(n.resplit(splitLarge))
		n.wantSplit(24*ram.GiB, reserveLarge)
	})
	runSplit(t, "the split is taken away", automatic, splitSmall, func(_ *testing.T, n *novaRig) {
		n.meanwhile = nil
		n.must(n.resplit("memory: off"))
		n.wantSplit(total-100*ram.MiB, nodeapi.NovaMemory{})
		n.wantRestarts(1, 1)
	})
	runSplit(t, "huge pages", automatic, splitSmall, func(_ *testing.T, n *novaRig) {
		n.meanwhile = nil
		n.SetRAM(fakenode.RAM{Total: total, PagesPerNode: 16})
		n.must(n.resplit(splitSmall + "\nhugePages: {dpdk: {size: 1Gi, perNode: 2}, default: {size: 1Gi, perNode: 1}}"))
		n.wantSplit(16*ram.GiB, nodeapi.NovaMemory{ReservedMB: 27 << 10, ReservedPages: "node:0,size:1048576,count:3"})
		n.wantRestarts(1, 1)
		n.must(n.again())
		n.wantRestarts(1, 1)
	})
	for _, shares := range []string{splitSmall, "memory: {platform: 8Gi, default: rest, vm: 16Gi}"} {
		runSplit(t, "Nova counts new huge pages: "+shares, automatic, shares, func(_ *testing.T, n *novaRig) {
			n.meanwhile = nil
			n.SetRAM(fakenode.RAM{Total: total, PagesPerNode: 16})
			n.must(n.again())
			n.must(n.again())
			n.wantRestarts(1, 1)
			n.wantDone(setsBoth, "6")
		})
	}
	runNova(t, "a reserve that was set by hand stays until pods have shrunk", []form{unitAuto}, func(_ *testing.T, n *novaRig) {
		n.Write("/etc/nova/nova.conf", sitesRatio+"reserved_host_memory_mb = 49152\n")
		n.Write(mainFile, n.Read(mainFile)+"  memory: 24Gi\n")
		n.install(fakenode.RAM{Total: total})
		n.must(n.resplit("memory: off"))
		n.meanwhile = n.checkPromises
		n.must(n.resplit(splitSmall))
		n.wantSplit(16*ram.GiB, reserveSmall)
	})
}

func TestGuestsKeepTheirMemory(t *testing.T) {
	runSplit(t, "those that are shut off too", []form{unitAuto}, splitSmall, func(_ *testing.T, n *novaRig) {
		n.libvirt.Build(fakenode.Guest{Pins: []int{4}, Memory: 16 * ram.GiB})
		off := n.libvirt.Build(fakenode.Guest{Pins: []int{5}, Memory: 20 * ram.GiB, IsOff: true})
		n.Write(config.DefaultPath, splitLarge)
		n.refuse("guests-do-not-fit", []string{"36Gi of ordinary memory", "leave them 32Gi", off.UUID() + `" (20Gi, shut off, `}, n.settings...)
		n.libvirt.Delete(off)
		n.must(n.again())
	})
	runSplit(t, "one that is built before nova-compute restarts", automatic, splitSmall, func(_ *testing.T, n *novaRig) {
		var late *fakenode.Guest
		n.meanwhile = func() {
			if late == nil && n.compute.OfferedMemory() == reserveLarge {
				late = n.libvirt.Build(fakenode.Guest{Pins: []int{4}, Memory: 36 * ram.GiB})
			}
		}
		n.wantFinding(n.resplit(splitLarge), "nova-holds-memory", "guests have 36Gi")
		n.wantMemory(16 * ram.GiB)
		n.wantIdle()
		n.libvirt.Delete(late)
		n.must(n.again())
		n.wantSplit(24*ram.GiB, reserveLarge)
	})
	runSplit(t, "and their huge pages", []form{unitAuto}, splitSmall, func(_ *testing.T, n *novaRig) {
		n.SetRAM(fakenode.RAM{Total: total, PagesPerNode: 16})
		n.must(n.again())
		n.libvirt.Build(fakenode.Guest{Pins: []int{4}, Memory: 15 * ram.GiB, HasPages: true})
		n.Write(config.DefaultPath, splitSmall+"\nhugePages: {dpdk: {size: 1Gi, perNode: 2}}")
		n.refuse("guests-do-not-fit", []string{"15 pages of 1Gi on NUMA node 0", "leave them 14"}, n.settings...)
	})
	runSplit(t, "guests that cannot be read", []form{unitAuto}, splitSmall, func(_ *testing.T, n *novaRig) {
		n.Write(n.libvirt.Dir+"/instance-1.xml", "<domain><memory unit='sacks'>1</memory></domain>")
		n.Write(config.DefaultPath, splitLarge)
		n.refuse("guests-unknown", []string{"how much memory"}, n.settings...)
	})
	runMemory(t, "where the agent does not manage Nova", func(_ *testing.T, r *rig) {
		r.startNova()
		r.wantFinding(r.must(r.split(splitSmall+"\nnova: false")), "memory-promised-twice", "reserved_host_memory_mb 24576")
		fakenode.NewLibvirt(r.Host).Build(fakenode.Guest{Pins: []int{4}, Memory: 36 * ram.GiB})
		r.Write(config.DefaultPath, splitLarge+"\nnova: false")
		r.refuse("guests-do-not-fit", nil)
	})
}

func TestWhatUndoesASplitInNova(t *testing.T) {
	runSplit(t, "a pod that gets no memory settings", []form{podAuto}, splitSmall, func(_ *testing.T, n *novaRig) {
		n.meanwhile, n.compute.LacksMemoryFile = nil, true
		n.restartCompute()
		n.wantFinding(n.must(n.again()), "memory-promised-twice", "novaMemory")
		n.wantFinding(n.resplit(splitLarge), "nova-holds-memory", "does not get")
		n.wantMemory(16 * ram.GiB)
		n.wantRestarts(0, 1)
		n.wantIdle()
	})
	runSplit(t, "a pod whose file changed under it", []form{podByHand}, splitSmall, func(_ *testing.T, n *novaRig) {
		n.resplit(splitLarge)
		n.Write(fmt.Sprintf("/proc/%d/root/etc/nova/nova.conf.d/%s", n.compute.PID(), nodeapi.NovaMemoryFile), reserveLarge.Conf())
		n.wantFinding(n.again(), "nova-holds-memory")
		// An agent that sees the process for the first time goes by the file's age.
		n.setRecord("parts.nova.computes", "[]")
		n.wantFinding(n.again(), "nova-restart-due")
		n.wantState(nodeapi.Pending)
		n.wantMemory(16 * ram.GiB)
	})
	runSplit(t, "a ratio above 1", []form{unitAuto}, splitSmall, func(_ *testing.T, n *novaRig) {
		n.Write(fakenode.NovaConf, "[DEFAULT]\nram_allocation_ratio = 0.9\n")
		n.must(n.again())
		n.wantSplit(16*ram.GiB, reserveSmall)
		n.Write(fakenode.NovaConf, "[DEFAULT]\nram_allocation_ratio = 1.5\n")
		n.restartCompute()
		n.must(n.again())
		n.wantSplit(16*ram.GiB, nodeapi.NovaMemory{ReservedMB: reserveSmall.ReservedMB, CapsRatio: true})
	})
	runSplit(t, "a later file", []form{unitAuto}, splitSmall, func(_ *testing.T, n *novaRig) {
		n.Write("/etc/nova/nova.conf.d/99-site.conf", "[DEFAULT]\nreserved_host_memory_mb = 512\n")
		n.Write(config.DefaultPath, splitLarge)
		n.refuse("nova-conflict", []string{"reserved_host_memory_mb from /etc/nova/nova.conf.d/99-site.conf"}, n.settings...)
	})
}
