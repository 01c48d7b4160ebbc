// Package irq is the part that keeps interrupts and unbound kernel work off the guests' CPUs.
// The kernel forgets these settings at each boot, so they last only while the daemon runs.
//
// Interrupts of vfio devices belong on their guest's CPUs, and are left alone. Irqbalance takes up to 20 seconds to show a ban,
// and its socket takes a list of at most 485 characters.
package irq

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
)

// Part is the node's interrupts.
type Part struct {
	plan.Repeatable[Record]
	// Tell sends a command to irqbalance's socket.
	Tell func(ctx context.Context, socket, command string) (answer string, err error)
}

// Name implements plan.Part.
func (Part) Name() string { return "irq-fence" }

// Standing implements plan.Part.
func (Part) Standing(record Record) plan.Standing {
	if record.CPUs == "" {
		return plan.Standing{}
	}
	return plan.Standing{Isolation: config.Fences{config.FenceIRQ}}
}

// Observed is the interrupts at one moment.
type Observed struct {
	*plan.Snapshot
	part   Part
	tx     plan.Tx[Record]
	record Record

	// The rest is read only if the fence is on, or is to be.
	settings   []setting
	unreadable error
	// strays holds the answers of astray, by fence.
	strays map[string][]setting
	// balancers are all that run, unless unseen says why there may be more.
	balancers []balancer
	unseen    error
	// spared are the CPUs that the kernel's command line keeps managed interrupts off.
	spared cpuset.CPUSet
	watch  []string
}

// setting is one that the agent may change, with what it knows of it.
type setting struct {
	*census.Interrupt
	// original is its value without a fence.
	original string
	// refused is the last value that the kernel did not take, or "".
	refused string
	// spilled is the value that its CPUs had no room for, or "". It has more CPUs of the fence instead.
	spilled string
	// node returns the NUMA node of its device, or -1.
	node func() int
}

// Observe implements plan.Part.
func (p Part) Observe(_ context.Context, s *plan.Snapshot, tx plan.Tx[Record]) (plan.Observed, Record) {
	o := &Observed{Snapshot: s, part: p, tx: tx, record: tx.Record(), strays: map[string][]setting{}}
	if !o.isOn() && !isWantedBy(s.Want) {
		return o, o.record
	}
	var all []*census.Interrupt
	all, o.unreadable = s.Census.Interrupts().Get()
	for _, i := range all {
		o.settings = append(o.settings, o.recall(i))
	}
	o.spared, o.watch = readSpared(s.Host), []string{socketDir + "/"}
	o.leaveOutGuests(func(s setting) bool { return s.List != o.record.Steered.Affinities[s.File].Written })
	o.balancers, o.unseen = o.findBalancers(o.listeners)
	if staysPut := isWantedBy(s.Want) && s.Want.Inside(config.FenceIRQ, s.Topology).String() == o.record.CPUs; !staysPut || !o.isInEffect() {
		// Only a fence that stays as it is can do without the devices of what has not changed, and without the other processes.
		o.leaveOutGuests(func(setting) bool { return true })
		o.balancers, o.unseen = o.findBalancers(s.Census.Processes)
	}
	o.record.IsNew = o.record.IsNew && !o.isInEffect()
	return o, o.record
}

// leaveOutGuests drops, of some of the settings, those of devices that are passed through, and those whose device cannot be told.
func (o *Observed) leaveOutGuests(among func(setting) bool) {
	clear(o.strays)
	o.settings = slices.DeleteFunc(o.settings, func(s setting) bool {
		if !among(s) {
			return false
		}
		isGuests, err := s.IsGuests().Get()
		o.unreadable = cmp.Or(o.unreadable, err)
		return isGuests || err != nil
	})
}

// Status implements plan.Observed.
func (o *Observed) Status() plan.Status {
	status := plan.Status{Watch: o.watch}
	if o.isInEffect() {
		status.Isolation = config.Fences{config.FenceIRQ}
	}
	return status
}

func isWantedBy(l *layout.Layout) bool { return l != nil && l.Fences.Has(config.FenceIRQ) }

func (o *Observed) isOn() bool { return o.record.CPUs != "" }

// hasBeenAt reports whether to set the fence to these CPUs would be a repair.
func (o *Observed) hasBeenAt(fence cpuset.CPUSet) bool {
	return !o.record.IsNew && o.record.CPUs == fence.String()
}

// recall takes any value that the agent has not written for the setting's new original.
func (o *Observed) recall(a *census.Interrupt) setting {
	s, now := setting{Interrupt: a, original: a.List, node: sync.OnceValue(a.Node)}, a.List
	was, isKnown := o.record.Steered.Affinities[a.File]
	if !isKnown && a.Affinity().IsInterrupt() {
		// A new device has its value from the default.
		was = o.record.Steered.Affinities[census.DefaultAffinityFile]
	}
	if was.Original != "" && (now == was.Written || now == was.Found) {
		s.original = was.Original
	}
	if isKnown && was.IsRefused && now == was.Found {
		s.refused = was.Written
	}
	if isKnown && now == was.Written {
		s.spilled = was.Spilled
		if was.Node != nil {
			s.node = func() int { return *was.Node }
		}
	}
	return s
}

// readSpared finds the lists of isolcpus=managed_irq,LIST.
func readSpared(h *host.Host) cpuset.CPUSet {
	var spared cpuset.CPUSet
	commandLine, _ := h.Get("/proc/cmdline")
	for parameter := range strings.FieldsSeq(commandLine) {
		if value, ok := strings.CutPrefix(parameter, "isolcpus="); ok && strings.Contains(value, "managed_irq") {
			spared = spared.Union(layout.CPUs(strings.TrimLeftFunc(value, func(r rune) bool { return r < '0' || r > '9' })))
		}
	}
	return spared
}

// outside returns the CPUs that a fence keeps clear. A setting may also name CPUs that the machine
// could have and has not, and those stay in it.
func (o *Observed) outside(fence cpuset.CPUSet) cpuset.CPUSet {
	return o.Topology.Present.Difference(fence)
}

// under returns a function that says what a setting is to be under a fence: what that leaves of its CPUs, or else the refuge.
// It works once on each original value and NUMA node, and on the refuge, which is large, once for each node.
func (o *Observed) under(fence cpuset.CPUSet) func(setting) string {
	type origin struct {
		cpus string
		node int
	}
	outside, refuge, wanted := o.outside(fence), o.refuge(fence), map[origin]string{}
	anywhere, rests := refuge.String(), map[string]census.CPUList{}
	restOf := func(original string) census.CPUList {
		cpus := layout.CPUs(original)
		switch rest := cpus.Difference(outside); {
		case rest.Size() == cpus.Size():
			return census.CPUList{List: original}
		case rest.Intersection(o.Topology.Online).IsEmpty():
			return census.CPUList{List: anywhere, CPUs: refuge}
		default:
			return census.CPUList{List: rest.String(), CPUs: rest}
		}
	}
	return func(s setting) string {
		rest, isKnown := rests[s.original]
		if !isKnown {
			rest = restOf(s.original)
			rests[s.original] = rest
		}
		if rest.List == s.original {
			return s.original
		}
		from := origin{rest.List, s.node()}
		if _, isKnown := wanted[from]; !isKnown {
			wanted[from] = o.near(rest.CPUs, from.node).String()
		}
		return wanted[from]
	}
}

// near prefers the CPUs of a device's NUMA node, since the kernel would pick among them without regard to that.
func (o *Observed) near(cpus cpuset.CPUSet, node int) cpuset.CPUSet {
	if local := cpus.Intersection(o.Topology.Nodes[node]); !local.IsSubsetOf(o.Topology.Isolated) {
		return local
	}
	return cpus
}

// refuge returns the CPUs for a setting that a fence leaves none of its own.
func (o *Observed) refuge(fence cpuset.CPUSet) cpuset.CPUSet {
	if ordinary := fence.Difference(o.Topology.Isolated); !ordinary.Intersection(o.Topology.Online).IsEmpty() {
		return ordinary
	}
	return fence
}

// astray returns the settings that are to be written for a fence.
func (o *Observed) astray(fence cpuset.CPUSet) []setting {
	key := fence.String()
	if known, isKnown := o.strays[key]; isKnown {
		return known
	}
	wanted, refuge := o.under(fence), o.refuge(fence).String()
	o.strays[key] = slices.DeleteFunc(slices.Clone(o.settings), func(s setting) bool {
		want := wanted(s)
		return s.List == want || s.refused == want || s.spilled == want && s.List == refuge
	})
	return o.strays[key]
}

// isInEffect reports whether the fence is on, and all that the kernel lets move is inside it.
func (o *Observed) isInEffect() bool {
	fence := layout.CPUs(o.record.CPUs)
	return o.isOn() && o.unreadable == nil && len(o.astray(fence)) == 0 && len(o.untold(fence)) == 0
}
