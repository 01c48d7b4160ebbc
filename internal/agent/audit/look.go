package audit

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cgroup"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/interrupt"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/workload"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// sighting is where everything on a host may run.
type sighting struct {
	guests                     []workload.Guest
	pods, services, interrupts reaches
	// fencedServices and movableInterrupts are those that a fence answers for.
	fencedServices, movableInterrupts reaches
	overruled                         []Breach
}

// reaches holds, by name, the CPUs that any task of something may use.
type reaches map[string]cpuset.CPUSet

func (r reaches) touching(cpus cpuset.CPUSet) []string {
	names := []string{}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !cpus.Intersection(r[name]).IsEmpty() {
			names = append(names, name)
		}
	}
	return names
}

func (r reaches) add(name string, cpus cpuset.CPUSet) {
	if !cpus.IsSubsetOf(r[name]) {
		r[name] = r[name].Union(cpus)
	}
}

func (s sighting) guestCPUs() reaches {
	all := reaches{}
	for _, g := range s.guests {
		all.add(g.Name, g.CPUs())
	}
	return all
}

// look counts a guest as a guest even when libvirt's pod is its parent.
func look(h *host.Host, t *cpupool.Topology, fences config.Fences) sighting {
	s := sighting{pods: reaches{}, services: reaches{}, fencedServices: reaches{}}
	names := workload.PodNames(h)
	for _, p := range h.Processes() {
		if guest, ok := workload.AsGuest(p); ok {
			s.guests = append(s.guests, guest)
			continue
		}
		group := cgroup.Of(p)
		var name string
		var all reaches
		var isFenced bool
		switch {
		case p.InPod && !workload.IsRuntimeHelper(p):
			name, all, isFenced = cmp.Or(names[p.PodUID], p.PodUID, fmt.Sprintf("of PID %d", p.PID)), s.pods, fences.Has(config.FencePods)
		case !p.InPod && cgroup.IsHosts(group):
			name, all, isFenced = cmp.Or(p.Unit, path.Base(group)), s.fencedServices, fences.Has(config.FenceHost)
		case p.Unit != "":
			name, all = p.Unit, s.services
		}
		if all == nil || !isFenced && t.Online.IsSubsetOf(all[name]) {
			continue
		}
		threads := p.Threads()
		for _, thread := range threads {
			all.add(name, thread.CPUs)
		}
		if b, ok := overruled(h, name, group, threads, isFenced); ok && !slices.ContainsFunc(s.overruled, func(b Breach) bool { return b.Subject == name }) {
			s.overruled = append(s.overruled, b)
		}
	}
	maps.Copy(s.services, s.fencedServices)
	slices.SortStableFunc(s.guests, func(a, b workload.Guest) int { return cmp.Compare(a.Name, b.Name) })
	s.interrupts, s.movableInterrupts = lookAtInterrupts(h)
	return s
}

// pollThread matches the names that Open vSwitch, DPDK and VPP give to threads which need a CPU each.
var pollThread = regexp.MustCompile(`^(pmd-c\d+|pmd\d+|lcore-(worker|slave)-\d+|dpdk-worker\d+|vpp_wk_\d+)`)

// overruled finds a process that started inside a fence and asked for CPUs outside it. The kernel
// gives it the whole fence instead, and many programs run on like that.
func overruled(h *host.Host, name, group string, threads []host.Thread, isFenced bool) (Breach, bool) {
	if !isFenced || len(threads) == 0 {
		return Breach{}, false
	}
	const remedy = "Run it outside the fence, as docs/fences.md shows for a DPDK pod and for a service. Under the static CPU manager, keep one CPU free of Guaranteed pods."
	if asked, has := cgroup.Asked(h, group), threads[0].CPUs; !asked.IsEmpty() && asked.Intersection(has).IsEmpty() {
		return Breach{PinOverruled, "", has.String(), name, fmt.Sprintf("%s is set to CPUs %s, and the fence runs it on %s", name, asked, has), remedy}, true
	}
	for _, t := range threads {
		if pollThread.MatchString(t.Name) && t.CPUs.Size() > 1 {
			return Breach{PinOverruled, "", t.CPUs.String(), name,
				fmt.Sprintf("the poll thread %q of %s has no CPU of its own, and floats over %s inside the fence", t.Name, name, t.CPUs), remedy}, true
		}
	}
	return Breach{}, false
}

// lookAtInterrupts takes an interrupt for movable unless the agent has recorded the kernel's refusal.
func lookAtInterrupts(h *host.Host) (all, movable reaches) {
	all, movable = reaches{}, reaches{}
	record, _ := state.OpenIRQ(h)
	settings, _ := interrupt.All(h)
	for _, a := range settings {
		switch name := a.Name(h); {
		case record.Affinities[a.File].IsRefused || a.IsGuests(h):
			all[name] = a.Effective(h)
		default:
			all[name] = a.CPUs()
			movable[name] = all[name]
		}
	}
	return all, movable
}
