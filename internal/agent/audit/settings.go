package audit

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// novaSets are the CPUs that Nova's config gives it.
type novaSets struct {
	// isKnown says that Nova is on the node, and that its config could be read.
	isKnown bool
	// isDormant says that only its files are, with no sign that it runs or would start.
	isDormant bool
	// legacy is vcpu_pin_set.
	dedicated, shared, legacy cpuset.CPUSet
	managesPower              bool
}

func (n novaSets) all() cpuset.CPUSet { return n.dedicated.Union(n.shared, n.legacy) }

func (s *sighting) addNova(in Input) {
	// Their error is among those of the processes and the guests.
	computes, _ := novafacts.All(in.Census, "").Get()
	var c novaconf.Config
	var isDormant bool
	switch {
	case len(computes) > 0:
		c = computes[0].Config
	case novafacts.IsEnabled(in.Host):
		c = novafacts.NextConfig(in.Host, "")
	case novafacts.IsSaved(in.Host):
		c = novafacts.NextConfig(in.Host, "")
		isDormant = !slices.ContainsFunc(s.processes, func(p process) bool { return p.Name == "nova-compute" })
	default:
		return
	}
	if homes, err := in.Census.Homes().Get(); len(homes) == 0 && err == nil {
		s.unseen.guests.Add(census.ErrNoHome)
	}
	var fault error
	read := func(option novaconf.Option) cpuset.CPUSet {
		value := c.Get(option)
		cpus, err := cpupool.ParseList(value.Text)
		if err != nil {
			fault = fmt.Errorf("%s in %s: %w", option.Key, value.Source, err)
		}
		return cpus
	}
	s.nova = novaSets{dedicated: read(novaconf.DedicatedSet), shared: read(novaconf.SharedSet), legacy: read(novaconf.VCPUPinSet), managesPower: novafacts.ManagesPower(c)}
	if !c.IsFromEnv(novaconf.DedicatedSet) || !c.IsFromEnv(novaconf.SharedSet) {
		fault = cmp.Or(c.Fault, fault)
	}
	s.nova.isKnown, s.nova.isDormant = fault == nil, isDormant
	s.unseen.settings.Add(fault)
}

// checkNova compares Nova's sets with each other, and with its pools.
func (a *auditor) checkNova() {
	n := a.nova
	if !n.isKnown {
		return
	}
	if both := n.dedicated.Intersection(n.shared); !both.IsEmpty() {
		a.breach(Breach{NovaSetsOverlap, "", both.String(), "", fmt.Sprintf("Nova's cpu_dedicated_set and cpu_shared_set both have CPUs %s", both),
			"Take them out of one. Nova-compute does not start like this."})
	}
	const replace = "Replace it with cpu_dedicated_set and cpu_shared_set."
	switch {
	case n.legacy.IsEmpty():
	case n.dedicated.IsEmpty():
		a.note(Breach{OldNovaOption, "", n.legacy.String(), "", "Nova has vcpu_pin_set, under which pinned and floating guests get the same CPUs", replace})
	default:
		a.breach(Breach{NovaSetsOverlap, "", n.legacy.String(), "", "Nova has vcpu_pin_set beside cpu_dedicated_set", replace})
	}
	offered, why, report := n.all(), "Nova's sets have", a.breach
	if offered.IsEmpty() && !a.LeavesNovaAlone {
		offered, why = a.Topology.Online, "Nova has no CPU sets, and so offers"
		if n.isDormant {
			why, report = "nova.conf has no CPU sets, so a nova-compute that started would offer", a.note
		}
	}
	if beyond := offered.Intersection(a.Topology.Online).Difference(a.guestsCPUs()); !beyond.IsEmpty() {
		report(Breach{NovaOutsidePool, "", beyond.String(), "", fmt.Sprintf("%s CPUs %s, which are not in the guests' pools", why, beyond),
			"Give Nova the vm and vm-shared pools as its sets, and restart nova-compute. Run plan to see how the agent would do that."})
	}
}

// checkHost looks at the settings of systemd and the kernel.
func (a *auditor) checkHost() {
	affinity, err := systemd.ManagerAffinity(a.Host)
	a.unseen.settings.Add(err)
	exclusive := a.pools.CPUs(cpupool.RoleVM).Union(layout.Switch.Among(a.pools))
	if both := affinity.Intersection(exclusive); !both.IsEmpty() && !a.fences.Has(config.FenceHost) {
		a.breach(Breach{AffinityReachesPool, "", both.String(), "", fmt.Sprintf("systemd's CPUAffinity gives all services CPUs %s, which are for pinned guests or poll threads", both),
			"Take them out of CPUAffinity in /etc/systemd/system.conf, or add host to the fence setting."})
	}
	if both := affinity.Intersection(a.Topology.Isolated); !both.IsEmpty() {
		a.note(Breach{AffinityIsolated, "", both.String(), "", fmt.Sprintf("systemd's CPUAffinity has the isolated CPUs %s, where the kernel balances no load", both),
			"Take them out of CPUAffinity, or out of isolcpus."})
	}
	const fewestCPUs, leastPercent = 5, 5
	online := a.Topology.Online
	if rest := online.Difference(exclusive.Union(a.guestsCPUs())); !rest.Equals(online) && (rest.Size() < fewestCPUs || 100*rest.Size() < leastPercent*online.Size()) {
		a.note(Breach{FewHostCPUs, "", rest.String(), "", fmt.Sprintf("guests and poll threads leave the host and the pods only %d of %d CPUs", rest.Size(), online.Size()),
			"Leave them more if their work waits for a CPU."})
	}
	if a.nova.managesPower {
		exclusive = layout.Switch.Among(a.pools)
	}
	a.checkGovernors(exclusive)
}

func (a *auditor) checkGovernors(cpus cpuset.CPUSet) {
	governors := a.Host.Governors(cpus)
	delete(governors, "performance")
	for _, name := range slices.Sorted(maps.Keys(governors)) {
		list := governors[name].String()
		a.note(Breach{SlowGovernor, "", list, "", fmt.Sprintf("CPUs %s are for pinned guests or poll threads, and have the governor %q", list, name),
			"Set it to performance, as TuneD's profiles for such hosts do."})
	}
}
