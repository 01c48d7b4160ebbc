package interrupt

import (
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// This file is for callers that have no census. It takes what cannot be read for absent.

// IsGuests reports whether an interrupt is that of a device which is passed through.
func (a Affinity) IsGuests(h *host.Host) bool {
	drivers, _ := a.ReadDrivers(h)
	return drivers.AreGuests()
}

// Effective is ReadEffective without the error.
func (a Affinity) Effective(h *host.Host) cpuset.CPUSet {
	effective, _ := a.ReadEffective(h, host.CPULists{})
	return effective.CPUs
}

// Name describes the setting for people.
func (a Affinity) Name(h *host.Host) string {
	drivers, _ := a.ReadDrivers(h)
	return a.Describe(drivers)
}
