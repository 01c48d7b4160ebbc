package fakenode

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
)

// Cgroups is the cpusets of cgroup v2 under systemd, with their traps: a refused write is no
// error, a list cannot be cleared, no CPU in common means all of the parent's, and a directory
// of drop-ins counts for new pods only once systemd has loaded some other unit.
type Cgroups struct {
	Host Host
	// Stuck names a unit whose writes the kernel refuses.
	Stuck string
	// LacksCapability keeps the agent from pinning threads.
	LacksCapability bool
	// Properties holds AllowedCPUs of each unit that has it.
	Properties map[string]cpuset.CPUSet

	all        cpuset.CPUSet
	erasesPins bool
	// asked holds cpuset.cpus of each cgroup.
	asked       map[string]cpuset.CPUSet
	threads     map[int]*thread
	seesDropIns bool
}

// thread is the only one of its process.
type thread struct {
	Process
	// chosen is empty if it has no pin, and whole is its cpuset.
	chosen, whole cpuset.CPUSet
}

const podsDropIns = "/etc/systemd/system/kubepods-.slice.d"

// UseCgroups gives a live host cgroup v2 on these CPUs. An old kernel erases pins.
func (s *Systemd) UseCgroups(all cpuset.CPUSet, isOldKernel bool) *Cgroups {
	s.Cgroups = &Cgroups{Host: s.Host, all: all, erasesPins: isOldKernel}
	s.Host.Memory.scheduler = s.Cgroups
	s.Cgroups.Boot()
	if s.Config != nil {
		s.Cgroups.startKubelet()
	}
	return s.Cgroups
}

// Boot starts the host's slices from their drop-ins.
func (c *Cgroups) Boot() {
	c.Host.Remove("/sys/fs/cgroup")
	c.Host.Write("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory\n")
	c.Host.Write("/proc/sys/kernel/osrelease", map[bool]string{true: "5.15.0-1-generic\n", false: "6.8.0\n"}[c.erasesPins])
	c.Host.Write("/sys/fs/cgroup/cgroup.procs", "")
	c.asked, c.threads, c.Properties = map[string]cpuset.CPUSet{"/": c.all}, map[int]*thread{}, map[string]cpuset.CPUSet{}
	c.seesDropIns = c.Host.exists(podsDropIns)
	c.start("/system.slice")
	c.start("/init.scope")
	c.Run(Process{PID: 1, Cgroup: "/init.scope", Argv: []string{"systemd"}})
}

func (c *Cgroups) startKubelet() {
	c.start("/kubepods.slice/kubepods-burstable.slice")
	c.Write("/kubepods.slice", c.all)
}

// start makes a cgroup and those above it, unless they exist.
func (c *Cgroups) start(group string) {
	if _, exists := c.asked[group]; exists {
		return
	}
	c.start(path.Dir(group))
	c.asked[group] = c.configured(path.Base(group))
	if cpus := c.asked[group]; !cpus.IsEmpty() {
		c.Properties[path.Base(group)] = cpus
	}
	c.show()
}

func (c *Cgroups) configured(unit string) cpuset.CPUSet {
	dir := "/etc/systemd/system/" + unit + ".d"
	if strings.HasPrefix(unit, "kubepods-") && c.seesDropIns {
		dir = podsDropIns
	}
	var cpus cpuset.CPUSet
	files := c.Host.Files(dir)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		for line := range strings.Lines(files[name]) {
			switch list, ok := strings.CutPrefix(strings.TrimSpace(line), "AllowedCPUs="); {
			case !ok || path.Ext(name) != ".conf":
			case list == "":
				cpus = cpuset.New()
			default:
				cpus = cpus.Union(layout.CPUs(list))
			}
		}
	}
	return cpus
}

// Run starts a process in its cgroup. If it has CPUs, it pins itself to those.
func (c *Cgroups) Run(p Process) {
	c.start(p.Cgroup)
	c.threads[p.PID] = &thread{Process: p, chosen: layout.CPUs(p.CPUs), whole: c.Effective(p.Cgroup)}
	c.Host.Spawn(p)
	c.showThread(c.threads[p.PID])
	if p.Cgroup == "/" {
		c.Host.Write("/sys/fs/cgroup/cgroup.procs", fmt.Sprintln(c.Host.Read("/sys/fs/cgroup/cgroup.procs"), p.PID))
	}
}

// End ends a process, and removes its cgroup with the slice above it.
func (c *Cgroups) End(pid int) {
	t := c.threads[pid]
	if t == nil {
		return
	}
	c.Host.Kill(pid)
	delete(c.threads, pid)
	for _, group := range []string{t.Cgroup, path.Dir(t.Cgroup)} {
		if group == t.Cgroup || strings.Contains(group, "-pod") {
			c.Host.Remove("/sys/fs/cgroup" + group)
			delete(c.asked, group)
			delete(c.Properties, path.Base(group))
		}
	}
}

// Write is a write to cpuset.cpus.
func (c *Cgroups) Write(group string, cpus cpuset.CPUSet) {
	if _, exists := c.asked[group]; exists && !cpus.IsEmpty() && path.Base(group) != c.Stuck {
		c.asked[group] = cpus
		c.show()
	}
}

// Effective returns the CPUs that a cgroup has.
func (c *Cgroups) Effective(group string) cpuset.CPUSet {
	if group == "/" {
		return c.all
	}
	return narrow(c.Effective(path.Dir(group)), c.asked[group])
}

func narrow(whole, wish cpuset.CPUSet) cpuset.CPUSet {
	if both := whole.Intersection(wish); !both.IsEmpty() {
		return both
	}
	return whole
}

// CPUsOf returns where a process may run.
func (c *Cgroups) CPUsOf(pid int) cpuset.CPUSet {
	return narrow(c.threads[pid].whole, c.threads[pid].chosen)
}

// Reach returns where the processes beneath a cgroup may run.
func (c *Cgroups) Reach(top string) cpuset.CPUSet {
	var cpus cpuset.CPUSet
	for pid, t := range c.threads {
		if strings.HasPrefix(t.Cgroup+"/", top+"/") {
			cpus = cpus.Union(c.CPUsOf(pid))
		}
	}
	return cpus
}

func (c *Cgroups) show() {
	for group, asked := range c.asked {
		c.Host.Write(path.Join("/sys/fs/cgroup", group, "cpuset.cpus"), asked.String()+"\n")
		c.Host.Write(path.Join("/sys/fs/cgroup", group, "cpuset.cpus.effective"), c.Effective(group).String()+"\n")
	}
	for _, t := range c.threads {
		if whole := c.Effective(t.Cgroup); !whole.Equals(t.whole) {
			t.whole = whole
			if c.erasesPins {
				t.chosen = cpuset.New()
			}
			c.showThread(t)
		}
	}
}

func (c *Cgroups) showThread(t *thread) {
	c.Host.Write(fmt.Sprintf("/proc/%d/status", t.PID), t.status(path.Base(t.Argv[0]), c.CPUsOf(t.PID).String()))
}

// MayPin implements host.Scheduler.
func (c *Cgroups) MayPin() bool { return !c.LacksCapability }

// Pin implements host.Scheduler.
func (c *Cgroups) Pin(tid int, cpus cpuset.CPUSet) error {
	t := c.threads[tid]
	if t == nil {
		return procfsScheduler{c.Host}.Pin(tid, cpus)
	}
	if t.Flags&Bound != 0 {
		return syscall.EINVAL
	}
	t.chosen = cpus
	c.showThread(t)
	return nil
}

// SetAllowedCPUs implements agent.Systemd.
func (s *Systemd) SetAllowedCPUs(ctx context.Context, unit string, cpus cpuset.CPUSet) error {
	return s.call(ctx, "set-property", func() {
		c := s.Cgroups
		c.Properties[unit] = cpus
		if cpus.IsEmpty() {
			delete(c.Properties, unit)
		}
		for group := range c.asked {
			if path.Base(group) == unit {
				c.Write(group, cpus)
			}
		}
	})
}

// AllowedCPUs implements agent.Systemd, for a slice that is not in use.
func (s *Systemd) AllowedCPUs(ctx context.Context, slice string) (cpus cpuset.CPUSet, err error) {
	err = s.call(ctx, "show", func() {
		c := s.Cgroups
		c.seesDropIns = c.seesDropIns || c.Host.exists(podsDropIns)
		cpus = c.configured(slice)
	})
	return cpus, err
}
