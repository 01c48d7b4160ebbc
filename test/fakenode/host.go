package fakenode

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Host stands for a node's root: a directory, which the agent takes for a saved
// host, or a disk in memory, which it takes for a live one.
type Host struct {
	Root string
	// Memory is nil for a directory.
	Memory *Memory

	clock *clock
	ram   *RAM
	t     testing.TB
}

// NewHost returns a directory that has only the machine's sysfs.
func NewHost(t testing.TB, m Machine) Host {
	t.Helper()
	// In memory if possible, since the agent syncs each write.
	root, err := os.MkdirTemp("/dev/shm", "fakenode")
	if err != nil {
		root = t.TempDir()
	}
	t.Cleanup(func() { _ = os.RemoveAll(root) })
	h := HostAt(t, root)
	h.writeSysfs(m)
	return h
}

func (h Host) writeSysfs(m Machine) {
	for name, file := range m.Sysfs() {
		h.Write(name, string(file.Data))
	}
}

// HostAt returns a directory as it is.
func HostAt(t testing.TB, root string) Host {
	return Host{Root: root, clock: &clock{booted: time.Now()}, ram: &RAM{}, t: t}
}

// NewLiveHost is NewHost in memory. It has process start times, file times and
// power cuts, and follows a fake clock.
func NewLiveHost(t testing.TB, m Machine) Host {
	h := Host{Root: "/", clock: &clock{booted: time.Now()}, ram: &RAM{}, t: t}
	h.Memory = newMemory(h.clock.now)
	h.writeSysfs(m)
	return h
}

// Attach returns the host as a process of the agent sees it. Before, if it is
// not nil, is Faulty's and gets the host's names.
func (h Host) Attach(before func(step, name string) error) *host.Host {
	attached := host.Saved(h.Root)
	if h.Memory != nil {
		attached.Live, attached.Disk, attached.Now = true, h.Memory, h.Now
		attached.Scheduler = cmp.Or[host.Scheduler](h.Memory.scheduler, procfsScheduler{h})
		attached.Start = func(context.Context, *exec.Cmd) ([]byte, error) { return nil, exec.ErrNotFound }
		attached.Addresses = func() (map[string][]netip.Addr, error) {
			return map[string][]netip.Addr{"lo": {netip.MustParseAddr("127.0.0.1")}}, nil
		}
	}
	if before != nil {
		attached.Disk = Faulty{attached.Disk, func(step, local string) error { return before(step, h.hostName(local)) }}
	}
	return attached
}

func (h Host) hostName(local string) string {
	return filepath.Join("/", strings.TrimPrefix(local, h.Root))
}

func (h Host) must(err error) {
	if err != nil {
		h.t.Helper()
		h.t.Fatal(err)
	}
}

// Path returns the local name of a host path.
func (h Host) Path(name string) string { return filepath.Join(h.Root, name) }

// Write writes a file in place, and makes its directories.
func (h Host) Write(name, text string) {
	if h.Memory != nil {
		h.Memory.put(name, 0o644, text)
		return
	}
	h.must(os.MkdirAll(filepath.Dir(h.Path(name)), 0o755))
	h.must(os.WriteFile(h.Path(name), []byte(text), 0o644))
}

// BeginWrite leaves a file of a live host open for writing until the next Write.
func (h Host) BeginWrite(name, text string) { h.Memory.put(name, 0o644, text).writerIn = true }

// Symlink makes name a link to target.
func (h Host) Symlink(target, name string) {
	if h.Memory != nil {
		h.Memory.put(name, fs.ModeSymlink|0o777, target)
		return
	}
	h.must(os.MkdirAll(filepath.Dir(h.Path(name)), 0o755))
	h.must(os.Symlink(target, h.Path(name)))
}

// Remove removes a file or a tree.
func (h Host) Remove(name string) {
	if h.Memory != nil {
		h.Memory.drop(name)
		return
	}
	h.must(os.RemoveAll(h.Path(name)))
}

// Read returns a file's content, and "" if there is no such file.
func (h Host) Read(name string) string {
	data, err := fs.ReadFile(h.Attach(nil).Disk, h.Path(name))
	if !errors.Is(err, fs.ErrNotExist) {
		h.must(err)
	}
	return string(data)
}

// Files returns the content of each file, and the target of each link, under the directories.
func (h Host) Files(dirs ...string) map[string]string {
	disk, files := h.Attach(nil).Disk, map[string]string{}
	for _, dir := range dirs {
		_ = fs.WalkDir(disk, h.Path(dir), func(local string, e fs.DirEntry, err error) error {
			switch name := h.hostName(local); {
			case err != nil || e.IsDir() || name == "/proc/uptime":
			case e.Type() == fs.ModeSymlink:
				files[name], _ = disk.Readlink(local)
			default:
				files[name] = h.Read(name)
			}
			return nil
		})
	}
	return files
}

// SetOnline sets the online CPUs.
func (h Host) SetOnline(cpus string) { h.Write("/sys/devices/system/cpu/online", cpus+"\n") }
