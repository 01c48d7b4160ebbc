package host

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

// Process is a process of the host. Its methods return zero values once it is gone, which can
// happen at any time. Only those whose names begin with Read tell that from an unreadable file.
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

// PIDs returns those of all processes, in order. Only a saved host may lack /proc.
func (h *Host) PIDs() ([]int, error) {
	pids, err := h.numericEntries(filepath.Join(h.Root, "proc"))
	if isAbsent(err) && !h.Live {
		return nil, nil
	}
	return pids, err
}

func (h *Host) numericEntries(dir string) ([]int, error) {
	entries, err := fs.ReadDir(h.Disk, dir)
	var ids []int
	for _, e := range entries {
		if id, err := strconv.Atoi(e.Name()); err == nil {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids, err
}

var (
	podCgroup = regexp.MustCompile(`(?:/|-)pod([0-9a-f_-]+)(?:\.slice|/|$)`)
	// Only slices may stand above a host's service: systemd in a container
	// has services too. From a pod's cgroup namespace the path starts with "..".
	serviceCgroup = regexp.MustCompile(`^(?:/\.\.)*(?:/[^/]+\.slice)*/([^/]+\.service)(?:/|$)`)
)

// Process returns the process with this PID, which is in no cgroup if it cannot be read.
func (h *Host) Process(pid int) Process {
	p, _, _ := h.ReadProcess(pid)
	return p
}

// Unplaced is Process for a caller that does not ask for its cgroup, and reads nothing.
func (h *Host) Unplaced(pid int) Process { return Process{PID: pid, host: h} }

// ReadProcess returns the process with this PID, of which it reads only the cgroup. One that cannot be read exists.
func (h *Host) ReadProcess(pid int) (p Process, exists bool, err error) {
	p = h.Unplaced(pid)
	data, err := h.ReadLocal(p.path("cgroup"), maxProcessFile)
	switch {
	case isGone(err) && !h.Live:
		// Whoever saved the host may have left this file out.
		_, err := h.Disk.Stat(p.path(""))
		if isGone(err) {
			return p, false, nil
		}
		return p, true, err
	case isGone(err), err == nil && len(data) == 0:
		return p, false, nil
	case err != nil:
		return p, true, err
	}
	err = p.place(string(data))
	return p, true, err
}

// place fills in what the process's cgroup file says.
func (p *Process) place(cgroups string) (err error) {
	for line := range strings.Lines(strings.TrimSpace(cgroups)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			err = fmt.Errorf("%s has a line that names no cgroup: %.40q", p.path("cgroup"), line)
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
	return err
}

func (p Process) path(name string) string {
	return filepath.Join(p.host.Root, "proc", strconv.Itoa(p.PID), name)
}

const maxProcessFile = 2 << 20

// readFile returns "" once the process is gone.
func (p Process) readFile(name string) (string, error) {
	data, err := p.host.ReadLocal(p.path(name), maxProcessFile)
	if isGone(err) {
		return "", nil
	}
	return string(data), err
}

func (p Process) read(name string) string {
	text, _ := p.readFile(name)
	return text
}

// ReadName returns the kernel's short name for the process.
func (p Process) ReadName() (string, error) {
	name, err := p.readFile("comm")
	if name == "" && err == nil && !p.host.Live {
		// A sosreport has only the status.
		name, err = p.readFile("status")
		name = strings.Clone(statusField(name, "Name"))
	}
	return strings.TrimSpace(name), err
}

// Name is ReadName without the error.
func (p Process) Name() string {
	name, _ := p.ReadName()
	return name
}

// ReadArgv returns the command line, which is empty for a zombie and for a thread of the kernel.
func (p Process) ReadArgv() ([]string, error) {
	text, err := p.readFile("cmdline")
	argv := strings.Split(strings.TrimRight(text, "\x00\n"), "\x00")
	// A program that sets its own title, as k3s does, leaves one string.
	if len(argv) == 1 {
		argv = strings.Fields(argv[0])
	}
	return argv, err
}

// Argv is ReadArgv without the error.
func (p Process) Argv() []string {
	argv, _ := p.ReadArgv()
	return argv
}

// ReadMounts returns the process's mountinfo.
func (p Process) ReadMounts() (string, error) {
	mounts, err := p.readFile("mountinfo")
	if errors.Is(err, syscall.EINVAL) {
		// This is the kernel's answer for a zombie, which has no mounts.
		return "", nil
	}
	return mounts, err
}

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

func findStatusField(status, name string) (value string, exists bool) {
	for line := range strings.Lines(status) {
		if key, value, _ := strings.Cut(line, ":"); key == name {
			return strings.TrimSpace(value), true
		}
	}
	return "", false
}

func statusField(status, name string) string {
	value, _ := findStatusField(status, name)
	return value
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
	files, _ := p.ReadFiles()
	return files
}

// ReadFiles is Files, and says why the process's own root cannot be reached. A saved host need not have that.
func (p Process) ReadFiles() (*Host, error) {
	_, err := p.host.Disk.Stat(p.path("root"))
	switch {
	case err == nil:
		inside := *p.host
		inside.Root = p.path("root")
		return &inside, nil
	case p.InPod:
		return nil, err
	case isGone(err):
		return p.host, nil
	}
	return p.host, err
}

// IsRoot checks the real and the effective user, which a setuid program parts.
func (p Process) IsRoot() bool {
	ids := strings.Fields(statusField(p.read("status"), "Uid"))
	return len(ids) >= 2 && ids[0] == "0" && ids[1] == "0"
}

// The places of two numbers in a process's stat, counted from the field after its name.
const statFlags, statStart = 6, 19

// readStat returns one of those numbers, or 0 once the process is gone.
func (p Process) readStat(place int) (int64, error) {
	stat, err := p.readFile("stat")
	// The name may hold spaces and brackets.
	fields := strings.Fields(stat[strings.LastIndexByte(stat, ')')+1:])
	if len(fields) <= place {
		return 0, err
	}
	number, _ := strconv.ParseInt(fields[place], 10, 64)
	return number, nil
}

// startTicks returns the start time since boot, in hundredths of a second.
func (p Process) startTicks() int64 {
	ticks, _ := p.readStat(statStart)
	return ticks
}

// ReadKernelFlags reports whether it is a thread of the kernel, and whether the kernel forbids a change of its CPUs.
func (p Process) ReadKernelFlags() (isKernels, isBound bool, err error) {
	const kernelThread, noSetAffinity = 0x00200000, 0x04000000
	flags, err := p.readStat(statFlags)
	return flags&kernelThread != 0, flags&noSetAffinity != 0, err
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
