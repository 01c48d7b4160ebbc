package fakenode

import (
	"io"
	"io/fs"
	"path"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// Faulty is a disk on which a test can fail or delay each call that writes.
type Faulty struct {
	host.Disk
	// Before gets the step (mkdir, write, rename, remove or sync) and the local
	// name. A helper file goes by the name of the file that it is for.
	Before func(step, name string) error
}

func (f Faulty) step(step, name string, do func() error) error {
	dir, base := path.Split(name)
	if file, _, isHelper := strings.Cut(base, ".kubelet-cpu-agent."); isHelper {
		name = dir + strings.TrimPrefix(file, ".")
	}
	if err := f.Before(step, name); err != nil {
		return err
	}
	return do()
}

// Create implements host.Disk.
func (f Faulty) Create(name string, content io.Reader, like string, perm fs.FileMode) error {
	return f.step("write", name, func() error { return f.Disk.Create(name, content, like, perm) })
}

// Overwrite implements host.Disk.
func (f Faulty) Overwrite(name, text string) error {
	return f.step("write", name, func() error { return f.Disk.Overwrite(name, text) })
}

// Mkdir implements host.Disk.
func (f Faulty) Mkdir(name string) error {
	return f.step("mkdir", name, func() error { return f.Disk.Mkdir(name) })
}

// Rename implements host.Disk.
func (f Faulty) Rename(from, to string) error {
	return f.step("rename", to, func() error { return f.Disk.Rename(from, to) })
}

// Link implements host.Disk.
func (f Faulty) Link(from, to string) error {
	return f.step("write", to, func() error { return f.Disk.Link(from, to) })
}

// Symlink implements host.Disk.
func (f Faulty) Symlink(target, name string) error {
	return f.step("write", name, func() error { return f.Disk.Symlink(target, name) })
}

// Remove implements host.Disk.
func (f Faulty) Remove(name string) error {
	return f.step("remove", name, func() error { return f.Disk.Remove(name) })
}

// Sync implements host.Disk.
func (f Faulty) Sync(name string) error {
	return f.step("sync", name, func() error { return f.Disk.Sync(name) })
}

// Unreadable is a disk on which a test can count or fail each opening of a file or a directory.
type Unreadable struct {
	host.Disk
	// Before gets the local name. Its error is the kernel's answer.
	Before func(name string) error
}

// Open implements host.Disk.
func (u Unreadable) Open(name string) (fs.File, error) {
	if err := u.Before(name); err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return u.Disk.Open(name)
}

// AttachReading is Attach with an Unreadable disk. Before gets the host's names.
func (h Host) AttachReading(before func(name string) error) *host.Host {
	attached := h.Attach(nil)
	attached.Disk = Unreadable{attached.Disk, func(local string) error { return before(h.hostName(local)) }}
	return attached
}

// Denying returns the host with a disk that answers each of these names with its error.
func (h Host) Denying(answers map[string]error) *host.Host {
	return h.AttachReading(func(name string) error { return answers[name] })
}
