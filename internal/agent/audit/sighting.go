package audit

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
)

// sighting is a census, sorted by the names that a report gives.
type sighting struct {
	guests                                   []guest
	pods, guestsByName, services, interrupts reaches
	// fencedServices and movableInterrupts are those that a fence answers for.
	fencedServices, movableInterrupts reaches
	overruled                         *overruled
	unseen                            *gaps
}

func sight(c *census.Census, online cpuset.CPUSet, fences config.Fences, refused map[string]bool) *sighting {
	s := &sighting{
		pods: reaches{}, guestsByName: reaches{}, services: reaches{}, interrupts: reaches{},
		fencedServices: reaches{}, movableInterrupts: reaches{}, overruled: newOverruled(), unseen: &gaps{},
	}
	s.addProcesses(c, online, fences)
	s.addGuests(c)
	s.addInterrupts(c, refused)
	return s
}

func (s *sighting) addProcesses(c *census.Census, online cpuset.CPUSet, fences config.Fences) {
	processes, err := c.Processes().Get()
	s.unseen.processes.Add(err)
	spansAll, isEverywhere := census.PerList(online.IsSubsetOf), map[subject]bool{}
	for _, p := range processes {
		who, counts := subjectOf(c, p)
		isFenced := who.isBehind(fences)
		// Outside a fence, more threads say nothing new about what can already run everywhere.
		if !counts || !isFenced && isEverywhere[who] {
			continue
		}
		threads, err := p.Threads().Get()
		s.unseen.threads.Add(err)
		for _, t := range threads {
			s.addThread(who, t.CPUList)
			isEverywhere[who] = isEverywhere[who] || spansAll(t.CPUList)
		}
		if isFenced && len(threads) > 0 {
			asked, err := c.Asked(p.Group).Get()
			s.unseen.cgroups.Add(err)
			s.overruled.check(who.name, asked, threads)
		}
	}
}

func (s *sighting) addThread(who subject, cpus census.CPUList) {
	if who.owner == census.Container {
		s.pods.add(who.name, cpus)
		return
	}
	s.services.add(who.name, cpus)
	if who.owner == census.HostService {
		s.fencedServices.add(who.name, cpus)
	}
}

// subject is a pod or a service.
type subject struct {
	owner census.Owner
	name  string
}

// subjectOf reports false for a process that counts as neither. A guest counts
// as a guest even when libvirt's pod or service is its parent.
func subjectOf(c *census.Census, p *census.Process) (subject, bool) {
	// Its error is among those of the guests.
	if g, _ := p.Guest().Get(); g != nil && !g.IsPods() {
		return subject{}, false
	}
	switch {
	case p.Owner == census.Container && p.PodUID == "":
		return subject{p.Owner, fmt.Sprintf("of PID %d", p.PID)}, true
	case p.Owner == census.Container:
		return subject{p.Owner, cmp.Or(c.KnownPodName(p.PodUID), p.PodUID)}, true
	case p.Owner == census.HostService, p.Owner == census.OtherService:
		return subject{p.Owner, p.OwnerName()}, true
	}
	return subject{}, false
}

func (s subject) isBehind(fences config.Fences) bool {
	return s.owner == census.Container && fences.Has(config.FencePods) || s.owner == census.HostService && fences.Has(config.FenceHost)
}

func (s *sighting) addGuests(c *census.Census) {
	all, err := c.Guests().Get()
	s.unseen.guests.Add(err)
	for _, found := range all {
		if found.IsPods() {
			continue
		}
		g := newGuest(found)
		s.guests = append(s.guests, g)
		for _, cpus := range g.reach {
			s.guestsByName.add(g.Name, cpus)
		}
	}
	slices.SortStableFunc(s.guests, func(a, b guest) int { return cmp.Compare(a.Name, b.Name) })
}

// addInterrupts takes an interrupt for movable unless the kernel has refused it, or it is a guest's.
func (s *sighting) addInterrupts(c *census.Census, refused map[string]bool) {
	all, err := c.Interrupts().Get()
	s.unseen.interrupts.Add(err)
	for _, irq := range all {
		isGuests, err := irq.IsGuests().Get()
		s.unseen.interrupts.Add(err)
		name, cpus := irq.Name(), irq.CPUList
		if refused[irq.File] || isGuests {
			cpus, err = irq.Effective().Get()
			s.unseen.interrupts.Add(err)
		} else {
			s.movableInterrupts.add(name, cpus)
		}
		s.interrupts.add(name, cpus)
	}
}
