package census

import (
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Guests returns the guests that are defined on the node or run there, each once. They are unseen
// if a definition, any process, or a guest's command line or threads cannot be read.
func (c *Census) Guests() Seen[[]Guest] {
	return once(&c.guests, func() ([]Guest, error) {
		var faults host.Faults
		homes, err := c.Homes().Get()
		faults.Add(err)
		defined, err := readDefined(homes, c.lists)
		faults.Add(err)
		processes, err := c.Processes().Get()
		faults.Add(err)
		var running []Guest
		for _, p := range processes {
			g, err := p.Guest().Get()
			if p.nameFault == nil {
				// Otherwise it is among the faults of the processes.
				faults.Add(err)
			}
			if g != nil {
				running = append(running, *g)
			}
		}
		return mergeGuests(defined, running), faults.Err()
	})
}

// Guest returns the guest that the process runs, without what its definition adds, or nil.
func (p *Process) Guest() Seen[*Guest] {
	return once(&p.guest, func() (*Guest, error) {
		if p.nameFault != nil {
			return nil, p.nameFault
		}
		g, err := p.readRunning()
		if g != nil && g.IsNovas && p.IsTenants() {
			// It is that of an OpenStack in the pod, as a CI job runs one.
			g.IsNovas = false
		}
		return g, err
	})
}

// TrapsGuests reports whether the process is a libvirt that would start Nova's guests in its own cgroup.
func (p *Process) TrapsGuests() Seen[bool] {
	return once(&p.trapsGuests, func() (bool, error) {
		if !p.IsLibvirt() {
			return false, p.nameFault
		}
		mounts, err := p.ReadMounts()
		return trapsChildren(mounts), err
	})
}
