package fakenode

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Host is a directory that stands for a node's root.
type Host struct {
	Root string
	t    testing.TB
}

// NewHost returns a host that has only the machine's sysfs.
func NewHost(t testing.TB, m Machine) Host {
	t.Helper()
	// In memory if possible, since the agent syncs each write.
	root, err := os.MkdirTemp("/dev/shm", "fakenode")
	if err != nil {
		root = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	if err := os.CopyFS(root, m.Sysfs()); err != nil {
		t.Fatal(err)
	}
	return Host{Root: root, t: t}
}

func (h Host) must(err error) {
	h.t.Helper()
	if err != nil {
		h.t.Fatal(err)
	}
}

// Path returns the local name of a host path.
func (h Host) Path(name string) string { return filepath.Join(h.Root, name) }

// Write writes a file in place, and makes its directories.
func (h Host) Write(name, text string) {
	h.t.Helper()
	h.must(os.MkdirAll(filepath.Dir(h.Path(name)), 0o755))
	h.must(os.WriteFile(h.Path(name), []byte(text), 0o644))
}

// Symlink makes name a link to target.
func (h Host) Symlink(target, name string) {
	h.t.Helper()
	h.must(os.MkdirAll(filepath.Dir(h.Path(name)), 0o755))
	h.must(os.Symlink(target, h.Path(name)))
}

// Remove removes a file or a tree.
func (h Host) Remove(name string) {
	h.t.Helper()
	h.must(os.RemoveAll(h.Path(name)))
}

// Read returns a file's content, and "" if there is no such file.
func (h Host) Read(name string) string {
	h.t.Helper()
	data, err := os.ReadFile(h.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		h.must(err)
	}
	return string(data)
}

// Files returns the content of each file, and the target of each link, under the directories.
func (h Host) Files(dirs ...string) map[string]string {
	h.t.Helper()
	files := map[string]string{}
	for _, dir := range dirs {
		_ = filepath.WalkDir(h.Path(dir), func(local string, e fs.DirEntry, err error) error {
			if name := strings.TrimPrefix(local, h.Root); err == nil && e.Type() == fs.ModeSymlink {
				files[name], _ = os.Readlink(local)
			} else if err == nil && !e.IsDir() {
				files[name] = h.Read(name)
			}
			return nil
		})
	}
	return files
}

// SetOnline sets the online CPUs.
func (h Host) SetOnline(cpus string) { h.Write("/sys/devices/system/cpu/online", cpus+"\n") }

// Process describes an entry of procfs.
type Process struct {
	PID, UID int
	Cgroup   string
	Argv     []string
	Env      []string
	// CPUs is the Cpus_allowed_list of the main thread, and Threads that of others, by name.
	CPUs    string
	Threads map[string]string
}

// PodCgroup returns the cgroup of a container in the pod with this UID.
func PodCgroup(uid string) string {
	return "/kubepods.slice/kubepods-pod" + strings.ReplaceAll(uid, "-", "_") + ".slice/cri-containerd-1.scope"
}

// Spawn adds a process to procfs.
func (h Host) Spawn(p Process) {
	h.t.Helper()
	dir, name := fmt.Sprintf("/proc/%d/", p.PID), fmt.Sprintf("%.15s", filepath.Base(p.Argv[0]))
	status := func(name, cpus string) string {
		return fmt.Sprintf("Name:\t%s\nPPid:\t1\nUid:\t%d\t%[2]d\t%[2]d\t%[2]d\nCpus_allowed_list:\t%s\n", name, p.UID, cpus)
	}
	h.Write(dir+"cmdline", strings.Join(p.Argv, "\x00")+"\x00")
	h.Write(dir+"environ", strings.Join(p.Env, "\x00"))
	h.Write(dir+"comm", name+"\n")
	h.Write(dir+"stat", fmt.Sprintf("%d (%s) S%s %[1]d 0\n", p.PID, name, strings.Repeat(" 0", 18)))
	h.Write(dir+"status", status(name, p.CPUs))
	tid := p.PID
	for thread, cpus := range p.Threads {
		tid++
		h.Write(fmt.Sprintf("%stask/%d/status", dir, tid), status(thread, cpus))
	}
	h.Write(dir+"cgroup", "0::"+p.Cgroup+"\n")
}

// Kill removes a process from procfs.
func (h Host) Kill(pid int) { h.Remove(fmt.Sprintf("/proc/%d", pid)) }
