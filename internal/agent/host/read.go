package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// FS returns the host as a read-only file system, for sysfs.
func (h *Host) FS() fs.FS { return rootFS{h} }

type rootFS struct{ host *Host }

func (r rootFS) Open(name string) (fs.File, error) {
	return r.host.Disk.Open(filepath.Join(r.host.Root, name))
}

// Path returns the local name of a host path. It follows symbolic links as the
// host would, so an absolute one does not lead out of the root.
func (h *Host) Path(name string) (string, error) {
	return securejoin.SecureJoinVFS(h.Root, name, h.Disk)
}

// readPath is Path for reading, where the kernel can follow the links itself if the root is its own.
func (h *Host) readPath(name string) (string, error) {
	if h.Root == "/" && path.IsAbs(name) {
		return name, nil
	}
	return h.Path(name)
}

// linkPath is Path without following the last element.
func (h *Host) linkPath(name string) (string, error) {
	dir, err := h.Path(path.Dir(name))
	return filepath.Join(dir, path.Base(name)), err
}

// Read returns a file's content, or nil if there is no such file.
func (h *Host) Read(name string) ([]byte, error) { return h.ReadUpTo(name, yamldoc.MaxSize) }

// ReadUpTo is Read with a size limit of its own.
func (h *Host) ReadUpTo(name string, limit int64) ([]byte, error) {
	return h.read(name, limit, h.Disk.Open)
}

// ReadInput is Read for a file that others write. Half of a YAML file is often
// valid, so it gives ErrBeingWritten until the writer has closed the file.
func (h *Host) ReadInput(name string) ([]byte, error) {
	return h.read(name, yamldoc.MaxSize, h.openFinished)
}

// ReadLocal reads a file or a pipe of the machine that runs the command. An empty
// file gives an empty slice that is not nil.
func (h *Host) ReadLocal(name string, limit int64) ([]byte, error) {
	return readAll(name, limit, h.Disk.Open)
}

// ReadValue returns one of the kernel's values in procfs or sysfs, and whether it was there to be read.
// Its name has no link in it, which makes this cheap enough for thousands of them.
func (h *Host) ReadValue(name string) (value string, exists bool, err error) {
	data, err := h.ReadLocal(filepath.Join(h.Root, name), 64<<10)
	if isGone(err) {
		return "", false, nil
	}
	return strings.TrimSpace(string(data)), err == nil, err
}

// Get is ReadValue for a caller to which an unreadable value is as good as none.
func (h *Host) Get(name string) (string, bool) {
	value, exists, _ := h.ReadValue(name)
	return value, exists
}

// Subdirectories returns the names of those in one of the kernel's directories, in order,
// and none if it is gone. It is as cheap as ReadValue.
func (h *Host) Subdirectories(dir string) ([]string, error) {
	entries, err := fs.ReadDir(h.Disk, filepath.Join(h.Root, dir))
	if isGone(err) {
		return nil, nil
	}
	var names []string
	for _, e := range entries {
		if e.IsDir() {
			names = append(names, e.Name())
		}
	}
	return names, err
}

// ReadLocalInput is ReadInput for a name that ReadLocal takes.
func (h *Host) ReadLocalInput(name string) ([]byte, error) {
	return readAll(name, yamldoc.MaxSize, h.openFinished)
}

// openFinished outlasts a writer that is merely quick, as most are.
func (h *Host) openFinished(name string) (fs.File, error) {
	for range 10 {
		if f, err := h.Disk.OpenFinished(name); !errors.Is(err, ErrBeingWritten) {
			return f, err
		}
		time.Sleep(20 * time.Millisecond)
	}
	return h.Disk.OpenFinished(name)
}

type opener func(local string) (fs.File, error)

func (h *Host) read(name string, limit int64, open opener) ([]byte, error) {
	local, err := h.readPath(name)
	if err != nil {
		return nil, err
	}
	// A named pipe would make the open wait for a writer.
	if info, err := h.Disk.Stat(local); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", local)
	}
	data, err := readAll(local, limit, open)
	if isAbsent(err) {
		return nil, nil
	}
	return data, err
}

func readAll(local string, limit int64, open opener) ([]byte, error) {
	f, err := open(local)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", local, limit>>10)
	}
	return data, nil
}

// Stat follows symbolic links.
func (h *Host) Stat(name string) (fs.FileInfo, error) {
	local, err := h.readPath(name)
	if err != nil {
		return nil, err
	}
	return h.Disk.Stat(local)
}

// Exists reports whether name leads to something.
func (h *Host) Exists(name string) bool {
	_, err := h.Stat(name)
	return err == nil
}

// IsMissing reports whether name is known to lead to nothing. What cannot be looked at neither exists nor is missing.
func (h *Host) IsMissing(name string) bool {
	_, err := h.Stat(name)
	return isAbsent(err)
}

// List returns a directory's entries by name, and none if it is missing.
func (h *Host) List(dir string) ([]fs.DirEntry, error) {
	local, err := h.readPath(dir)
	if err != nil {
		return nil, err
	}
	// Opening a named pipe would wait for a writer.
	if info, err := h.Disk.Stat(local); isAbsent(err) || err == nil && !info.IsDir() {
		return nil, nil
	}
	return fs.ReadDir(h.Disk, local)
}

// IsLink reports whether name itself is a symbolic link.
func (h *Host) IsLink(name string) bool {
	local, err := h.linkPath(path.Clean(name))
	if err != nil {
		return false
	}
	info, err := h.Disk.Lstat(local)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// ChangedSince reports whether one of the files was written or replaced after t.
func (h *Host) ChangedSince(t time.Time, names ...string) bool {
	for _, name := range names {
		// Unlike the modification time, this one cannot be set back by cp -p.
		if info, err := h.Stat(name); err == nil && time.Unix(info.Sys().(*syscall.Stat_t).Ctim.Unix()).After(t) {
			return true
		}
	}
	return false
}

// ReadFailed describes a read that failed with err, under a code and a remedy that
// suit the file. One that is still being written only needs time.
func ReadFailed(err error, otherwise code.Code, remedy string) finding.Finding {
	if errors.Is(err, ErrBeingWritten) {
		return code.FileBusy.Error(err.Error(), "The daemon goes ahead once that process has closed the file.")
	}
	return otherwise.Error(err.Error(), remedy)
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// isGone is isAbsent for the kernel's files, whose process or cgroup can also end while they are open.
func isGone(err error) bool {
	return isAbsent(err) || errors.Is(err, syscall.ESRCH) || errors.Is(err, syscall.ENODEV)
}
