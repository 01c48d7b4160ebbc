package census

import (
	"fmt"
	"path"
	"strconv"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Interrupt is the kernel's setting for where one interrupt may run, or new ones, or unbound kernel work.
type Interrupt struct {
	// File holds the setting, and is its key.
	File string
	CPUList

	census    *Census
	drivers   Seen[Drivers]
	effective Seen[CPUList]
}

// Interrupts returns the settings that the node has: the default, that for unbound work, and then the others by number.
func (c *Census) Interrupts() Seen[[]*Interrupt] {
	return once(&c.interrupts, func() ([]*Interrupt, error) {
		var faults host.Faults
		settings, err := readAffinities(c.host)
		faults.Add(err)
		all := make([]*Interrupt, 0, len(settings))
		for _, a := range settings {
			cpus, err := c.lists.Parse(a.List)
			if err != nil {
				faults.Add(fmt.Errorf("%s: %w", a.File, err))
				continue
			}
			all = append(all, &Interrupt{File: a.File, CPUList: cpus, census: c})
		}
		return all, faults.Err()
	})
}

// Affinity returns the setting in the form that can be written.
func (i *Interrupt) Affinity() Affinity {
	return Affinity{File: i.File, List: i.List}
}

func (i *Interrupt) readDrivers() (Drivers, error) {
	return once(&i.drivers, func() (Drivers, error) { return i.Affinity().ReadDrivers(i.census.host) }).Get()
}

// IsGuests reports whether it is the interrupt of a device which is passed through.
func (i *Interrupt) IsGuests() Seen[bool] {
	drivers, err := i.readDrivers()
	return Saw(drivers.AreGuests(), err)
}

// Name describes the setting for people, with its drivers if they can be read.
func (i *Interrupt) Name() string {
	drivers, _ := i.readDrivers()
	return i.Affinity().Describe(drivers)
}

// Effective returns the CPUs that the interrupt was last sent to. Where the kernel
// does not tell, and beside an error, those are all that it may be sent to.
func (i *Interrupt) Effective() Seen[CPUList] {
	return once(&i.effective, func() (CPUList, error) { return i.Affinity().ReadEffective(i.census.host, i.census.lists) })
}

// Node returns the NUMA node of the interrupt's device, or -1 if the kernel does not tell.
func (i *Interrupt) Node() int {
	text, _ := i.census.host.Get(path.Dir(i.File) + "/node")
	node, err := strconv.Atoi(text)
	if err != nil {
		return -1
	}
	return node
}
