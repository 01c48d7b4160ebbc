package nova

import (
	"cmp"
	"errors"
	"io/fs"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// guest is a guest, with its CPUs told apart.
type guest struct {
	census.Guest
	// pins are the CPUs that are its own. Nova counts them also while it is shut off.
	pins cpuset.CPUSet
	// floats are the online CPUs that its other threads run on, or would resume on. Most guests have the same ones.
	floats census.CPUList
	// needsShared says that Nova counts some of its virtual CPUs as VCPU.
	needsShared bool
	// unpinned is the number of those, and nodes are the NUMA nodes to whose shared CPUs they are tied.
	unpinned int
	nodes    map[int]cpuset.CPUSet
}

func (o *Observed) guests() []guest {
	guests, _ := o.readGuests()
	return guests
}

// guestFault says why there may be more guests, or is nil.
func (o *Observed) guestFault() error {
	_, err := o.readGuests()
	return err
}

func (o *Observed) classifyGuests() ([]guest, error) {
	all, err := o.Census.Guests().Get()
	o.part.homes, _ = o.Census.Homes().Get()
	if len(o.part.homes) == 0 && len(o.computes) > 0 && o.Host.Live {
		err = cmp.Or(err, census.ErrNoHome)
	}
	known := o.offered.union(setsOf(layout.Recorded(o.Applied)))
	for _, c := range o.computes {
		known = known.union(c.sets)
	}
	known.shared = known.shared.Union(o.before.shared)
	if o.was.Unsettled {
		known = known.union(o.before)
	}
	known.shared = known.shared.Difference(known.dedicated)

	online := census.PerList(func(cpus cpuset.CPUSet) census.CPUList { return o.Census.ListOf(cpus.Intersection(o.Topology.Online)) })
	var guests []guest
	for _, g := range all {
		// Any other virtual machine in a pod runs on that pod's CPUs.
		if !g.IsPods() {
			guests = append(guests, o.classify(g, known, online))
		}
	}
	if o.Settings.Override.Has(code.GuestsUnknown) {
		err = nil
	}
	return guests, err
}

// classify tells pins from floating threads. Nova pins a thread to one CPU, so the only
// doubt is a shared set of one CPU. Known are the sets that Nova has had of late.
func (o *Observed) classify(found census.Guest, known sets, online func(census.CPUList) census.CPUList) guest {
	g := guest{Guest: found, needsShared: found.IsUnpinned}
	isPin := func(cpus cpuset.CPUSet) bool {
		if cpus.Size() == 1 {
			return !g.IsUnpinned && !cpus.IsSubsetOf(known.shared)
		}
		// Someone else may pin a guest to several.
		return (!g.IsNovas || !o.isManaged()) && cpus.IsSubsetOf(known.dedicated)
	}
	for _, l := range g.VCPUs {
		if isPin(l.CPUs) {
			g.pins = g.pins.Union(l.CPUs)
		}
	}
	var floats []census.CPUList
	for _, l := range g.VCPUs {
		if !l.CPUs.IsSubsetOf(g.pins) {
			floats, g.needsShared = append(floats, online(l)), true
		}
	}
	if g.needsShared && g.IsNovas {
		g.unpinned, g.nodes = g.VCPUCount-(len(g.VCPUs)-len(floats)), o.nodesOf(g, census.Union(floats...))
	}
	for _, l := range g.Helpers {
		switch isPinned := !g.pins.IsEmpty(); {
		case isPinned && (isPin(l.CPUs) || l.CPUs.IsSubsetOf(g.pins)):
			g.pins = g.pins.Union(l.CPUs)
		case isPinned && o.isEverywhere(online(l)):
			// The kernel adds threads of its own to a guest, which libvirt does not confine.
		case isPinned && layout.Overlap(l.CPUs, g.pins):
			// The emulator of a mixed guest runs on its pins and on the shared CPUs.
			floats = append(floats, online(o.Census.ListOf(l.CPUs.Difference(g.pins))))
		default:
			floats = append(floats, online(l))
		}
	}
	// At its next start, Nova gives a guest that is shut off the shared set of that time.
	if g.IsNovas && (g.PID != 0 || g.IsSuspended) {
		g.floats = o.Census.Join(floats...)
	}
	g.needsShared = g.needsShared && g.IsNovas
	return g
}

func (o *Observed) guestsThat(test func(guest) bool) []guest {
	return slices.DeleteFunc(slices.Clone(o.guests()), func(g guest) bool { return !test(g) })
}

func (o *Observed) pinnedCPUs() cpuset.CPUSet {
	var pins []cpuset.CPUSet
	for _, g := range o.guests() {
		pins = append(pins, g.pins)
	}
	return cpuset.New().Union(pins...)
}

func (o *Observed) pinnedTo(cpus cpuset.CPUSet) []guest {
	return o.guestsThat(func(g guest) bool { return layout.Overlap(g.pins, cpus) })
}

func describePins(guests []guest, among cpuset.CPUSet) string {
	return describe(guests, func(g guest) cpuset.CPUSet { return g.pins.Intersection(among) })
}

// floatingWhere returns the guests whose floating threads have CPUs that pass a test.
func (o *Observed) floatingWhere(test func(floats cpuset.CPUSet) bool) []guest {
	passes := census.PerList(test)
	return o.guestsThat(func(g guest) bool { return passes(g.floats) })
}

func (o *Observed) floatingOver(cpus cpuset.CPUSet) []guest {
	return o.floatingWhere(func(floats cpuset.CPUSet) bool { return layout.Overlap(floats, cpus) })
}

func (o *Observed) floatingOutside(cpus cpuset.CPUSet) []guest {
	return o.floatingWhere(func(floats cpuset.CPUSet) bool { return !floats.IsSubsetOf(cpus) })
}

// isUnconfined reports a guest from before Nova had sets, which floats over every CPU.
func (o *Observed) isUnconfined(g guest) bool { return o.isEverywhere(g.floats) }

// isEverywhere reports whether some online CPUs are all of them. A newer libvirt leaves the isolated ones out of that.
func (o *Observed) isEverywhere(l census.CPUList) bool {
	missing := o.Topology.Online.Size() - l.CPUs.Size()
	return missing == 0 || missing == o.Topology.Isolated.Size() && !layout.Overlap(l.CPUs, o.Topology.Isolated)
}

// heldBy returns the CPUs that floating guests keep from pods.
func (o *Observed) heldBy(guests []guest) cpuset.CPUSet {
	// One that is unconfined is no reason to keep a CPU from pods that was never Nova's.
	onceNovas := o.Census.ListOf(setsOf(layout.Recorded(o.Applied)).all())
	var held []census.CPUList
	for _, g := range guests {
		if o.isUnconfined(g) {
			held = append(held, onceNovas)
		} else {
			held = append(held, g.floats)
		}
	}
	return census.Union(held...)
}

// strays returns the guests that float outside the offered shared set.
func (o *Observed) strays() []guest {
	if !o.hasOffered() || o.isCalm {
		return nil
	}
	return o.floatingOutside(o.offered.shared)
}

// describe names guests as Nova does, each with those of its CPUs that matter.
func describe(guests []guest, cpusOf func(guest) cpuset.CPUSet) string {
	return describeWith(guests, func(g guest) string {
		if cpus := cpusOf(g); !cpus.IsEmpty() {
			return "CPUs " + cpus.String()
		}
		return ""
	})
}

func describeWith(guests []guest, noteOf func(guest) string) string {
	var names []string
	for _, g := range guests {
		if note := noteOf(g); note != "" {
			names = append(names, g.Describe(note))
		} else {
			names = append(names, g.Describe())
		}
	}
	return code.Enumerate(names)
}

func noCPUs(guest) cpuset.CPUSet { return cpuset.New() }

const movePinned = "Migrate, shelve or delete those guests; the daemon then goes ahead. Stopping a guest does not free its CPUs."

// checkPins finds guests on CPUs that a layout takes from Nova, also where the agent does not set Nova's sets.
func (o *Observed) checkPins(want *layout.Layout) finding.List {
	applied, wanted := layout.Recorded(o.Applied), setsOf(want.Pools)
	taken := o.offered.dedicated.Union(applied.CPUs(cpupool.RoleVM)).Difference(wanted.dedicated)
	taken = taken.Union(want.Pools.CPUs(cpupool.RoleDefault).Difference(applied.CPUs(cpupool.RoleDefault)))
	if o.isManaged() && (!o.hasOffered() || o.offered.isEmpty()) && !wanted.isEmpty() {
		// Sets that Nova is first given take away all that is not in them.
		taken = o.Topology.Present.Difference(wanted.dedicated)
	}
	if taken.IsEmpty() && (!o.isManaged() || o.offered.shared.IsSubsetOf(wanted.shared)) {
		return nil
	}
	var found finding.List
	if pinned := o.pinnedTo(taken); len(pinned) > 0 {
		found = append(found, code.GuestPinned.Error("the pools would take CPUs from Nova that guests are pinned to: "+describePins(pinned, taken), movePinned))
	}
	if o.guestFault() != nil {
		found = append(found, o.guestsUnknown("which CPUs"))
	}
	return found
}

func (o *Observed) guestsUnknown(what string) finding.Finding {
	unknown := code.GuestsUnknown.Error("the agent cannot tell "+what+" the guests have: "+o.guestFault().Error(),
		"Run the agent as root. If the file is damaged, restore it, or move it away.")
	if errors.Is(o.guestFault(), census.ErrNoHome) {
		unknown.Remedy = "Start libvirt. If it keeps its definitions in a place of its own, make /etc/libvirt/qemu a link to that."
	}
	if o.ReadOnly && errors.Is(o.guestFault(), fs.ErrPermission) {
		// Anyone may plan, and only root may read libvirt's files.
		unknown.Severity = finding.SeverityWarning
	}
	return unknown
}

// floating describes the guests that float over some CPUs which are no longer shared.
func (o *Observed) floating(guests []guest, cpus cpuset.CPUSet) finding.Finding {
	over := func(g guest) cpuset.CPUSet { return g.floats.CPUs.Intersection(cpus) }
	return code.GuestFloating.Error("guests still run on CPUs that are not in Nova's shared set: "+describe(guests, over),
		"Once nova-compute has the new sets, hard-reboot, migrate or shelve those guests. With automatic restarts, the agent moves running unpinned guests by itself.")
}
