package nova

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/utils/cpuset"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// compute is a running nova-compute.
type compute struct {
	novafacts.Compute
	id string
	// isKnown says that it provably runs with sets.
	sets    sets
	isKnown bool
	// cpus are all on which it may put a guest.
	cpus cpuset.CPUSet
	// pages are the huge pages that it has counted.
	pages string
	// own are the memory settings that it provably read at its start, from whichever file, or nil.
	own *nodeapi.NovaMemory
}

// memory returns the settings that it runs with, which are zero if that is not known.
func (c compute) memory() nodeapi.NovaMemory {
	return cmp.Or(c.sets.memory, ptr.Deref(c.own, nodeapi.NovaMemory{}))
}

// runsWith reports whether it provably has these sets. Memory settings of the site's do as well as the agent's, and may keep more pages.
func (c compute) runsWith(s sets) bool {
	if !c.isKnown || !c.sets.hasSameCPUs(s) || !s.hasMemory() {
		return c.isKnown && c.sets.equals(s)
	}
	has := c.memory()
	has.CapsRatio = has.CapsRatio && s.memory.CapsRatio
	if !c.sets.hasMemory() && len(ram.Without(pagesOf(s.memory), pagesOf(has))) == 0 {
		has.ReservedPages, has.ReservedCells = s.memory.ReservedPages, s.memory.ReservedCells
	}
	return has == s.memory
}

// knownComputes spares the scan of all processes while the recorded ones live.
func (o *Observed) knownComputes() ([]compute, error) {
	var alive []*census.Process
	for _, known := range o.record.Computes {
		if p, _ := o.Census.Process(known.PID).Get(); p != nil && p.ID() == known.ID {
			alive = append(alive, p)
		}
	}
	if len(alive) == 0 {
		return o.allComputes()
	}
	var computes []compute
	for _, p := range alive {
		computes = append(computes, o.withSets(novafacts.Read(p, o.fileName)))
	}
	return computes, nil
}

func (o *Observed) allComputes() ([]compute, error) { return o.computesIn(o.Census) }

func (o *Observed) computesIn(c *census.Census) ([]compute, error) {
	found, unseen := novafacts.All(c, o.fileName).Get()
	var computes []compute
	for _, f := range found {
		computes = append(computes, o.withSets(f))
	}
	return computes, unseen
}

// withSets works out what a process runs with. Its files say so only at first sight,
// and only if they are older than it.
func (o *Observed) withSets(found novafacts.Compute) compute {
	c := compute{Compute: found, id: found.ID()}
	i := slices.IndexFunc(o.record.Computes, func(known Compute) bool { return known.ID == c.id })
	configured, isValid := configuredSets(c.Config)
	c.pages = o.RAM.Pages.String()
	if i >= 0 {
		c.pages, c.own = o.record.Computes[i].Pages, o.record.Computes[i].Memory
	}
	if c.own == nil && o.hasReadMemoryOptions(c) {
		c.own = new(o.ownMemory(&c.Config))
	}
	if i >= 0 && (!hasSetsInEnv(c.Config) || o.getsMemory(c)) {
		known := o.record.Computes[i]
		c.sets, c.isKnown, c.cpus = parseSets(ptr.Deref(known.Sets, nodeapi.NovaSettings{})), known.Sets != nil, layout.CPUs(known.CPUs)
		return c
	}
	c.sets, c.isKnown, c.cpus = configured, isValid && (hasSetsInEnv(c.Config) || o.hasReadItsFiles(c)), configured.all()
	if !c.isKnown {
		c.cpus = o.Topology.Present
	} else if configured.isEmpty() {
		c.cpus = o.reachOf(c.Config)
	}
	c.sets = c.sets.withMemory(o.configuredMemory(c))
	c.isKnown = c.isKnown && (!hasSetsInEnv(c.Config) || o.hasReadMemoryFile(c))
	return c
}

// reachOf returns the CPUs that Nova offers under a config. Without sets, or the older option for them, that is every CPU.
func (o *Observed) reachOf(config novaconf.Config) cpuset.CPUSet {
	if !hasAnySet(config) {
		return o.Topology.Present
	}
	configured, isValid := configuredSets(config)
	legacy, err := cpupool.ParseList(config.Get(novaconf.VCPUPinSet).Text)
	if !isValid || err != nil {
		return o.Topology.Present
	}
	return configured.all().Union(legacy)
}

func hasAnySet(config novaconf.Config) bool {
	return config.Get(novaconf.DedicatedSet).Text+config.Get(novaconf.SharedSet).Text+config.Get(novaconf.VCPUPinSet).Text != ""
}

func hasSetsInEnv(config novaconf.Config) bool {
	return config.IsFromEnv(novaconf.DedicatedSet) && config.IsFromEnv(novaconf.SharedSet)
}

// configuredSets returns what a start would give, and whether that can be told.
func configuredSets(config novaconf.Config) (sets, bool) {
	dedicated, dedicatedErr := cpupool.ParseList(config.Get(novaconf.DedicatedSet).Text)
	shared, sharedErr := cpupool.ParseList(config.Get(novaconf.SharedSet).Text)
	return sets{dedicated: dedicated, shared: shared}, dedicatedErr == nil && sharedErr == nil && (config.Fault == nil || hasSetsInEnv(config))
}

// entryScriptTime is what a container's script gets for copying Nova's files into place, as
// Kolla's does, before it becomes nova-compute with its own start time.
const entryScriptTime = 10 * time.Second

// hasReadItsFiles reports whether a process that is seen for the first time started
// after the last change of each file that decides its sets.
func (o *Observed) hasReadItsFiles(c compute) bool {
	root := c.Files()
	if root == nil {
		return false
	}
	files := slices.Concat(c.Config.Deciding(novaconf.DedicatedSet), c.Config.Deciding(novaconf.SharedSet))
	if o.offered.hasMemory() {
		files = append(files, c.Config.Deciding(novaconf.ReservedMemory)...)
	}
	if info, err := root.Stat(o.fileName); o.fileName != "" && err == nil && info.ModTime().Equal(o.record.Written) {
		// The agent listed all processes when it wrote this, so no clock is needed.
		files = slices.DeleteFunc(files, func(name string) bool { return name == o.fileName })
	} else if !root.Live {
		return !o.was.Unsettled || len(files) == 0
	}
	return !root.Live || !root.ChangedSince(o.readItsFilesBy(c), files...)
}

func (o *Observed) readItsFilesBy(c compute) time.Time {
	if o.mayHaveCopy(c) {
		return c.Started().Add(entryScriptTime)
	}
	return c.Started()
}

// hasReadMemoryOptions reports whether a process runs with the memory settings that its files have now.
func (o *Observed) hasReadMemoryOptions(c compute) bool {
	root := c.Files()
	if root == nil || c.Config.Fault != nil || o.was.Unsettled {
		return false
	}
	files := slices.Concat(c.Config.Deciding(novaconf.ReservedMemory), c.Config.Deciding(novaconf.RAMRatio))
	return !root.Live || !root.ChangedSince(o.readItsFilesBy(c), files...)
}

// noteComputes remembers the processes. One that has other sets than are offered
// opens the question of what Nova holds again, even if that was long settled.
func (o *Observed) noteComputes() {
	if len(o.computes) == 0 {
		return
	}
	o.record.Computes, o.record.Site = recordsOf(o.computes), o.site
	if !o.hasOffered() || o.offered.isEmpty() || o.runsWithOffered() {
		return
	}
	if !o.was.Unsettled {
		o.before, o.record.Before = o.offered, new(o.offered.text())
	}
	o.was.Unsettled, o.was.Withdrawn = true, o.withdrawnBy(o.offered).String()
}

func recordsOf(computes []compute) []Compute {
	var records []Compute
	for _, c := range computes {
		record := Compute{PID: c.PID, ID: c.id, CPUs: c.cpus.String(), Pages: c.pages, Memory: c.own}
		if c.isKnown {
			record.Sets = new(c.sets.text())
		}
		records = append(records, record)
	}
	return records
}

// afterWrite returns the records of the processes that run just after the agent has
// written sets to its file. One that was still starting may have read either version.
func (o *Observed) afterWrite(s sets) ([]Compute, error) {
	computes, unseen := o.computesIn(o.Census.Again())
	if len(computes) == 0 {
		return o.record.Computes, unseen
	}
	for i := range computes {
		c := &computes[i]
		isNew := !slices.Contains(o.computeIDs(), c.id)
		if hasSetsInEnv(c.Config) || !isNew && o.Now.Sub(c.Started()) > o.steadyTime() {
			continue
		}
		c.isKnown, c.cpus = false, c.cpus.Union(o.offered.all(), s.all())
	}
	return recordsOf(computes), unseen
}

func (o *Observed) computeIDs() []string {
	var ids []string
	for _, c := range o.computes {
		ids = append(ids, c.id)
	}
	return ids
}

// outdated returns the processes that do not provably run with the offered sets.
func (o *Observed) outdated() []compute {
	return slices.DeleteFunc(slices.Clone(o.computes), func(c compute) bool {
		if o.offered.isEmpty() && !o.annotates {
			// Without the agent's file, Nova is to have what its own files say.
			own, _ := configuredSets(c.Config)
			return c.isKnown && c.sets.equals(own)
		}
		// No restart would give it the memory settings if nothing hands them to it.
		return c.runsWith(o.offered) && !o.hasStalePages(c) || c.isKnown && c.sets.hasSameCPUs(o.offered) && !o.getsMemory(c)
	})
}

func (o *Observed) runsWithOffered() bool { return len(o.computes) > 0 && len(o.outdated()) == 0 }

func (o *Observed) nameOf(c compute) string {
	if c.PodUID != "" {
		return o.Census.PodName(c.PodUID)
	}
	return cmp.Or(c.Unit, fmt.Sprintf("PID %d", c.PID))
}

// checkComputes says which nova-compute lacks the offered sets, and whether a restart would mend that.
func (o *Observed) checkComputes() finding.List {
	if !o.was.Unsettled {
		return nil
	}
	var found finding.List
	for _, c := range o.outdated() {
		name := o.nameOf(c)
		switch {
		case o.offered.isEmpty():
			found = append(found, code.NovaRestartDue.Warning("the pools give Nova no CPUs, and nova-compute still runs: "+name,
				"Stop nova-compute on this node, and take its pod off the Node."))
		case o.fileName == "" && !c.Config.IsFromEnv(novaconf.DedicatedSet):
			found = append(found, code.CPUsPromisedTwice.Warning("nova-compute does not get the Node's CPU sets, and may put guests on other CPUs: "+name,
				wireSets))
		case !o.isAutomatic() && len(o.wouldStall()) > 0:
			found = append(found, code.RestartStallsGuests.Warning("nova-compute needs a restart for its settings, but "+o.describeStall(),
				"Migrate or stop those guests before you restart it."))
		case !o.isAutomatic():
			what := "CPU sets than the pools give"
			if c.isKnown && c.sets.hasSameCPUs(o.offered) {
				what = "memory settings or huge pages than the split gives"
			}
			found = append(found, code.NovaRestartDue.Warning("restart nova-compute, which still runs with other "+what+": "+name,
				"Restart it when no guest is being built or migrated on this host."+o.whyManual()))
		}
	}
	return found
}
