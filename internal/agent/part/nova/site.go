package nova

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
)

// Site is what the site has chosen in Nova's config, as far as it counts also while nova-compute is down.
type Site struct {
	ManagesPower bool `json:"managesPower,omitempty"`
}

func (o *Observed) siteOf(config novaconf.Config) Site {
	return Site{ManagesPower: novafacts.ManagesPower(config)}
}

// site goes by the nova-compute that was seen last, since the files of a container are gone with it.
func (o *Observed) site() Site {
	if o.config == nil || o.config.Fault != nil || len(o.computes) == 0 && len(o.record.Computes) > 0 {
		return o.record.Site
	}
	return o.siteOf(*o.config)
}
