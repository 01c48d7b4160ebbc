package nova

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// usable returns the sets of some pools without their offline CPUs, since one such CPU
// makes every resource update fail. A dedicated one stays if Nova itself may have
// switched it off, or if taking it from a pinned guest would do the same harm.
func (o *Observed) usable(pools cpupool.Pools) sets {
	s, stays := setsOf(pools), o.Topology.Online
	// The sets are for the next start, so files that can be read beat the last process.
	site := o.site
	if o.config != nil && o.config.Fault == nil {
		site = siteOf(*o.config)
	}
	switch {
	case site.PowersDown == nil:
		stays = stays.Union(o.offered.dedicated)
	case site.switchesOff():
		stays = s.dedicated
	case !o.offered.dedicated.IsSubsetOf(stays):
		stays = stays.Union(o.pinnedCPUs().Intersection(o.offered.dedicated))
	}
	return sets{dedicated: s.dedicated.Intersection(stays), shared: s.shared.Intersection(o.Topology.Online)}
}

// checkConfig finds what in Nova's own config would stop it beside some sets, or override them with others.
func (o *Observed) checkConfig(s sets) finding.List {
	if o.config == nil {
		return nil
	}
	var found finding.List
	for _, option := range []novaconf.Option{novaconf.VCPUPinSet, novaconf.ReservedHostCPUs} {
		value := o.config.Get(option)
		if value.Text != "" && (option == novaconf.VCPUPinSet || value.Text != "0") {
			found = append(found, conflict(fmt.Sprintf("%s sets %s, and Nova does not start with that beside its CPU sets", value.Source, option.Key),
				"Remove the key. If nova-compute must restart for that, as a pod does, give it cpu_dedicated_set and cpu_shared_set in its place."))
		}
	}
	found = append(found, o.checkPowerStart(s)...)
	// A container may get a copy of the file under another name, so only a restart can tell.
	if o.fileName == "" || len(o.computes) > 0 && o.mayHaveCopy(o.computes[0]) {
		return found
	}
	if o.config.Fault != nil {
		return append(found, code.FileUnreadable.Error(o.config.Fault.Error(), "Run the agent as root, and check the file."))
	}
	if !slices.Contains(o.config.Files, o.fileName) {
		return append(found, conflict(fmt.Sprintf("nova-compute does not read %s, but only: %s", o.fileName, cmp.Or(code.Enumerate(slices.Concat(o.config.Files, o.config.Dirs)), "its defaults")),
			"Add --config-dir "+path.Dir(o.fileName)+" to the end of its command line, or give novaConfig a name in a directory that it reads."))
	}
	note := func(option novaconf.Option, isEqual bool) {
		if !isEqual && o.config.Beats(option, o.fileName) && (!o.annotates || !o.config.IsFromEnv(option)) {
			found = append(found, o.overridden(option, o.fileName))
		}
	}
	configured, isValid := configuredSets(*o.config)
	note(novaconf.DedicatedSet, isValid && configured.dedicated.Equals(s.dedicated))
	note(novaconf.SharedSet, isValid && configured.shared.Equals(s.shared))
	return found
}

func (o *Observed) overridden(option novaconf.Option, file string) finding.Finding {
	return conflict(fmt.Sprintf("nova-compute takes %s from %s, which overrides %s", option.Key, o.config.Get(option).Source, file), "Remove it there.")
}

// mayHaveCopy reports whether a process is not a unit's with the host's own files.
func (o *Observed) mayHaveCopy(c compute) bool { return c.Unit == "" || c.HasOwnRoot(o.Host) }

// checkSlice finds CPUs to which libvirt could pin no guest. That stops a change only if Nova does not have them yet.
func (o *Observed) checkSlice(s sets) finding.List {
	// The kernel has no such file unless the slice has a cpuset.
	allowed, unseen := o.Census.Asked("/machine.slice").Get()
	if unseen != nil && !s.all().IsSubsetOf(o.offered.all()) {
		return finding.List{plan.Unseen("on which CPUs machine.slice lets a guest start", unseen)}
	}
	beyond := s.all().Difference(allowed.CPUs)
	if allowed.CPUs.IsEmpty() || beyond.IsEmpty() {
		return nil
	}
	f := conflict(fmt.Sprintf("Nova is to have CPUs %s, and no guest can start there, because machine.slice is confined to %s", beyond, allowed.CPUs),
		"Find its AllowedCPUs with systemctl cat machine.slice, and add those CPUs or remove the setting.")
	if beyond.IsSubsetOf(o.offered.all()) {
		return code.AsWarnings(f)
	}
	return finding.List{f}
}
