package fakenode

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Memory is a host.Disk that keeps apart what was written and what was synced,
// so that it can lose power. Its file times come from the host's clock.
type Memory struct {
	mu   sync.Mutex
	root *inode
	now  func() time.Time

	// Refuses, if set, is the kernel's answer to a value that is written in place.
	Refuses   func(name string) error
	scheduler host.Scheduler
}

type inode struct {
	mode    fs.FileMode
	changed time.Time
	// A file has data, which for a link is its target. A directory has entries.
	data, syncedData       string
	entries, syncedEntries map[string]*inode
	// generate, if set, gives the data anew for each reader, as procfs does.
	generate         func() string
	locked, writerIn bool
}

func newMemory(now func() time.Time) *Memory {
	m := &Memory{now: now}
	m.root = m.newInode(fs.ModeDir|0o755, "")
	return m
}

func (m *Memory) newInode(mode fs.FileMode, data string) *inode {
	n := &inode{mode: mode, data: data, changed: m.now()}
	if mode.IsDir() {
		n.entries, n.syncedEntries = map[string]*inode{}, map[string]*inode{}
	} else if mode.Type() == fs.ModeSymlink {
		n.syncedData = data
	}
	return n
}

// find follows the links on the way, which must be absolute, but not one at the end.
func (m *Memory) find(op, name string) (*inode, error) {
	n := m.root
	for rest := name; rest != ""; {
		var part string
		if part, rest, _ = strings.Cut(rest, "/"); part == "" {
			continue
		}
		if n = m.follow(n).entries[part]; n == nil {
			return nil, &fs.PathError{Op: op, Path: name, Err: syscall.ENOENT}
		}
	}
	return n, nil
}

// follow returns what a link leads to, or an inode without a mode if that is nothing.
func (m *Memory) follow(n *inode) *inode {
	if n.mode.Type() != fs.ModeSymlink {
		return n
	}
	target, err := m.find("", n.data)
	if err != nil {
		return &inode{}
	}
	return m.follow(target)
}

// set gives name to an inode, or with nil takes the name away.
func (m *Memory) set(op, name string, n *inode) error {
	dir, err := m.find(op, path.Dir(name))
	if err != nil {
		return err
	}
	dir.changed = m.now()
	if n == nil {
		delete(dir.entries, path.Base(name))
	} else {
		dir.entries[path.Base(name)], n.changed = n, m.now()
	}
	return nil
}

func (m *Memory) add(op, name string, n *inode) error {
	if _, err := m.find(op, name); err == nil {
		return &fs.PathError{Op: op, Path: name, Err: syscall.EEXIST}
	}
	return m.set(op, name, n)
}

// with calls do on a file, with the disk locked.
func (m *Memory) with(op, name string, do func(*inode) error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.find(op, name)
	if err != nil {
		return err
	}
	return do(n)
}

// withTarget is with, for the file that a link leads to.
func (m *Memory) withTarget(op, name string, do func(*inode) error) error {
	return m.with(op, name, func(n *inode) error {
		if n = m.follow(n); n.mode == 0 {
			return &fs.PathError{Op: op, Path: name, Err: syscall.ENOENT}
		}
		return do(n)
	})
}

// Open implements host.Disk.
func (m *Memory) Open(name string) (fs.File, error) {
	var f fs.File
	err := m.withTarget("open", name, func(n *inode) error { f = open(name, n); return nil })
	return f, err
}

// OpenFinished implements host.Disk.
func (m *Memory) OpenFinished(name string) (fs.File, error) {
	var f fs.File
	err := m.withTarget("open", name, func(n *inode) error {
		if n.writerIn {
			return fmt.Errorf("%s: %w", name, host.ErrBeingWritten)
		}
		f = open(name, n)
		return nil
	})
	return f, err
}

// Stat implements host.Disk.
func (m *Memory) Stat(name string) (fs.FileInfo, error) {
	var info fs.FileInfo
	err := m.withTarget("stat", name, func(n *inode) error { info = describe(name, n); return nil })
	return info, err
}

// Lstat implements host.Disk.
func (m *Memory) Lstat(name string) (fs.FileInfo, error) {
	var info fs.FileInfo
	err := m.with("stat", name, func(n *inode) error { info = describe(name, n); return nil })
	return info, err
}

// Readlink implements host.Disk.
func (m *Memory) Readlink(name string) (string, error) {
	var target string
	err := m.with("readlink", name, func(n *inode) error {
		if n.mode.Type() != fs.ModeSymlink {
			return syscall.EINVAL
		}
		target = n.data
		return nil
	})
	return target, err
}

func (m *Memory) create(op, name string, mode fs.FileMode, data string) error {
	return m.with(op, path.Dir(name), func(*inode) error { return m.add(op, name, m.newInode(mode, data)) })
}

// Create implements host.Disk.
func (m *Memory) Create(name string, content io.Reader, _ string, perm fs.FileMode) error {
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	return m.create("create", name, perm, string(data))
}

// Overwrite implements host.Disk.
func (m *Memory) Overwrite(name, text string) error {
	return m.withTarget("open", name, func(n *inode) error {
		if m.Refuses != nil {
			if err := m.Refuses(name); err != nil {
				return &fs.PathError{Op: "write", Path: name, Err: err}
			}
		}
		n.data = text
		return nil
	})
}

// Mkdir implements host.Disk.
func (m *Memory) Mkdir(name string) error { return m.create("mkdir", name, fs.ModeDir|0o755, "") }

// Symlink implements host.Disk.
func (m *Memory) Symlink(target, name string) error {
	return m.create("symlink", name, fs.ModeSymlink|0o777, target)
}

// Link implements host.Disk.
func (m *Memory) Link(from, to string) error {
	return m.with("link", from, func(n *inode) error { return m.add("link", to, n) })
}

// Rename implements host.Disk.
func (m *Memory) Rename(from, to string) error {
	return m.with("rename", from, func(n *inode) error { return errors.Join(m.set("rename", from, nil), m.set("rename", to, n)) })
}

// Remove implements host.Disk.
func (m *Memory) Remove(name string) error {
	return m.with("remove", name, func(n *inode) error {
		if len(n.entries) > 0 {
			return syscall.ENOTEMPTY
		}
		return m.set("remove", name, nil)
	})
}

// Sync implements host.Disk.
func (m *Memory) Sync(name string) error {
	return m.with("sync", name, func(n *inode) error {
		n.syncedData, n.syncedEntries = n.data, maps.Clone(n.entries)
		return nil
	})
}

// TryLock implements host.Disk.
func (m *Memory) TryLock(name string, create bool) (unlock func(), err error) {
	if create {
		// The usual error is that it exists. Any other comes again below.
		_ = m.create("lock", name, 0o600, "")
	}
	err = m.with("lock", name, func(n *inode) error {
		if !n.locked {
			n.locked = true
			unlock = func() {
				m.mu.Lock()
				defer m.mu.Unlock()
				n.locked = false
			}
		}
		return nil
	})
	return unlock, err
}

// CutPower loses what was not synced. A disk may also have written a directory
// of its own accord, and so hold a new name with no data behind it: flushed says
// for each directory whether it did.
func (m *Memory) CutPower(flushed func() bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.root.lose(flushed)
}

func (n *inode) lose(flushed func() bool) {
	n.data, n.writerIn = n.syncedData, false
	if !maps.Equal(n.entries, n.syncedEntries) && flushed() {
		n.syncedEntries = n.entries
	}
	n.entries = maps.Clone(n.syncedEntries)
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		n.entries[name].lose(flushed)
	}
}

// put is a test's own write, which is durable at once and makes its directories.
// A file is written in place.
func (m *Memory) put(name string, mode fs.FileMode, data string) *inode {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir, parts := m.root, strings.Split(strings.Trim(name, "/"), "/")
	for i, part := range parts {
		n := dir.entries[part]
		if n == nil {
			n = m.newInode(fs.ModeDir|0o755, "")
			if i == len(parts)-1 {
				n = m.newInode(mode, data)
			}
			dir.changed = m.now()
		}
		dir.entries[part], dir.syncedEntries[part], dir = n, n, n
	}
	dir.data, dir.syncedData, dir.changed, dir.writerIn = data, data, m.now(), false
	return dir
}

// drop is a test's own removal of a file or a tree.
func (m *Memory) drop(name string) {
	_ = m.with("remove", path.Dir(name), func(dir *inode) error {
		delete(dir.syncedEntries, path.Base(name))
		return m.set("remove", name, nil)
	})
}
