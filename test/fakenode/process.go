package fakenode

import (
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"time"
)

// Process describes an entry of procfs.
type Process struct {
	PID, UID int
	// Parent is 1 if it is left out.
	Parent int
	Cgroup string
	Argv   []string
	Env    []string
	// CPUs is the Cpus_allowed_list of the main thread, and Threads that of others, by name.
	CPUs    string
	Threads map[string]string
	// Ticks is the start time, in hundredths of a second since boot; 0 means now.
	Ticks int
	// Flags are the kernel's, such as KernelThread.
	Flags int
}

// The flags of a thread of the kernel, and of one whose CPUs cannot be changed.
const (
	KernelThread = 0x00200000
	Bound        = 0x04000000
)

// PodCgroup returns the cgroup of a container in the pod with this UID.
func PodCgroup(uid string) string {
	return "/kubepods.slice/kubepods-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice/cri-containerd-1.scope"
}

// Spawn adds a process to procfs.
func (h Host) Spawn(p Process) {
	dir, name := fmt.Sprintf("/proc/%d/", p.PID), fmt.Sprintf("%.15s", filepath.Base(p.Argv[0]))
	h.Write(dir+"cmdline", strings.Join(p.Argv, "\x00")+"\x00")
	if p.Flags&KernelThread != 0 {
		name = p.Argv[0]
		h.Write(dir+"cmdline", "")
	}
	h.Write(dir+"environ", strings.Join(p.Env, "\x00"))
	h.Write(dir+"comm", name+"\n")
	h.Write(dir+"stat", fmt.Sprintf("%d (%s) S 0 0 0 0 0 %d%s %d 0\n", p.PID, name, p.Flags, strings.Repeat(" 0", 12), cmp.Or(p.Ticks, h.clock.ticks())))
	h.Write(dir+"status", p.status(name, p.CPUs))
	tid := p.PID
	for thread, cpus := range p.Threads {
		tid++
		h.Write(fmt.Sprintf("%stask/%d/status", dir, tid), p.status(thread, cpus))
	}
	h.Write(dir+"cgroup", "0::"+p.Cgroup+"\n")
}

// AddThread gives a process that has Threads one more.
func (h Host) AddThread(pid, tid int, name, cpus string) {
	h.Write(fmt.Sprintf("/proc/%d/task/%d/status", pid, tid), Process{}.status(name, cpus))
}

func (p Process) status(name, cpus string) string {
	return fmt.Sprintf("Name:\t%s\nPPid:\t%d\nUid:\t%d\t%[3]d\t%[3]d\t%[3]d\nCpus_allowed_list:\t%s\n", name, cmp.Or(p.Parent, 1), p.UID, cpus)
}

// Kill removes a process from procfs.
func (h Host) Kill(pid int) { h.Remove(fmt.Sprintf("/proc/%d", pid)) }

// clock is a host's time, and the boot that it is in.
type clock struct {
	skew   time.Duration
	booted time.Time
	boots  int
}

func (c *clock) now() time.Time { return time.Now().Add(c.skew) }

func (c *clock) ticks() int { return int(time.Since(c.booted) / (10 * time.Millisecond)) }

// Now returns the time by the host's clock.
func (h Host) Now() time.Time { return h.clock.now() }

// SkewClock sets how far the host's clock is ahead of the true time.
func (h Host) SkewClock(skew time.Duration) { h.clock.skew = skew }

// BootID returns the id of the present boot.
func (h Host) BootID() string { return fmt.Sprintf("boot-%d", h.clock.boots) }

// boot ends all processes, and begins a boot whose first ten seconds are over.
func (h Host) boot() {
	h.clock.booted = time.Now().Add(-10 * time.Second)
	h.clock.boots++
	h.Remove("/proc")
	h.showRAM()
	h.Write("/proc/sys/kernel/random/boot_id", h.BootID()+"\n")
	if h.Memory != nil {
		h.Memory.put("/proc/uptime", 0o444, "").generate = func() string { return fmt.Sprintf("%.2f 0\n", float64(h.clock.ticks())/100) }
	}
}
