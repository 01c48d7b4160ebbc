// Package audit compares where tasks may really run with the pools, and with each other.
//
// A pod's pause process and the kernel's bound threads are fixtures, and never a breach: the first never runs, and the others
// belong to one CPU or follow an interrupt.
package audit

import (
	"cmp"
	"fmt"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Input is a node to audit.
type Input struct {
	Host     *host.Host
	Census   *census.Census
	Topology *cpupool.Topology
	// Layout is nil if nobody has chosen one.
	Layout *layout.Layout
	// Refused holds the files of the interrupts that the kernel has refused to move.
	Refused map[string]bool
	// LeavesNovaAlone says that the site has chosen to let a Nova without sets share all CPUs.
	LeavesNovaAlone bool
}

// auditor is one audit under way.
type auditor struct {
	Input
	*sighting
	report *Report
	pools  cpupool.Pools
	fences config.Fences
}

// Check audits a node.
func Check(in Input) *Report {
	a := &auditor{Input: in, sighting: sight(in), report: &Report{IsAsFound: in.Layout == nil, Breaches: []Breach{}, Notes: []Breach{}}}
	if in.Layout != nil {
		a.pools, a.fences = in.Layout.Online.Pools, in.Layout.Fences
	} else {
		a.pools = a.foundPools()
	}
	unpooled := in.Topology.Online
	for _, pool := range a.pools {
		unpooled = unpooled.Difference(pool.CPUs)
		a.checkPool(pool)
	}
	a.checkStrayGuests("", newArea(unpooled))
	a.checkSharedPins()
	a.checkPollThreads()
	a.checkOverruled()
	a.checkNova()
	a.checkHost()
	a.checkMemory()
	a.report.Unseen, a.report.Occupants = a.unseen.list(), a.list(in.Topology.Present)
	return a.report
}

func (a *auditor) breach(b Breach) { a.report.Breaches = append(a.report.Breaches, b) }

func (a *auditor) note(b Breach) { a.report.Notes = append(a.report.Notes, b) }

func (a *auditor) guestsCPUs() cpuset.CPUSet { return layout.Guests.Among(a.pools) }

// foundPools returns those that the node runs with: Nova's sets, or without any the guests' pins, and the CPUs of
// the poll threads. Each gets only what the ones before have left, so that an overlap shows as a breach.
func (a *auditor) foundPools() cpupool.Pools {
	dedicated := a.nova.dedicated
	if a.nova.all().IsEmpty() {
		dedicated = a.pinnedCPUs()
	}
	var pools cpupool.Pools
	rest := a.Topology.Online
	for _, pool := range []cpupool.Pool{
		{Role: cpupool.RoleVM, CPUs: dedicated}, {Role: cpupool.RoleVMShared, CPUs: a.nova.shared},
		{Role: cpupool.RoleVM, Name: "vcpu_pin_set", CPUs: a.nova.legacy},
		{Role: cpupool.RoleDPDK, CPUs: a.polledCPUs()}, {Role: cpupool.RoleDefault, Name: "rest", CPUs: rest},
	} {
		pool.Name, pool.CPUs = cmp.Or(pool.Name, string(pool.Role)), pool.CPUs.Intersection(rest)
		if rest = rest.Difference(pool.CPUs); !pool.CPUs.IsEmpty() {
			pools = append(pools, pool)
		}
	}
	return pools
}

func (a *auditor) checkPool(pool cpupool.Pool) {
	cpus := newArea(pool.CPUs)
	there := func(class Class) []string { return cpus.touchedBy(a.reaches(class, (*occupant).whole)) }
	a.report.Pools = append(a.report.Pools, Pool{
		Name: pool.Name, Role: pool.Role, CPUs: pool.CPUs.String(),
		Pods: there(Pod), Guests: there(Guest), Services: there(Service), KernelThreads: there(KernelThread), Interrupts: there(Interrupt),
	})
	if layout.Guests.Owns(pool.Role) || layout.Switch.Owns(pool.Role) {
		a.checkIntruders(pool, cpus)
	}
	if !layout.Guests.Owns(pool.Role) {
		a.checkStrayGuests(pool.Name, cpus)
	}
	isolated := pool.CPUs.Intersection(a.Topology.Isolated)
	switch pool.Role {
	case cpupool.RoleVM:
		// The older option has one set for pinned and for floating guests.
		if !pool.CPUs.IsSubsetOf(a.nova.legacy) {
			a.checkFloatingGuests(pool.Name, cpus)
		}
	case cpupool.RoleVMShared:
		a.checkPinsOnShared(pool)
		if !isolated.IsEmpty() && pool.CPUs.Size() > 1 {
			a.breach(Breach{SharedIsolated, pool.Name, isolated.String(), "",
				fmt.Sprintf("the kernel isolates CPUs %s of pool %q, and so balances no floating guest's threads over them", isolated, pool.Name),
				"Take them out of isolcpus on the kernel's command line and reboot, or give the pool other CPUs."})
		}
	case cpupool.RoleDPDK:
		if busy := pool.CPUs.Difference(isolated); !busy.IsEmpty() {
			a.breach(Breach{DPDKNotIsolated, pool.Name, busy.String(), "",
				fmt.Sprintf("the kernel does not isolate CPUs %s of pool %q", busy, pool.Name),
				"Add them to isolcpus on the kernel's command line, and reboot."})
		}
	}
}
