package host

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrEdited says that someone else changed a file after the agent read it.
var ErrEdited = errors.New("someone else changed it in the meantime")

// Same reports whether two results of Read are equal: no file is not an empty file.
func Same(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// beside names a helper file in the directory of the file at local. The name
// never ends in .conf, so neither kubelet nor Nova reads it. It is fixed, so a
// leftover is reused; the lock keeps two writers apart.
func beside(local, suffix string) string {
	return filepath.Join(filepath.Dir(local), "."+filepath.Base(local)+".kubelet-cpu-agent."+suffix)
}

// Write replaces a file atomically and durably. An existing file keeps its
// mode, owner and extended attributes, and a symbolic link stays one; perm is
// for a new file.
func (h *Host) Write(name string, content io.Reader, perm fs.FileMode) error {
	return h.write(name, content, perm, func() error { return nil })
}

// Swap is Write, unless the file no longer holds before. Nil stands for no file
// on either side.
func (h *Host) Swap(name string, before, after []byte) error {
	unchanged := func() error {
		current, err := h.Read(name)
		if err == nil && !Same(current, before) {
			return fmt.Errorf("%s: %w", name, ErrEdited)
		}
		return err
	}
	if after != nil {
		return h.write(name, bytes.NewReader(after), 0o644, unchanged)
	}
	if err := unchanged(); err != nil {
		return err
	}
	return h.Remove(name)
}

// write is not renameio's, because that gives a temporary file a new name each
// time, and each kill would leave one behind in kubelet's directory.
func (h *Host) write(name string, content io.Reader, perm fs.FileMode, check func() error) error {
	local, err := h.Path(name)
	if err != nil {
		return err
	}
	temp := beside(local, "tmp")
	err = h.steps(name,
		step{"mkdir", func() error { return makeDir(filepath.Dir(local)) }},
		step{"write", func() error { return stage(temp, local, content, perm) }},
		step{"rename", func() error {
			// Checked last, to leave another writer the least time.
			if err := check(); err != nil {
				return err
			}
			return os.Rename(temp, local)
		}},
		step{"sync", func() error { return syncDir(local) }})
	if err != nil {
		_ = h.steps(name, step{"remove", func() error { return os.Remove(temp) }})
	}
	return err
}

func stage(temp, like string, content io.Reader, perm fs.FileMode) error {
	if err := os.Remove(temp); err != nil && !isAbsent(err) {
		return err
	}
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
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
		copyAttributes(like, temp)
		perm = old.Mode()
	}
	return errors.Join(f.Chmod(perm), f.Sync(), f.Close())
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

// LabelAsProgram lets systemd run a file on a host with SELinux, whose policy
// allows that for nothing under /var/lib. A failure shows when the file is run.
func (h *Host) LabelAsProgram(name string) {
	if local, err := h.Path(name); err == nil && h.Exists("/sys/fs/selinux/enforce") {
		_ = unix.Setxattr(local, "security.selinux", []byte("system_u:object_r:bin_t:s0"), 0)
	}
}

// Remove deletes a file or a link, and does nothing if there is none.
func (h *Host) Remove(name string) error {
	local, err := h.linkPath(name)
	if err != nil {
		return err
	}
	return h.remove(name, local, beside(local, "tmp"))
}

func (h *Host) remove(name string, locals ...string) error {
	for _, local := range locals {
		if _, err := os.Lstat(local); isAbsent(err) {
			continue
		}
		if err := h.steps(name,
			step{"remove", func() error { return os.Remove(local) }},
			step{"sync", func() error { return syncDir(local) }}); err != nil {
			return err
		}
	}
	return nil
}

// Symlink makes name a link to target.
func (h *Host) Symlink(target, name string) error {
	local, err := h.linkPath(name)
	if err != nil {
		return err
	}
	return errors.Join(h.Remove(name), h.steps(name,
		step{"mkdir", func() error { return makeDir(filepath.Dir(local)) }},
		step{"write", func() error { return os.Symlink(target, local) }},
		step{"sync", func() error { return syncDir(local) }}))
}

// KeepSpare gives a file a second name, so that RestoreSpare can put it back
// even when the disk is full.
func (h *Host) KeepSpare(name string) error {
	local, err := h.Path(name)
	if err != nil {
		return err
	}
	if err := h.DropSpare(name); err != nil || !h.Exists(name) {
		return err
	}
	return h.steps(name, step{"write", func() error { return os.Link(local, beside(local, "old")) }})
}

// RestoreSpare puts back the file that KeepSpare kept, if that holds want.
func (h *Host) RestoreSpare(name string, want []byte) error {
	local, err := h.Path(name)
	if err != nil {
		return err
	}
	spare := beside(local, "old")
	if data, err := ReadLocal(spare, int64(len(want))); err != nil || !bytes.Equal(data, want) {
		return fmt.Errorf("%s has no spare copy", name)
	}
	return h.steps(name,
		step{"rename", func() error { return os.Rename(spare, local) }},
		step{"sync", func() error { return syncDir(local) }})
}

// DropSpare removes all that the agent has left beside a file.
func (h *Host) DropSpare(name string) error {
	local, err := h.Path(name)
	if err != nil {
		return err
	}
	return h.remove(name, beside(local, "old"), beside(local, "tmp"))
}

type step struct {
	name string
	do   func() error
}

func (h *Host) steps(name string, steps ...step) error {
	for _, s := range steps {
		var err error
		if h.Fault != nil {
			err = h.Fault(s.name, name)
		}
		if err == nil {
			err = s.do()
		}
		if errors.Is(err, ErrEdited) {
			return err
		} else if err != nil {
			return fmt.Errorf("cannot write %s: %w", name, err)
		}
	}
	return nil
}

// makeDir is os.MkdirAll that survives a power cut.
func makeDir(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(dir)
}

// syncDir makes the directory entry of a file durable.
func syncDir(file string) error {
	dir, err := os.Open(filepath.Dir(file))
	if err != nil {
		return err
	}
	return errors.Join(dir.Sync(), dir.Close())
}
