package audit

import "github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"

// Unseen is something that the audit could not read, so that it may have missed a breach.
type Unseen struct {
	// What is processes, threads, cgroups, guests, interrupts or settings.
	What string `json:"what"`
	// Error names the first such file, and counts the others.
	Error string `json:"error"`
}

// gaps collects the errors of a census.
type gaps struct{ processes, threads, cgroups, guests, interrupts, settings host.Faults }

func (g *gaps) list() []Unseen {
	all := []Unseen{}
	add := func(what string, err error) {
		if err != nil {
			all = append(all, Unseen{what, err.Error()})
		}
	}
	add("processes", g.processes.Err())
	add("threads", g.threads.Err())
	add("cgroups", g.cgroups.Err())
	add("guests", g.guests.Err())
	add("interrupts", g.interrupts.Err())
	add("settings", g.settings.Err())
	return all
}
