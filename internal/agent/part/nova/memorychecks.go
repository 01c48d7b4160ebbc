package nova

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

const freeGuests = "Migrate, shelve or delete guests, or leave them more; the daemon then goes ahead. Stopping a guest does not free its memory."

// checkGuestsFit refuses to lower a share below what guests have. Placement would
// accept that, and pods would then get memory which the guests are yet to touch.
func (o *Observed) checkGuestsFit(want *layout.Layout) finding.List {
	if want.Memory == nil {
		return nil
	}
	split, now := *want.Memory, o.shareUnder(o.offered.memory)
	if last := o.Applied.Split(); last != nil && (!o.isManaged() || o.offered.isEmpty()) {
		now = *last
	}
	lowers, lostPages := now.VM.Exceeds(split.VM), ram.Without(now.NovaPages(), split.NovaPages())
	if !lowers && len(lostPages) == 0 {
		return nil
	}
	var found finding.List
	refuse := func(have, share string, part func(census.GuestMemory) ram.Bytes) {
		found = append(found, code.GuestsDoNotFit.Error(
			fmt.Sprintf("Nova's guests have %s, and the memory split would leave them %s: %s", have, share, o.describeGuests(part)), freeGuests))
	}
	guests, pages := o.guestsMemory(), split.NovaPages()
	if lowers && guests.Ordinary > split.VM {
		refuse(guests.Ordinary.String()+" of ordinary memory", split.VM.String(), func(m census.GuestMemory) ram.Bytes { return m.Ordinary })
	}
	lacking := slices.DeleteFunc(ram.Without(guests.Pages, pages).Pools(), func(pool nodeapi.PagePool) bool { return lostPages[pool] == 0 })
	for _, pool := range lacking {
		refuse(fmt.Sprintf("%d pages of %s on NUMA node %d", guests.Pages[pool], ram.PageSize(pool), pool.Node), fmt.Sprint(pages[pool]),
			func(m census.GuestMemory) ram.Bytes { return ram.Bytes(m.Pages[pool]) * ram.PageSize(pool) })
	}
	if len(lacking) == 0 && len(lostPages) > 0 && guests.Huge > ram.Sum(pages) {
		refuse(guests.Huge.String()+" in huge pages", ram.Sum(pages).String(), func(m census.GuestMemory) ram.Bytes { return m.Huge })
	}
	if o.guestFault() != nil {
		found = append(found, o.guestsUnknown("how much memory"))
	}
	return found
}

// describeGuests names Nova's guests that have some of one kind of memory, the largest first.
func (o *Observed) describeGuests(part func(census.GuestMemory) ram.Bytes) string {
	guests := o.guestsThat(func(g guest) bool { return g.IsNovas && part(g.Memory) > 0 })
	slices.SortStableFunc(guests, func(a, b guest) int { return cmp.Compare(part(b.Memory), part(a.Memory)) })
	return describeWith(guests, func(g guest) string { return part(g.Memory).String() })
}

// checkMemoryConfig finds what in Nova's own config would override the memory settings.
func (o *Observed) checkMemoryConfig(wanted sets) finding.List {
	if o.config == nil {
		return nil
	}
	var found finding.List
	for _, option := range o.overriding(*o.config, wanted.memory) {
		found = append(found, o.overridden(option, o.memoryFile(*o.config)))
	}
	return found
}

// checkOverhead finds a share of the host's that is too small for the guests that there are. Nova does not count what QEMU itself needs.
func (o *Observed) checkOverhead(split ram.Split, guests census.GuestMemory) finding.List {
	count := len(o.guestsThat(func(g guest) bool { return g.IsNovas }))
	forQEMU := ram.Overhead(guests.Ordinary+guests.Huge, count)
	forKubelet := ram.Bytes(kubeletfacts.ParseBytes(o.Kubelet.Config.Get(kubeletcfg.KubeReservedMemory).Value)) + o.Kubelet.Eviction(o.Kubelet.Config)
	if count == 0 || forQEMU+forKubelet <= split.Platform() {
		return nil
	}
	return finding.List{code.MemorySplit.Warning(
		fmt.Sprintf("the memory split leaves the platform %s, of which kubelet keeps %s, and QEMU needs about %s beside the guests' own memory", split.Platform(), forKubelet, forQEMU.Roughly()),
		"Raise memory.platform.")}
}
