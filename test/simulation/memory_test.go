package simulation

import (
	"fmt"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	totalMemory    = 64*ram.GiB + 300*ram.KiB
	platformMemory = 8 * ram.GiB
	guestMemory    = 16 * ram.GiB
)

// memorySide is a node's memory.
type memorySide struct {
	splitsMemory bool
	// numaNodes is 2 where Nova also gets a reserve for each, which follows the pods' CPUs.
	numaNodes int
	// podsMemory is the allocatable of the last kubelet that came up in this boot, and
	// zero if that reserves nothing. Used is what its pods have touched.
	podsMemory, used ram.Bytes
}

// installMemory splits it on some of the nodes that have Nova.
func (n *node) installMemory() {
	if n.usesDefaults || n.compute != nil && n.world.hasTrait("memory", 3) {
		n.splitsMemory = true
		if !n.usesDefaults && n.world.hasTrait("NUMA", 2) {
			n.numaNodes = 2
			n.AddNUMANode()
		}
		n.bootMemory()
	}
}

// bootMemory finds a few kB more or less at each boot.
func (n *node) bootMemory() {
	if n.splitsMemory {
		n.SetRAM(fakenode.RAM{Total: totalMemory - ram.Bytes(n.world.random.IntN(600))*ram.KiB, Nodes: n.numaNodes})
		n.podsMemory = 0
		n.useMemory(0)
	}
}

func (n *node) useMemory(used ram.Bytes) {
	n.used = used
	n.UseMemory(census.PodsSlice, used)
}

// fillMemory has the pods use most of their share for a while, unless a change is already under way.
func (n *node) fillMemory() {
	if w := n.world; n.podsMemory > 0 && n.used == 0 && n.jobs() > 0 && !n.cluster.Object.Spec.Unschedulable {
		w.tell(n.name, "memory filled", "")
		n.useMemory(n.podsMemory * 3 / 4)
		w.later(10*time.Minute, func() { n.useMemory(0) })
	}
}

// sawMemoryLimited checks that a kubelet which has just started kills nothing.
func (n *node) sawMemoryLimited(s fakenode.MemoryStatus) {
	n.podsMemory = 0
	if n.systemd.Config.Get(kubeletcfg.SystemReservedMemory).Value != "" {
		n.podsMemory = s.Allocatable
	}
	if n.used > s.Allocatable && n.jobs() > 0 {
		n.world.fail(n.name, fmt.Sprintf("pods that use %s are limited to %s", n.used, s.Allocatable))
	}
}

// guestsShare returns what Nova offers under some settings, and 0 without any.
func guestsShare(m nodeapi.NovaMemory) ram.Bytes {
	if m.ReservedMB == 0 {
		return 0
	}
	return totalMemory - ram.Bytes(m.ReservedMB)*ram.MiB
}

func (n *node) guestsMemory() ram.Bytes {
	var sum ram.Bytes
	for _, g := range n.libvirt.Guests {
		sum += g.Memory
	}
	return sum
}

// roomForGuest returns the memory of the next guest, which is none once Nova is full.
func (n *node) roomForGuest() ram.Bytes {
	return min(guestMemory, max(0, guestsShare(n.compute.RunningMemory)-n.guestsMemory()-2*ram.MiB))
}

// forHost returns the least that the host is to keep.
func (n *node) forHost() ram.Bytes {
	if n.usesDefaults {
		return 100 * ram.MiB
	}
	return platformMemory
}

// checkMemory is the promise that the pods' memory and Nova's fit into the machine together.
func (n *node) checkMemory() {
	if n.podsMemory == 0 || !n.isAdopted {
		return
	}
	nova := max(guestsShare(n.compute.OfferedMemory()), guestsShare(n.compute.RunningMemory), n.guestsMemory())
	if twice := n.podsMemory + nova + n.forHost() - totalMemory; twice > 2*ram.MiB {
		n.world.fail(n.name, fmt.Sprintf("%s of memory are promised twice: pods have %s, and Nova %s", twice, n.podsMemory, nova))
	}
}

func (n *node) lacksMemory(s settings) string {
	if !n.splitsMemory {
		return ""
	}
	if n.usesDefaults && n.podsMemory == 0 {
		return "its memory is not split"
	} else if n.usesDefaults {
		return ""
	}
	nova, want := guestsShare(n.compute.RunningMemory), totalMemory-platformMemory-s.memory
	if !n.podsMemory.IsNear(s.memory) || max(nova-want, want-nova) > 2*ram.MiB {
		return fmt.Sprintf("pods have %s of memory, and Nova %s", n.podsMemory, nova)
	}
	if cells := n.compute.RunningMemory.ReservedCells; n.numaNodes == 2 && !ram.Sum(ram.Pages(cells)).IsNear(platformMemory+s.memory) {
		return fmt.Sprintf("Nova's NUMA nodes keep %q", cells)
	}
	return ""
}
