package audit

import (
	"fmt"
	"maps"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

const notInEffect = "The fence is not in effect. Run plan to see why, and apply to put it on."

// checkIntruders finds what can run on a pool of the guests' or of the switch's. What belongs to the host counts only
// under its fence, unless it has chosen the guests' CPUs.
func (a *auditor) checkIntruders(pool cpupool.Pool, inPool area) {
	report := func(kind Kind, all reaches, noun, remedy string) {
		for _, name := range inPool.touchedBy(all) {
			cpus := inPool.reachedBy(all[name])
			a.breach(Breach{kind, pool.Name, cpus, name, fmt.Sprintf("%s%s can run on CPUs %s of pool %q", noun, name, cpus, pool.Name), remedy})
		}
	}
	pods, services := a.reaches(Pod, (*occupant).answerable), a.reaches(Service, (*occupant).answerable)
	if layout.Switch.Owns(pool.Role) {
		// These are what the pool is for.
		for _, poll := range a.polls {
			if poll.isPinned() && poll.CPUs.IsSubsetOf(pool.CPUs) {
				delete(pods, poll.process.owner.name)
				delete(services, poll.process.owner.name)
			}
		}
		users := within(services, pool.CPUs)
		maps.DeleteFunc(services, func(name string, _ reach) bool { return users[name] != nil })
	}
	if a.fences.Has(config.FencePods) {
		report(PodReachesPool, pods, "pod ", notInEffect+" If it is on, restart the pod: its io_uring workers may have kept their earlier CPUs.")
	} else if pool.Role != cpupool.RoleVMShared {
		report(PodReachesPool, pods, "pod ", "Set fence: [pods], which keeps pods inside the default pool. On cgroup v1, set reserve: strict.")
	}
	if a.fences.Has(config.FenceHost) {
		report(ServiceReachesPool, services, "",
			"Run plan, which says where the fence does not hold. What runs in pinned.slice or machine.slice needs a CPUAffinity of its own.")
		report(ServiceReachesPool, a.reaches(KernelThread, (*occupant).answerable), "the kernel's thread ", notInEffect)
	} else if !layout.Switch.Owns(pool.Role) {
		report(ServiceReachesPool, within(services, a.guestsCPUs()), "", "It is pinned to the guests' CPUs. Pin it elsewhere, or give its CPUs a pool of their own.")
	}
	interrupts := a.reaches(Interrupt, (*occupant).answerable)
	if a.fences.Has(config.FenceIRQ) {
		report(IRQReachesPool, interrupts, "", notInEffect)
	} else if pool.Role != cpupool.RoleVMShared {
		aimed := within(interrupts, pool.CPUs)
		for _, name := range inPool.touchedBy(aimed) {
			cpus := inPool.reachedBy(aimed[name])
			a.note(Breach{IRQOnPool, pool.Name, cpus, name, fmt.Sprintf("%s is sent to CPUs %s of pool %q", name, cpus, pool.Name), "Add irq to the fence setting."})
		}
	}
}

// within returns those threads of some things which run nowhere but on these CPUs.
func within(all reaches, cpus cpuset.CPUSet) reaches {
	isWithin := census.PerList(func(own cpuset.CPUSet) bool { return own.IsSubsetOf(cpus) })
	some := reaches{}
	for name, r := range all {
		for _, l := range r {
			if isWithin(l) {
				some.add(name, l)
			}
		}
	}
	return some
}
