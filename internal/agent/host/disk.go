package host

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/gofrs/flock"
	"golang.org/x/sys/unix"
)

// Disk is the system calls beneath a Host. They take local names. A test puts
// one in its place that fails, or that loses power.
type Disk interface {
	Reader
	Writer
	// TryLock locks a file, which it creates if asked to. It returns nil if
	// someone else has the lock. The kernel drops a lock when its holder dies.
	TryLock(name string, create bool) (unlock func(), err error)
}

// Reader is the calls that change nothing.
type Reader interface {
	Open(name string) (fs.File, error)
	// OpenFinished is Open, but gives ErrBeingWritten while some process has
	// the file open for writing.
	OpenFinished(name string) (fs.File, error)
	Stat(name string) (fs.FileInfo, error)
	Lstat(name string) (fs.FileInfo, error)
	Readlink(name string) (string, error)
}

// Writer is the calls that change files. None is durable before a Sync: of the
// file for its content, and of the directory for its name.
type Writer interface {
	// Create makes a new file with the mode, owner and extended attributes of
	// the file like, or with perm if there is none.
	Create(name string, content io.Reader, like string, perm fs.FileMode) error
	// Overwrite writes an existing file in place, with one call, as the kernel's own files need.
	Overwrite(name, text string) error
	// Mkdir makes a directory that everyone can read, whatever the umask is.
	Mkdir(name string) error
	Rename(from, to string) error
	Link(from, to string) error
	Symlink(target, name string) error
	Remove(name string) error
	Sync(name string) error
}

// ErrBeingWritten says that a file may hold only the first part of its content.
var ErrBeingWritten = errors.New("another process is still writing it")

// kernel is the Disk of this machine.
type kernel struct{}

func (kernel) Stat(name string) (fs.FileInfo, error)  { return os.Stat(name) }
func (kernel) Lstat(name string) (fs.FileInfo, error) { return os.Lstat(name) }
func (kernel) Readlink(name string) (string, error)   { return os.Readlink(name) }
func (kernel) Rename(from, to string) error           { return os.Rename(from, to) }
func (kernel) Link(from, to string) error             { return os.Link(from, to) }
func (kernel) Symlink(target, name string) error      { return os.Symlink(target, name) }
func (kernel) Remove(name string) error               { return os.Remove(name) }

// Open bypasses os.Open, whose attempt to make a file pollable doubles the system
// calls for each of the thousand small files that a look at a node reads.
func (kernel) Open(name string) (fs.File, error) {
	fd, err := unix.Open(name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EINTR) {
		return kernel{}.Open(name)
	} else if err != nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: err}
	}
	return os.NewFile(uintptr(fd), name), nil
}

// OpenFinished takes a read lease, which the kernel grants only while the file has
// no writer, and which holds a new writer back until the file is closed.
func (kernel) OpenFinished(name string) (fs.File, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(f.Fd(), unix.F_SETLEASE, unix.F_RDLCK); errors.Is(err, unix.EAGAIN) && !isRemote(f) {
		_ = f.Close()
		return nil, fmt.Errorf("%s: %w", name, ErrBeingWritten)
	}
	return f, nil
}

// isRemote reports a file system that refuses leases whether or not there is a writer.
func isRemote(f *os.File) bool {
	var stat unix.Statfs_t
	return unix.Fstatfs(int(f.Fd()), &stat) == nil &&
		slices.Contains([]uint32{unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC}, uint32(stat.Type))
}

func (kernel) Create(name string, content io.Reader, like string, perm fs.FileMode) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer f.Close()
	if _, err := io.Copy(f, content); err != nil {
		return err
	}
	if old, err := os.Stat(like); err == nil {
		owner := old.Sys().(*syscall.Stat_t)
		if err := f.Chown(int(owner.Uid), int(owner.Gid)); err != nil {
			return err
		}
		copyAttributes(like, name)
		perm = old.Mode()
	}
	return errors.Join(f.Chmod(perm), f.Close())
}

// copyAttributes carries ACLs and SELinux labels over where the file system
// and the agent's privileges allow it.
func copyAttributes(from, to string) {
	buf := make([]byte, 4096)
	n, err := unix.Listxattr(from, buf)
	if err != nil {
		return
	}
	for name := range strings.SplitSeq(string(buf[:n]), "\x00") {
		if n, err := unix.Getxattr(from, name, buf); err == nil {
			_ = unix.Setxattr(to, name, buf[:n], 0)
		}
	}
}

func (kernel) Overwrite(name, text string) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(text)
	return cmp.Or(err, f.Close())
}

func (kernel) Mkdir(name string) error {
	const readable = 0o755
	if err := os.Mkdir(name, readable); err != nil {
		return err
	}
	made, err := os.Stat(name)
	if err != nil || made.Mode()&readable == readable {
		return err
	}
	return os.Chmod(name, made.Mode()|readable)
}

func (kernel) Sync(name string) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (kernel) TryLock(name string, create bool) (func(), error) {
	flags := os.O_RDONLY
	if create {
		flags |= os.O_CREATE
	}
	lock := flock.New(name, flock.SetFlag(flags))
	if locked, err := lock.TryLock(); !locked {
		return nil, err
	}
	return func() { _ = lock.Unlock() }, nil
}
