package census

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
