package census

import (
	"slices"
	"strings"
)

// Effective returns the CPUs that the kernel gives a cgroup. That it does not exist is an answer, and no error.
func (c *Census) Effective(group string) Seen[Cpuset] {
	return onceEach(c.effective, group, func() (Cpuset, error) {
		return readEffective(c.host, group, c.lists, func(parent string) (Cpuset, error) { return c.Effective(parent).Get() })
	})
}

// Asked returns the CPUs that a cgroup is set to. They are none if it takes its parent's, or does not exist.
func (c *Census) Asked(group string) Seen[CPUList] {
	return onceEach(c.asked, group, func() (CPUList, error) { return readAsked(c.host, group, c.lists) })
}

// Slices returns all slices beneath a cgroup, each before its own children.
func (c *Census) Slices(group string) Seen[[]string] {
	return onceEach(c.slices, group, func() ([]string, error) { return readSlices(c.host, group) })
}

// Tops returns the top-level cgroups that may have a process.
func (c *Census) Tops() Seen[[]string] {
	return once(&c.tops, func() ([]string, error) { return readTops(c.host) })
}

// HiddenTops returns the top-level cgroups that have processes by the kernel's word, of which the census has none.
func (c *Census) HiddenTops() Seen[[]string] {
	tops, unlisted := c.Tops().Get()
	// Their error is a fault of its own.
	processes, _ := c.Processes().Get()
	isSeen := map[string]bool{}
	for _, p := range processes {
		isSeen[TopOf(p.Group)] = true
	}
	return Saw(slices.DeleteFunc(slices.Clone(tops), func(top string) bool {
		// Asking again passes over one whose last process has ended meanwhile.
		events, _ := c.host.Get(cgroupMount + top + "/cgroup.events")
		return isSeen[top] || !strings.Contains(events, "populated 1")
	}), unlisted)
}
