package audit

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
)

// sighting is a census, sorted by the names that a report gives.
type sighting struct {
	occupants map[subject]*occupant
	guests    []guest
	polls     []poll
	// processes are those of pods and services, with the occupant that each belongs to.
	processes []process
	nova      novaSets
	unseen    gaps
}

// subject is the key of an occupant.
type subject struct {
	class Class
	name  string
}

type occupant struct {
	threads int
	// all is where it may run. Of that, free is where its threads may that are judged by the pools alone.
	all, free reach
}

func (o *occupant) whole() reach      { return o.all }
func (o *occupant) answerable() reach { return o.free }

type process struct {
	*census.Process
	owner subject
}

func sight(in Input) *sighting {
	s := &sighting{occupants: map[subject]*occupant{}}
	s.addGuests(in.Census)
	s.addProcesses(in.Census)
	s.addInterrupts(in.Census, in.Refused)
	s.addNova(in)
	return s
}

func (s *sighting) add(who subject, cpus census.CPUList, isAnswerable bool) *occupant {
	o := s.occupants[who]
	if o == nil {
		o = &occupant{all: reach{}, free: reach{}}
		s.occupants[who] = o
	}
	o.all[cpus.List] = cpus
	if isAnswerable {
		o.free[cpus.List] = cpus
	}
	return o
}

// reaches returns one reach of each occupant of a class.
func (s *sighting) reaches(class Class, reachOf func(*occupant) reach) reaches {
	all := reaches{}
	for who, o := range s.occupants {
		if who.class == class {
			all[who.name] = reachOf(o)
		}
	}
	return all
}

// list returns the occupants, by class and name.
func (s *sighting) list(present cpuset.CPUSet) []Occupant {
	all, machine := make([]Occupant, 0, len(s.occupants)), newArea(present)
	for who, o := range s.occupants {
		all = append(all, Occupant{Class: who.class, Name: who.name, CPUs: machine.reachedBy(o.all), Threads: o.threads})
	}
	slices.SortFunc(all, func(a, b Occupant) int { return cmp.Or(cmp.Compare(a.Class, b.Class), cmp.Compare(a.Name, b.Name)) })
	return all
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
			s.add(subject{Guest, g.ID()}, cpus, false)
		}
	}
	slices.SortStableFunc(s.guests, func(a, b guest) int { return cmp.Compare(a.Name, b.Name) })
}

func (s *sighting) addProcesses(c *census.Census) {
	processes, err := c.Processes().Get()
	if len(processes) == 0 && err == nil {
		err = errors.New("the saved host has none under /proc")
	}
	s.unseen.processes.Add(err)
	hidden, err := c.HiddenTops().Get()
	s.unseen.cgroups.Add(err)
	for _, top := range hidden {
		s.unseen.processes.Add(fmt.Errorf("the cgroup %s has some that /proc does not show", top))
	}
	guestIn := map[string]string{}
	for _, p := range processes {
		if g, _ := p.Guest().Get(); g != nil && p.Owner == census.Machine {
			guestIn[census.GuestCgroupOf(p.Group)] = g.ID()
		}
	}
	for _, p := range processes {
		s.addProcess(p, s.subjectOf(c, p, guestIn))
	}
}

func (s *sighting) addProcess(p *census.Process, who subject) {
	threads, err := p.Threads().Get()
	s.unseen.threads.Add(err)
	// Libvirt goes where its guests are, and no fence can keep it from that.
	isLibvirt := who.class == Service && p.IsLibvirt()
	for _, t := range threads {
		isJudged := !isLibvirt
		if who.class != Guest && census.IsPollThread(t) {
			s.polls = append(s.polls, poll{t, process{p, who}})
			isJudged = who.class == Pod || t.CPUs.Size() > 1
		}
		s.add(who, t.CPUList, isJudged).threads++
	}
	if len(threads) > 0 && (who.class == Pod || who.class == Service) {
		s.processes = append(s.processes, process{p, who})
	}
}

// subjectOf counts a guest as a guest even when libvirt's pod or service is its parent. GuestIn holds the guests by their own cgroups.
func (s *sighting) subjectOf(c *census.Census, p *census.Process, guestIn map[string]string) subject {
	// Its error is among those of the guests.
	if g, _ := p.Guest().Get(); g != nil && !g.IsPods() {
		return subject{Guest, g.ID()}
	}
	mobility, err := p.Mobility().Get()
	s.unseen.threads.Add(err)
	switch {
	case mobility == census.Bound:
		return subject{Fixture, "the kernel's bound threads"}
	case mobility == census.Movable:
		return subject{KernelThread, p.Name}
	case p.Owner == census.RuntimeHelper:
		return subject{Fixture, "the pods' sandboxes"}
	case p.Owner == census.Machine:
		group := census.GuestCgroupOf(p.Group)
		return subject{Guest, cmp.Or(guestIn[group], path.Base(group))}
	case p.Owner == census.Container && p.PodUID == "":
		return subject{Pod, fmt.Sprintf("of PID %d", p.PID)}
	case p.Owner == census.Container:
		return subject{Pod, cmp.Or(c.KnownPodName(p.PodUID), p.PodUID)}
	}
	return subject{Service, p.OwnerName()}
}

// addInterrupts takes an interrupt for movable unless the kernel has refused it, or it is a guest's.
func (s *sighting) addInterrupts(c *census.Census, refused map[string]bool) {
	all, err := c.Interrupts().Get()
	s.unseen.interrupts.Add(err)
	for _, irq := range all {
		isGuests, err := irq.IsGuests().Get()
		s.unseen.interrupts.Add(err)
		cpus, isMovable := irq.CPUList, !refused[irq.File] && !isGuests
		if !isMovable {
			cpus, err = irq.Effective().Get()
			s.unseen.interrupts.Add(err)
		}
		s.add(subject{Interrupt, irq.Name()}, cpus, isMovable)
	}
}
