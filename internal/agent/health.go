package agent

import (
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
)

// whileDown is the time between looks while kubelet is down. Its start sends no event.
const whileDown = 10 * time.Second

// health follows kubelet's processes from round to round. One that keeps crashing
// does run for a moment now and then, so a single look cannot tell.
type health struct {
	isDown bool
	// young is the ID of a process that had not yet stayed up for the time to settle.
	young string
}

// whyKubeletIsDown returns "" if kubelet is up, or may be, or has never been in use on this host.
func (r *round) whyKubeletIsDown(v view) string {
	h, running := &r.memory.health, v.snapshot.Kubelet.Running
	if running == nil {
		isInUse := v.kubelet != nil && v.snapshot.Kubelet.AwaitsStart() && (r.Host.Live || r.unattended) || r.Host.Live && r.link.Node != nil
		if r.booting || v.kubeletIsUnseen || !isInUse {
			return ""
		}
		h.isDown = true
		r.lookAgainIn(whileDown)
		return "no kubelet runs"
	}
	left := r.settings.Settle - r.Host.Now().Sub(running.Started)
	if running.Started.IsZero() || left <= 0 || r.restart == outcome.Verified || r.restart == outcome.RolledBack {
		*h = health{}
		return ""
	}
	r.lookAgainIn(left)
	*h = health{isDown: h.isDown || h.young != "" && h.young != running.ID, young: running.ID}
	if h.isDown {
		return "kubelet has started again, and has yet to stay up for " + r.settings.Settle.String()
	}
	return ""
}
