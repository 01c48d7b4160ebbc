package host

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Process is a process of the host. Its methods return zero values once it is
// gone, which can happen at any time.
type Process struct {
	PID int
	// Cgroup is its place in the hierarchy that systemd manages.
	Cgroup string
	// Unit is the system service that it belongs to, if any.
	Unit string
	// InPod says that it is in a pod's cgroup; PodUID is that pod's.
	InPod  bool
	PodUID string

	host *Host
}

// Processes returns all processes, by PID. It reads only their cgroups.
func (h *Host) Processes() []Process {
	var all []Process
	for _, pid := range h.numericEntries(filepath.Join(h.Root, "proc")) {
		all = append(all, h.Process(pid))
	}
	return all
}

func (h *Host) numericEntries(dir string) []int {
	entries, _ := fs.ReadDir(h.Disk, dir)
	var ids []int
	for _, e := range entries {
		if id, err := strconv.Atoi(e.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

var (
	podCgroup = regexp.MustCompile(`(?:/|-)pod([0-9a-f_-]+)(?:\.slice|/|$)`)
	// Only slices may stand above a host's service: systemd in a container
	// has services too. From a pod's cgroup namespace the path starts with "..".
	serviceCgroup = regexp.MustCompile(`^(?:/\.\.)*(?:/[^/]+\.slice)*/([^/]+\.service)(?:/|$)`)
)

// Process returns the process with this PID.
func (h *Host) Process(pid int) Process {
	p := Process{PID: pid, host: h}
	for line := range strings.Lines(p.read("cgroup")) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		controllers, group := fields[1], fields[2]
		if controllers == "name=systemd" || controllers == "" && p.Cgroup == "" {
			p.Cgroup = group
		}
		// A static pod's UID is a hash of 32 digits.
		if uid := podCgroup.FindStringSubmatch(group); uid != nil && len(uid[1]) >= 32 {
			p.InPod, p.PodUID = true, strings.ReplaceAll(uid[1], "_", "-")
		} else if strings.Contains(group, "kubepods") {
			p.InPod = true
		} else if unit := serviceCgroup.FindStringSubmatch(group); unit != nil &&
			(controllers == "" || controllers == "name=systemd") && !strings.Contains(group, "/user.slice/") {
			p.Unit = unit[1]
		}
	}
	if p.InPod {
		p.Unit = ""
	}
	return p
}

func (p Process) path(name string) string {
	return filepath.Join(p.host.Root, "proc", strconv.Itoa(p.PID), name)
}

func (p Process) read(name string) string {
	data, _ := p.host.ReadLocal(p.path(name), 2<<20)
	return string(data)
}

// Name returns the kernel's short name for the process.
func (p Process) Name() string { return strings.TrimSpace(p.read("comm")) }

// Argv returns the command line.
func (p Process) Argv() []string {
	argv := strings.Split(strings.TrimRight(p.read("cmdline"), "\x00\n"), "\x00")
	// A program that sets its own title, as k3s does, leaves one string.
	if len(argv) == 1 {
		return strings.Fields(argv[0])
	}
	return argv
}

// Mounts returns the process's mountinfo.
func (p Process) Mounts() string { return p.read("mountinfo") }

// Environ returns the variables that the process was started with.
func (p Process) Environ() map[string]string {
	env := map[string]string{}
	for pair := range strings.SplitSeq(p.read("environ"), "\x00") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			env[name] = value
		}
	}
	return env
}

func statusField(status, name string) string {
	_, rest, _ := strings.Cut("\n"+status, "\n"+name+":")
	value, _, _ := strings.Cut(rest, "\n")
	return strings.TrimSpace(value)
}

// Parent returns the PID of the parent.
func (p Process) Parent() int {
	pid, _ := strconv.Atoi(statusField(p.read("status"), "PPid"))
	return pid
}

// WorkDir returns the working directory, or "".
func (p Process) WorkDir() string {
	dir, _ := p.host.Disk.Readlink(p.path("cwd"))
	return dir
}

// Program returns the name of the file that the process runs, or "".
func (p Process) Program() string {
	name, _ := p.host.Disk.Readlink(p.path("exe"))
	return name
}

// Files returns the file system as the process sees it, which in a container is not
// the host's. It is nil for a pod's process whose root cannot be reached.
func (p Process) Files() *Host {
	if _, err := p.host.Disk.Stat(p.path("root")); err == nil {
		inside := *p.host
		inside.Root = p.path("root")
		return &inside
	}
	if p.InPod {
		return nil
	}
	return p.host
}

// IsRoot checks the real and the effective user, which a setuid program parts.
func (p Process) IsRoot() bool {
	ids := strings.Fields(statusField(p.read("status"), "Uid"))
	return len(ids) >= 2 && ids[0] == "0" && ids[1] == "0"
}

// Thread is one task of a process.
type Thread struct {
	ID   int
	Name string
	// CPUs is where the kernel lets it run: its affinity within its cpuset.
	CPUs cpuset.CPUSet
}

// Threads returns the process's tasks.
func (p Process) Threads() []Thread {
	tids := p.host.numericEntries(p.path("task"))
	file := func(tid int) string { return "task/" + strconv.Itoa(tid) + "/status" }
	if len(tids) == 0 {
		tids, file = []int{p.PID}, func(int) string { return "status" }
	}
	var threads []Thread
	var list string
	var cpus cpuset.CPUSet
	for _, tid := range tids {
		status := p.read(file(tid))
		// Most threads share one list, and parsing a long one is the cost here.
		if next := statusField(status, "Cpus_allowed_list"); next != list {
			list = next
			cpus, _ = cpupool.ParseList(list)
		}
		if !cpus.IsEmpty() {
			threads = append(threads, Thread{ID: tid, Name: statusField(status, "Name"), CPUs: cpus})
		}
	}
	return threads
}

// startTicks returns the start time since boot, in hundredths of a second.
func (p Process) startTicks() int64 {
	stat := p.read("stat")
	// The second field is the name, which may hold spaces and brackets.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) < 20 {
		return 0
	}
	ticks, _ := strconv.ParseInt(fields[19], 10, 64)
	return ticks
}

// ID tells this process from every other that the host ever ran.
func (p Process) ID() string { return fmt.Sprintf("%s/%d/%d", p.host.BootID(), p.PID, p.startTicks()) }

// Started returns when the process started, or the zero time on a saved host.
func (p Process) Started() time.Time {
	data, _ := p.host.ReadLocal(filepath.Join(p.host.Root, "proc/uptime"), 128)
	var uptime float64
	if _, err := fmt.Sscan(string(data), &uptime); err != nil || !p.host.Live {
		return time.Time{}
	}
	age := time.Duration(uptime*float64(time.Second)) - time.Duration(p.startTicks())*10*time.Millisecond
	return p.host.Now().Add(-age)
}
