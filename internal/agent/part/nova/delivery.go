package nova

import (
	"bytes"
	"cmp"
	"path"
	"slices"
	"time"

	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

// ownFileName is that of the agent's file in a directory which it has found by itself.
const ownFileName = "90-cpu-pools.conf"

// recallDelivery takes the ways to Nova from the settings, and keeps those by which Nova has its sets already.
func (o *Observed) recallDelivery() {
	o.annotates, o.fileName = ptr.Deref(o.Settings.Nova, false), o.Settings.NovaConfig
	if o.record.Offer == nil || o.Settings.LeavesNovaAlone() {
		return
	}
	// Lost settings may have said nova: false. If so, the sets have fallen behind the pools.
	hasFollowed := o.offered.all().IsSubsetOf(setsOf(layout.Recorded(o.Applied)).all()) || o.record.Handover != nil
	if !o.SettingsAreLost || hasFollowed {
		o.annotates = o.annotates || o.was.File == "" || o.annotation() != ""
		o.fileName = cmp.Or(o.fileName, o.was.File)
	}
}

// findDelivery finds out how the node's nova-compute reads its settings: a pod from its Node, and a unit from a directory.
// It does so only if the pools have CPUs for Nova, or to take away what a lost record no longer names.
func (o *Observed) findDelivery() {
	isNeeded := o.Want != nil && o.Want.HasNova() || o.Want == nil && o.record.Offer == nil
	if !isNeeded || o.SettingsAreLost || o.Settings.LeavesNovaAlone() {
		return
	}
	if o.fileName == "" {
		o.fileName = o.findFile()
		if o.fileName != "" {
			// Their options now count that file in.
			o.computes, o.computeFault = o.allComputes()
		}
	}
	if o.Want == nil || o.annotates || o.Link.IsUnused() {
		return
	}
	runsInPod := slices.ContainsFunc(o.computes, func(c compute) bool { return c.InPod })
	// A wired pod does not start before its Node has sets.
	o.annotates = runsInPod || o.annotation() != "" || len(o.computes) == 0 && o.fileName == "" && o.hasWiredPod()
}

// findFile returns the name of the agent's file for a nova-compute on the host, or "" if there is none that would read one.
func (o *Observed) findFile() string {
	config := o.readConfig()
	if config == nil || config.IsFromEnv(novaconf.DedicatedSet) {
		return ""
	}
	name := path.Join(novafacts.DefaultDir, ownFileName)
	if len(config.Dirs) > 0 {
		name = path.Join(config.Dirs[len(config.Dirs)-1], ownFileName)
	}
	if i := slices.IndexFunc(config.Files, o.isAgentsFile); i >= 0 {
		name = config.Files[i]
	}
	if len(o.computes) > 0 && !o.computes[0].SharesDir(o.Host, path.Dir(name)) {
		return ""
	}
	return name
}

func (o *Observed) isAgentsFile(name string) bool {
	// One that cannot be read is a fault of the config.
	data, _ := o.Host.Read(name)
	return bytes.HasPrefix(data, []byte(novaconf.Header))
}

// adopt takes the sets that Nova was found with for the last offer, on a first install and after a lost
// record. The way from those to the pools is then that of any other change.
func (o *Observed) adopt() {
	if o.record.Offer != nil || !o.isManaged() || o.Want == nil || !o.Want.HasNova() {
		return
	}
	switch {
	case len(o.computes) > 0:
		o.offered = o.computes[0].sets
	case o.annotation() != "":
		o.offered = o.published()
	case o.config != nil:
		o.offered, _ = configuredSets(*o.config)
	}
}

// isPresent reports whether Nova is on the node, or is about to be.
func (o *Observed) isPresent() bool {
	hasGuests := func() bool { return slices.ContainsFunc(o.guests(), func(g guest) bool { return g.IsNovas }) }
	return len(o.computes) > 0 || len(o.record.Computes) > 0 || novafacts.IsEnabled(o.Host) || o.hasWiredPod() || hasGuests()
}

// hasWiredPod lists the pods only if one has come or gone, since a node without Nova asks this in every round.
func (o *Observed) hasWiredPod() bool {
	var changed time.Time
	if info, err := o.Host.Stat(path.Join(o.Kubelet.RootDir(), "pods")); err == nil {
		changed = info.ModTime()
	}
	if !changed.IsZero() && changed.Equal(o.part.withoutWiredPod) {
		return false
	}
	if o.hasNoPod() {
		o.part.withoutWiredPod = changed
	}
	return o.pod() != nil
}

// CallsForSplit implements plan.Demanding.
func (p *Part) CallsForSplit(s *plan.Snapshot, record Record) bool {
	o := p.glance(s, record)
	return !o.site.HasFileMemory && o.isPresent()
}

// Demand implements plan.Demanding. Guests need all that is defined for them, whether they run or not.
func (p *Part) Demand(s *plan.Snapshot, record Record) ram.Demand {
	o := p.begin(s, record)
	o.computes, o.computeFault = o.allComputes()
	o.readSite()
	reserved := o.ownMemory(o.config).ReservedMB
	if published := o.published(); len(o.computes) == 0 && published.hasMemory() {
		reserved = published.memory.ReservedMB
	}
	if reserved == defaultReservedMB {
		// Nobody has chosen it, and on a small node without pods it would pass for their share.
		reserved = 0
	}
	return ram.Demand{
		ReservedMB: reserved, Unseen: o.guestFault(),
		Guests: o.guestsMemory().Ordinary, GuestCount: len(o.guestsThat(func(g guest) bool { return g.IsNovas })),
	}
}
