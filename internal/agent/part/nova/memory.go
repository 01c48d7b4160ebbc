package nova

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// defaultReservedMB is Nova's reserved_host_memory_mb if nothing sets it.
const defaultReservedMB = 512

func describeMemory(m nodeapi.NovaMemory) string {
	text := fmt.Sprint("reserved_host_memory_mb ", m.ReservedMB)
	if values := m.PageValues(); len(values) > 0 {
		text += ", reserved_huge_pages " + strings.Join(values, " ")
	}
	if m.CapsRatio {
		text += ", ram_allocation_ratio 1.0"
	}
	return text
}

// memoryFor returns Nova's settings under a layout. The ratio is among them unless Nova's own config has one that keeps to the share.
func (o *Observed) memoryFor(l *layout.Layout) nodeapi.NovaMemory {
	switch {
	case l.Memory == nil && l.MemoryIsDerived:
		return o.offered.memory
	case l.Memory == nil, o.site.HasFileMemory:
		return nodeapi.NovaMemory{}
	}
	m := l.Memory.Nova()
	m.ReservedCells = o.cellReserve(l).String()
	if o.config == nil || o.config.Fault != nil {
		m.CapsRatio = o.offered.memory.CapsRatio || !o.offered.hasMemory()
	} else {
		m.CapsRatio = o.offered.memory.CapsRatio || !keepsToShare(*o.config)
	}
	return m
}

// sparesRestart reports whether all that some sets add to the offer is a ratio for a Nova whose config has none.
// Placement may well have 1.0 already, so that is worth no restart by itself, and comes with the next change.
func (o *Observed) sparesRestart(s sets) bool {
	hasNoRatio := o.config != nil && o.config.Get(novaconf.RAMRatio).Text == ""
	return o.hasOffered() && hasNoRatio && s.equalsButForRatio(o.offered)
}

// keepsToShare reports whether a config has a RAM ratio, and that is at most 1.0.
func keepsToShare(config novaconf.Config) bool {
	ratio, _ := strconv.ParseFloat(config.Get(novaconf.RAMRatio).Text, 64)
	return 0 < ratio && ratio <= 1
}

// shareUnder returns what Nova offers under some settings. Without any, that counts as all there is.
func (o *Observed) shareUnder(m nodeapi.NovaMemory) ram.Split {
	machine := layout.SteadyMemory(o.RAM, o.Applied)
	return ram.Split{Total: machine.Total, Pages: machine.Pages.String()}.Under(m)
}

// ownMemory returns the settings in Nova's config, whoever has put them there.
func (o *Observed) ownMemory(config *novaconf.Config) nodeapi.NovaMemory {
	m := nodeapi.NovaMemory{ReservedMB: defaultReservedMB}
	if config == nil {
		return m
	}
	m.CapsRatio = keepsToShare(*config)
	if mb, err := strconv.ParseInt(config.Get(novaconf.ReservedMemory).Text, 10, 32); err == nil {
		m.ReservedMB = mb
	}
	return o.withPages(m, config.Pages(func(string) bool { return true }))
}

// memoryFile returns the file in which a config gets the agent's memory settings, or "".
func (o *Observed) memoryFile(config novaconf.Config) string {
	for _, name := range slices.Backward(config.Files) {
		if name == o.fileName || path.Base(name) == nodeapi.NovaMemoryFile {
			return name
		}
	}
	return ""
}

// getsMemory reports whether a restart would give a process the offered memory settings.
// A container may get a copy of the agent's file under another name.
func (o *Observed) getsMemory(c compute) bool {
	hasFile := o.memoryFile(c.Config) != "" || o.fileName != "" && !hasSetsInEnv(c.Config)
	return o.isManaged() && hasFile && len(o.overriding(c.Config, o.offered.memory)) == 0
}

// overriding returns the options that a config would take from elsewhere than the agent's file, with other values.
func (o *Observed) overriding(config novaconf.Config, m nodeapi.NovaMemory) []novaconf.Option {
	file, has := o.memoryFile(config), o.ownMemory(&config)
	if file == "" || m == (nodeapi.NovaMemory{}) {
		return nil
	}
	var options []novaconf.Option
	note := func(option novaconf.Option, differs bool) {
		if differs && config.Beats(option, file) {
			options = append(options, option)
		}
	}
	note(novaconf.ReservedMemory, has.ReservedMB != m.ReservedMB)
	note(novaconf.ReservedPages, lowersPages(config, file, m))
	note(novaconf.RAMRatio, !has.CapsRatio)
	return options
}

// lowersPages reports whether what a config applies after a file keeps fewer pages from guests than some settings do.
func lowersPages(config novaconf.Config, file string, m nodeapi.NovaMemory) bool {
	later := config.Pages(func(source string) bool { return config.Follows(source, file) })
	for pool, count := range pagesOf(m) {
		if has, isSet := later[pool]; has < count && (isSet || config.IsFromEnv(novaconf.ReservedPages)) {
			return true
		}
	}
	return false
}

// offeredBy returns the ordinary memory that a process may give to guests.
func (o *Observed) offeredBy(c compute) ram.Bytes {
	if m := c.memory(); m.CapsRatio {
		return o.shareUnder(m).VM
	}
	return o.RAM.Total
}

// configuredMemory returns the settings that a start would give, and zero for those that are none of the agent's business.
func (o *Observed) configuredMemory(c compute) nodeapi.NovaMemory {
	source := c.Config.Get(novaconf.ReservedMemory).Source
	mayBeOurs := source == o.memoryFile(c.Config) || o.offered.hasMemory() && o.getsMemory(c)
	if source == "" || !mayBeOurs {
		return nodeapi.NovaMemory{}
	}
	m := o.ownMemory(&c.Config)
	if slices.ContainsFunc(c.Config.Files, c.Config.IsAgents) {
		m = o.withPages(m, c.Config.Pages(c.Config.IsAgents))
	}
	m.CapsRatio = m.CapsRatio && (o.offered.memory.CapsRatio || c.Config.Get(novaconf.RAMRatio).Source == o.memoryFile(c.Config))
	return m
}

// hasReadMemoryFile reports whether a pod's process started after kubelet last wrote its memory settings.
func (o *Observed) hasReadMemoryFile(c compute) bool {
	name, root := o.memoryFile(c.Config), c.Files()
	return name == "" || root != nil && (!root.Live || !root.ChangedAfterStart(c.Started(), name))
}

// hasStalePages reports whether the split has followed a change of the huge pages, and only a restart
// is missing. Nova counts them once, and its settings can be the same before and after.
func (o *Observed) hasStalePages(c compute) bool {
	last, now := o.Applied.Split(), o.RAM.Pages.String()
	// A handover that has made its restart ends first.
	mayRestart := o.record.Handover == nil || o.was.Unsettled
	return c.pages != now && last != nil && last.Pages == now && last.Under(o.offered.memory) == *last && mayRestart
}

// commonMemory returns the settings that give guests only what both those of now and the wanted ones do.
func (o *Observed) commonMemory(now, wanted nodeapi.NovaMemory) nodeapi.NovaMemory {
	if wanted == (nodeapi.NovaMemory{}) {
		return now
	}
	if now == (nodeapi.NovaMemory{}) {
		// A reserve that was set by hand stays until pods have let go of it.
		now = o.ownMemory(o.config)
	}
	common := o.shareUnder(now).Common(o.shareUnder(wanted)).Nova()
	common.CapsRatio, common.ReservedCells = wanted.CapsRatio, o.offered.memory.ReservedCells
	return common
}

// restorableMemory returns the settings from before the last change, less what pods have got since.
func (o *Observed) restorableMemory() nodeapi.NovaMemory {
	last := o.Applied.Split()
	if last == nil || !o.shareUnder(o.before.memory).VM.Exceeds(last.VM) {
		return o.before.memory
	}
	return o.offered.memory
}

func (o *Observed) guestsMemory() census.GuestMemory {
	var sum census.GuestMemory
	isInFiles := o.site.HasFileMemory
	for _, g := range o.guests() {
		if g.IsNovas && !isInFiles {
			sum = sum.Add(g.Memory)
		}
	}
	return sum
}

// heldMemory returns the ordinary memory that Nova's guests have, or that it may still give to new ones.
func (o *Observed) heldMemory() ram.Bytes {
	if o.site.HasFileMemory {
		return 0
	}
	isUnsure := o.hasOffered() && (o.was.Unsettled || o.annotates && o.Node == nil && !o.offered.isEmpty())
	if isUnsure {
		return o.RAM.Total
	}
	if published := o.published(); !published.isEmpty() {
		return max(o.heldUnder(o.offered), o.shareUnder(published.memory).VM)
	}
	return o.heldUnder(o.offered)
}

// heldUnder returns what Nova holds once it runs with these sets.
func (o *Observed) heldUnder(s sets) ram.Bytes {
	held := o.guestsMemory().Ordinary
	for _, c := range o.unwired() {
		held = max(held, o.offeredBy(c))
	}
	if !o.isManaged() || s.isEmpty() || len(o.unwired()) > 0 {
		return held
	}
	return max(held, o.shareUnder(s.memory).VM)
}

// keeps is leaving for memory. It is nil if the sets have no memory settings.
func (o *Observed) keeps(s sets) ram.ByNode {
	if !s.hasMemory() {
		return nil
	}
	return ram.Anywhere(o.heldUnder(s))
}

// unwired returns the processes to which nothing hands the memory settings.
func (o *Observed) unwired() []compute {
	return slices.DeleteFunc(slices.Clone(o.computes), o.getsMemory)
}

// wireSets is the remedy for a pod that does not read its Node's settings.
const wireSets = "With the chart's nova.namespace, the controller mends that once every compute node has published its sets. " +
	"A policy of your own needs novaCPUSets: true and no novaMemory: false, and then a rollout of nova-compute's DaemonSet."

func (o *Observed) explainMemory(to layout.Tenant, share ram.Bytes) finding.Finding {
	why, remedy := "nova-compute may still offer it", "The agent lowers Nova's share. Then restart nova-compute, and the daemon goes ahead."
	switch guests, blind := o.guestsMemory().Ordinary, o.blindSpot(); {
	case guests.Exceeds(share):
		why, remedy = fmt.Sprintf("its guests have %s, and its share is %s", guests, share), freeGuests
	case blind != "":
		why, remedy = blind, "The daemon goes ahead once it can tell."
	case len(o.unwired()) > 0:
		why, remedy = "nova-compute does not get the agent's memory settings", "Do as "+code.MemoryPromisedTwice.Name+" says, and the daemon goes ahead."
	case len(o.computes) == 0:
		why, remedy = "no nova-compute has been seen to run with its smaller share", "Start nova-compute, and the daemon goes ahead."
	case o.isAutomatic():
		remedy = "The daemon restarts nova-compute in the node's turn, and goes ahead."
	}
	return code.NovaHoldsMemory.Error(fmt.Sprintf("waiting to move memory from Nova to %s: %s", to, why), remedy)
}
