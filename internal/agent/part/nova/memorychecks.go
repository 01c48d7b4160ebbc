package nova

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

const freeGuests = "Migrate, shelve or delete guests, or leave them more; the daemon then goes ahead. Stopping a guest does not free its memory."

// checkMemory returns the findings about a layout's memory split, or about its having none.
func (o *Observed) checkMemory(want *layout.Layout) finding.List {
	hasNova := want.HasNova()
	switch {
	case want.Memory == nil && hasNova:
		return o.checkPromisedTwice()
	case want.Memory == nil:
		return nil
	}
	found := o.checkGuestsFit(*want.Memory)
	if hasNova && !o.isManaged() {
		found = append(found, code.NovaMemoryUnmanaged.Warning("the agent does not manage Nova's settings, and the memory split needs these: "+describeMemory(memoryFor(want)),
			"Set nova: true or the setting novaConfig, or put them into nova.conf and restart nova-compute."))
	}
	if unwired := o.unwired(); hasNova && len(unwired) > 0 {
		found = append(found, code.NovaMemoryNotWired.Warning(
			"nova-compute does not get the Node's memory settings, and may offer the pods' memory to guests: "+o.nameOf(unwired[0]), wireMemory))
	}
	if hasNova && o.config != nil {
		found = append(found, o.checkRatio(*want.Memory)...)
	}
	return found
}

func (o *Observed) checkPromisedTwice() finding.List {
	reserved := ram.Bytes(ownMemory(o.config).ReservedMB) * ram.MiB
	if o.offered.hasMemory() {
		// That reserve is the agent's own, and is about to go.
		reserved = defaultReservedMB * ram.MiB
	}
	pods := o.Kubelet.OfferedMemory()
	if o.RAM.Total == 0 || !pods.Exceeds(reserved) {
		return nil
	}
	message := fmt.Sprintf("%s of memory is promised twice: of the machine's %s, kubelet offers %s to pods, and Nova offers all but %s to guests",
		pods-reserved, o.RAM.Total, pods, reserved)
	if o.config == nil {
		message += " unless its config says otherwise"
	}
	if pages := ram.Sum(o.RAM.Pages); pages > 0 {
		message += fmt.Sprintf("; both also offer its %s of huge pages", pages)
	}
	return finding.List{code.MemoryPromisedTwice.Warning(message,
		"Split it with the key memory, as in memory: {platform: 8Gi, default: 24Gi, vm: rest}; see docs/memory.md.")}
}

// checkGuestsFit refuses to lower a share below what guests have. Placement would
// accept that, and pods would then get memory which the guests are yet to touch.
func (o *Observed) checkGuestsFit(split ram.Split) finding.List {
	now := o.shareUnder(o.offered.memory)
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

// checkRatio finds a ratio under which Placement may hand out more than the guests' share.
func (o *Observed) checkRatio(split ram.Split) finding.List {
	option := novaconf.RAMRatio
	ratio, _ := strconv.ParseFloat(o.config.Get(option).Text, 64)
	if ratio == 0 {
		option = novaconf.InitialRAMRatio
		ratio, _ = strconv.ParseFloat(o.config.Get(option).Text, 64)
	}
	const remedy = "Set ram_allocation_ratio to 1.0, and restart nova-compute. Removing the key is not enough, since Placement keeps the last value."
	if ratio == 0 && o.config.Fault == nil {
		return finding.List{code.NovaRatioUnset.Warning(
			"Nova's config does not set ram_allocation_ratio, so Placement keeps the one that it has; on a host that registered under Nova Zed or earlier, that is 1.5 and undoes the split", remedy)}
	}
	if !(ratio > 1) {
		return nil
	}
	share := split.VM + ram.Sum(split.NovaPages())
	return finding.List{code.NovaOvercommitsMemory.Warning(
		fmt.Sprintf("%s sets %s to %g, so Nova can give guests %s, and their share is %s", o.config.Get(option).Source, option.Key, ratio, ram.Bytes(float64(share)*min(ratio, 1000)), share),
		remedy)}
}

// checkMemoryConfig finds what in Nova's own config would override the memory settings.
func (o *Observed) checkMemoryConfig(wanted sets) finding.List {
	if o.config == nil || !wanted.hasMemory() || o.memoryFile(*o.config) == "" {
		return nil
	}
	var found finding.List
	file := o.memoryFile(*o.config)
	for _, option := range []novaconf.Option{novaconf.ReservedMemory, novaconf.ReservedPages} {
		if o.config.Beats(option, file) {
			found = append(found, o.overridden(option, file))
		}
	}
	return found
}
