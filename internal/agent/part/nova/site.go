package nova

import (
	"strconv"

	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/plan"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Site is what the site has chosen in Nova's config, as far as it counts also while nova-compute is down.
type Site struct {
	// PowersDown is cpu_power_management, and nil if the config was never seen.
	PowersDown *bool `json:"powersDown,omitempty"`
	// UsesGovernor says that Nova slows idle CPUs down, and does not take them offline.
	UsesGovernor bool `json:"usesGovernor,omitempty"`
	// HasFileMemory says that the guests' memory is in files, and Nova offers the size of those in place of RAM.
	HasFileMemory bool `json:"hasFileMemory,omitempty"`
	// Pages are its own lines of reserved_huge_pages, as nodeapi.HugePages writes them.
	Pages string `json:"pages,omitempty"`
}

func siteOf(config novaconf.Config) Site {
	fileMiB, _ := strconv.Atoi(config.Get(novaconf.FileMemory).Text)
	return Site{
		PowersDown: new(novafacts.ManagesPower(config)), UsesGovernor: novafacts.LowGovernor(config) != "", HasFileMemory: fileMiB > 0,
		Pages: config.Pages(func(source string) bool { return !config.IsAgents(source) }).String(),
	}
}

func (s Site) managesPower() bool { return ptr.Deref(s.PowersDown, false) }

func (s Site) switchesOff() bool { return s.managesPower() && !s.UsesGovernor }

// readSite goes by the nova-compute that was seen last, since the files of a container are gone with it.
func (o *Observed) readSite() {
	o.config = o.readConfig()
	if o.config != nil && o.config.Fault == nil && (len(o.computes) > 0 || len(o.record.Computes) == 0) {
		o.site = siteOf(*o.config)
	}
}

// glance returns Nova as it is before a layout is chosen.
func (p *Part) glance(s *plan.Snapshot, record Record) *Observed {
	o := p.begin(s, record)
	o.computes, o.computeFault = o.knownComputes()
	o.readSite()
	return o
}

// ClaimedPages implements plan.Claiming.
func (p *Part) ClaimedPages(s *plan.Snapshot, record Record) nodeapi.HugePages {
	o := p.glance(s, record)
	_, huge := o.bySize(ram.Pages(o.site.Pages))
	return huge
}
