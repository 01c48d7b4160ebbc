package host

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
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

// change runs do on the file that name leads to, and names that in its error.
func (h *Host) change(name string, do func(local string) error) error {
	local, err := h.Path(name)
	if err == nil {
		err = do(local)
	}
	return cannotWrite(name, err)
}

func cannotWrite(name string, err error) error {
	if err == nil || errors.Is(err, ErrEdited) {
		return err
	}
	return fmt.Errorf("cannot write %s: %w", name, err)
}

// Write replaces a file atomically and durably. An existing file keeps its
// mode, owner and extended attributes, and a symbolic link stays one; perm is
// for a new file.
func (h *Host) Write(name string, content io.Reader, perm fs.FileMode) error {
	return h.change(name, func(local string) error { return h.replace(local, content, perm, func() error { return nil }) })
}

// Swap is Write, unless the file no longer holds before. Nil stands for no file
// on either side. A link to the file is someone else's, and stays.
func (h *Host) Swap(name string, before, after []byte) error {
	unchanged := func() error {
		current, err := h.Read(name)
		if err == nil && !Same(current, before) {
			return fmt.Errorf("%s: %w", name, ErrEdited)
		}
		return err
	}
	return h.change(name, func(local string) error {
		if after != nil {
			return h.replace(local, bytes.NewReader(after), 0o644, unchanged)
		}
		if err := unchanged(); err != nil {
			return err
		}
		return h.unlink(local, beside(local, "tmp"))
	})
}

// Set writes one of the kernel's settings in procfs or sysfs.
func (h *Host) Set(name, value string) error {
	return h.change(name, func(local string) error { return h.Disk.Overwrite(local, value+"\n") })
}

// replace is not renameio's, because that gives a temporary file a new name each
// time, and each kill would leave one behind in kubelet's directory.
func (h *Host) replace(local string, content io.Reader, perm fs.FileMode, check func() error) error {
	temp := beside(local, "tmp")
	err := inOrder(
		func() error { return h.makeDir(filepath.Dir(local)) },
		func() error { return h.unlink(temp) },
		func() error { return h.Disk.Create(temp, content, local, perm) },
		func() error { return h.Disk.Sync(temp) },
		// Checked last, to leave another writer the least time.
		check,
		func() error { return h.rename(temp, local) },
	)
	if err != nil {
		_ = h.unlink(temp)
	}
	return err
}

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

func (h *Host) rename(from, to string) error {
	if err := h.Disk.Rename(from, to); err != nil {
		return err
	}
	return h.Disk.Sync(filepath.Dir(to))
}

// Flush makes the last change of a file durable, for a writer that may have died before it had.
func (h *Host) Flush(name string) error {
	return h.change(name, func(local string) error {
		if err := h.Disk.Sync(filepath.Dir(local)); !isAbsent(err) {
			return err
		}
		return nil
	})
}

// Remove deletes a file, a link or an empty directory, and does nothing if there is none.
func (h *Host) Remove(name string) error {
	local, err := h.linkPath(name)
	if err == nil {
		err = h.unlink(local, beside(local, "tmp"))
	}
	return cannotWrite(name, err)
}

func (h *Host) unlink(locals ...string) error {
	for _, local := range locals {
		if _, err := h.Disk.Lstat(local); isAbsent(err) {
			continue
		}
		if err := h.Disk.Remove(local); err != nil {
			return err
		}
		if err := h.Disk.Sync(filepath.Dir(local)); err != nil {
			return err
		}
	}
	return nil
}

// Symlink makes name a link to target.
func (h *Host) Symlink(target, name string) error {
	local, err := h.linkPath(name)
	if err == nil {
		err = inOrder(
			func() error { return h.makeDir(filepath.Dir(local)) },
			func() error { return h.unlink(local) },
			func() error { return h.Disk.Symlink(target, local) },
			func() error { return h.Disk.Sync(filepath.Dir(local)) },
		)
	}
	return cannotWrite(name, err)
}

// Link durably gives a file a second name, which must be free.
func (h *Host) Link(existing, name string) error {
	return h.change(name, func(local string) error {
		from, err := h.Path(existing)
		if err != nil {
			return err
		}
		return inOrder(
			func() error { return h.Disk.Link(from, local) },
			func() error { return h.Disk.Sync(filepath.Dir(local)) },
		)
	})
}

// MakeDir makes a directory and those above it.
func (h *Host) MakeDir(name string) error { return h.change(name, h.makeDir) }

// makeDir is os.MkdirAll that survives a power cut.
func (h *Host) makeDir(dir string) error {
	if _, err := h.Disk.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := h.makeDir(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := h.Disk.Mkdir(dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return h.Disk.Sync(filepath.Dir(dir))
}

// KeepSpare gives a file a second name, so that RestoreSpare can put it back
// even when the disk is full.
func (h *Host) KeepSpare(name string) error {
	if err := h.DropSpare(name); err != nil || !h.Exists(name) {
		return err
	}
	return h.change(name, func(local string) error { return h.Disk.Link(local, beside(local, "old")) })
}

// RestoreSpare puts back the file that KeepSpare kept, if that holds want.
func (h *Host) RestoreSpare(name string, want []byte) error {
	return h.change(name, func(local string) error {
		spare := beside(local, "old")
		if data, err := h.ReadLocal(spare, int64(len(want))); err != nil || !bytes.Equal(data, want) {
			return errors.New("it has no spare copy")
		}
		return h.rename(spare, local)
	})
}

// DropSpare removes all that the agent has left beside a file.
func (h *Host) DropSpare(name string) error {
	return h.change(name, func(local string) error { return h.unlink(beside(local, "old"), beside(local, "tmp")) })
}

// RemoveDirOf removes the directory of a drop-in that is gone, unless that is a link or holds someone else's.
func (h *Host) RemoveDirOf(name string) {
	// A write that was cut short leaves a file beside the drop-in.
	if dir := path.Dir(name); h.DropSpare(name) == nil && !h.IsLink(dir) {
		_ = h.Remove(dir)
	}
}
