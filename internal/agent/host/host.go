// Package host reads and writes the files and processes of a node. Every path
// that it takes or returns is the host's own, and resolves under the root.
package host

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// Host is a node's file system: this machine's, the one mounted into the
// agent's pod, or a saved copy.
type Host struct {
	Root string
	// Live says that the agent runs on this host. Only then may it run the
	// host's programs, and use its ports and credentials.
	Live bool
	// InPod says that the host is mounted into the agent's pod.
	InPod bool
	// Fault, if set, can fail each step of a write before it happens.
	Fault func(step, name string) error
}

// New returns the host at root. PodEnv says whether the process has the
// environment of a pod.
func New(root string, podEnv bool) (*Host, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(root); err != nil {
		return nil, err
	} else if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory", root)
	}
	// A pod can also be given a saved copy, whose proc is made of plain files.
	var proc unix.Statfs_t
	inPod := podEnv && root != "/" && unix.Statfs(filepath.Join(root, "proc"), &proc) == nil && proc.Type == unix.PROC_SUPER_MAGIC
	return &Host{Root: root, Live: root == "/" || inPod, InPod: inPod}, nil
}

// FS returns the host as a read-only file system, for sysfs.
func (h *Host) FS() fs.FS { return os.DirFS(h.Root) }

// Path returns the local name of a host path. It follows symbolic links as the
// host would, so an absolute one does not lead out of the root.
func (h *Host) Path(name string) (string, error) {
	return securejoin.SecureJoin(h.Root, name)
}

// Read returns a file's content, or nil if there is no such file.
func (h *Host) Read(name string) ([]byte, error) { return h.ReadUpTo(name, yamldoc.MaxSize) }

// ReadUpTo is Read with a size limit of its own.
func (h *Host) ReadUpTo(name string, limit int64) ([]byte, error) {
	local, err := h.Path(name)
	if err != nil {
		return nil, err
	}
	// A named pipe would make the open wait for a writer.
	if info, err := os.Stat(local); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", local)
	}
	data, err := ReadLocal(local, limit)
	if isAbsent(err) {
		return nil, nil
	}
	return data, err
}

// ReadLocal reads a file of the machine that runs the command. An empty file
// gives an empty slice that is not nil.
func ReadLocal(name string, limit int64) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than the limit of %d KiB", name, limit>>10)
	}
	return data, nil
}

// Stat follows symbolic links.
func (h *Host) Stat(name string) (fs.FileInfo, error) {
	local, err := h.Path(name)
	if err != nil {
		return nil, err
	}
	return os.Stat(local)
}

// Exists reports whether name leads to something.
func (h *Host) Exists(name string) bool {
	_, err := h.Stat(name)
	return err == nil
}

// List returns a directory's entries by name, and none if it is missing.
func (h *Host) List(dir string) ([]fs.DirEntry, error) {
	local, err := h.Path(dir)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(local)
	if isAbsent(err) {
		return nil, nil
	}
	return entries, err
}

// linkPath is Path without following the last element.
func (h *Host) linkPath(name string) (string, error) {
	dir, err := h.Path(path.Dir(name))
	return filepath.Join(dir, path.Base(name)), err
}

// IsLink reports whether name itself is a symbolic link.
func (h *Host) IsLink(name string) bool {
	local, err := h.linkPath(path.Clean(name))
	if err != nil {
		return false
	}
	info, err := os.Lstat(local)
	return err == nil && info.Mode()&fs.ModeSymlink != 0
}

// Hostname returns the name that kubelet gives its Node by default.
func (h *Host) Hostname() string {
	// In a pod, procfs shows the name of the reader's own namespace.
	files := []string{"/proc/sys/kernel/hostname", "/etc/hostname"}
	if h.InPod {
		files = files[1:]
	}
	for _, file := range files {
		if data, _ := h.Read(file); len(data) > 0 {
			return strings.ToLower(strings.TrimSpace(string(data)))
		}
	}
	return ""
}

func isAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}
