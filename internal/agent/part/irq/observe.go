// Package irq is the part that keeps interrupts and unbound kernel work off the guests' CPUs.
// The kernel forgets these settings at each boot, so they last only while the daemon runs.
package irq

import (
	"context"
	"log/slog"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/interrupt"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/snapshot"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
)

// Part is the node's interrupts, for one look.
type Part struct {
	Host  *host.Host
	Store *state.IRQStore
	// Tell sends a command to irqbalance's socket.
	Tell func(ctx context.Context, socket, command string) error
	// Busy are the CPUs that guests hold.
	Busy cpuset.CPUSet
	Log  *slog.Logger
}

// Observed is the interrupts at one moment. It is a plan.Part.
type Observed struct {
	*snapshot.Snapshot
	part   Part
	record state.IRQRecord

	// The rest is read only if the fence is on, or is to be.
	settings   []setting
	unreadable error
	balancers  []balancer
	// spared are the CPUs that the kernel's command line keeps managed interrupts off.
	spared cpuset.CPUSet

	// Watch names the files that were read.
	Watch []string
}

// setting is one that the agent may change, with what it knows of it.
type setting struct {
	interrupt.Affinity
	// original is its value without a fence.
	original string
	// refused is the last value that the kernel did not take, or "". Name and effective are read only then.
	refused, name string
	effective     cpuset.CPUSet
}

// Observe makes all of the part's reads that plans for these layouts need. Any of them may be nil.
func (p Part) Observe(s *snapshot.Snapshot, layouts ...*layout.Layout) *Observed {
	o := &Observed{Snapshot: s, part: p, record: p.Store.IRQRecord}
	if !o.isOn() && !slices.ContainsFunc(layouts, isWantedBy) {
		return o
	}
	var all []interrupt.Affinity
	all, o.unreadable = interrupt.All(p.Host)
	for _, a := range all {
		// A look without a workload leads to no write, so it spares itself the devices of what has not changed.
		isUnchanged := s.Workload == nil && o.record.Affinities[a.File].Written == a.List
		if isUnchanged || !a.IsGuests(p.Host) {
			o.settings = append(o.settings, o.recall(a))
		}
	}
	o.balancers, o.spared = o.findBalancers(), readSpared(p.Host)
	o.Watch = []string{socketDir + "/"}
	return o
}

func isWantedBy(l *layout.Layout) bool { return l != nil && l.Fences.Has(config.FenceIRQ) }

func (o *Observed) isOn() bool { return o.record.CPUs != "" }

// recall takes any value that the agent has not written for the setting's new original.
func (o *Observed) recall(a interrupt.Affinity) setting {
	s, now := setting{Affinity: a, original: a.List}, a.List
	was, isKnown := o.record.Affinities[a.File]
	if !isKnown && a.IsInterrupt() {
		// A new device has its value from the default.
		was = o.record.Affinities[interrupt.DefaultFile]
	}
	if was.Original != "" && (now == was.Written || now == was.Found) {
		s.original = was.Original
	}
	if isKnown && was.IsRefused && now == was.Found {
		s.refused, s.effective, s.name = was.Written, a.Effective(o.part.Host), a.Name(o.part.Host)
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

// under returns, by their original values, what the settings are to be under a fence.
func (o *Observed) under(fence cpuset.CPUSet) map[string]string {
	wanted := map[string]string{}
	for _, s := range o.settings {
		if _, isKnown := wanted[s.original]; !isKnown {
			wanted[s.original] = o.confine(layout.CPUs(s.original), fence).String()
		}
	}
	return wanted
}

// confine returns what a fence leaves of some CPUs, or else the fence's own.
func (o *Observed) confine(original, fence cpuset.CPUSet) cpuset.CPUSet {
	rest := original.Difference(o.outside(fence))
	if rest.Equals(original) || !rest.Intersection(o.Topology.Online).IsEmpty() {
		return rest
	}
	if ordinary := fence.Difference(o.Topology.Isolated); !ordinary.Intersection(o.Topology.Online).IsEmpty() {
		return ordinary
	}
	return fence
}

// astray returns the settings that are to be written for a fence.
func (o *Observed) astray(fence cpuset.CPUSet) []setting {
	wanted := o.under(fence)
	return slices.DeleteFunc(slices.Clone(o.settings), func(s setting) bool {
		return s.List == wanted[s.original] || s.refused == wanted[s.original]
	})
}

// IsInEffect reports whether the fence is on, and all that the kernel lets move is inside it.
func (o *Observed) IsInEffect() bool {
	fence := layout.CPUs(o.record.CPUs)
	return o.isOn() && o.unreadable == nil && len(o.astray(fence)) == 0 && len(o.untold(fence)) == 0
}
