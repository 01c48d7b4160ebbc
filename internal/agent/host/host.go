// Package host reads and writes the files and processes of a node. Every path
// that it takes or returns is the host's own, and resolves under the root.
package host

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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

	Disk Disk
	// Now is the host's clock, which other nodes need not agree with.
	Now func() time.Time
	// Start runs a command, which ends with the context, and returns its output.
	Start func(context.Context, *exec.Cmd) ([]byte, error)
	// Addresses returns the IP addresses of each network interface. They are those
	// of the agent's own network namespace, since files do not show them.
	Addresses func() (map[string][]netip.Addr, error)
	Scheduler Scheduler
}

// Saved returns the copy of a host that lies in a directory.
func Saved(root string) *Host {
	return &Host{Root: root, Disk: kernel{}, Now: time.Now, Start: output, Addresses: addresses, Scheduler: kernel{}}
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
	h := Saved(root)
	// A pod can also be given a saved copy, whose proc is made of plain files.
	var proc unix.Statfs_t
	h.InPod = podEnv && root != "/" && unix.Statfs(filepath.Join(root, "proc"), &proc) == nil && proc.Type == unix.PROC_SUPER_MAGIC
	h.Live = root == "/" || h.InPod
	return h, nil
}

// Hostname returns the host's name in lower case.
func (h *Host) Hostname() string { return strings.ToLower(h.GivenHostname()) }

// GivenHostname returns the host's name as it was set.
func (h *Host) GivenHostname() string {
	// In a pod, procfs shows the name of the reader's own namespace.
	files := []string{"/proc/sys/kernel/hostname", "/etc/hostname"}
	if h.InPod {
		files = files[1:]
	}
	for _, file := range files {
		if data, _ := h.Read(file); len(data) > 0 {
			return strings.TrimSpace(string(data))
		}
	}
	return ""
}

// BootID returns the kernel's id of this boot.
func (h *Host) BootID() string {
	id, _ := h.Get("/proc/sys/kernel/random/boot_id")
	return id
}

// Run runs one of the host's programs, which it never does on a saved host.
func (h *Host) Run(ctx context.Context, program string, args ...string) (string, error) {
	if !h.Live {
		return "", errors.New("programs of a saved host are not run")
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = "/", []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"}, time.Second
	if h.InPod {
		cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: h.Root}
	}
	out, err := h.Start(ctx, cmd)
	return string(out), err
}

func output(_ context.Context, cmd *exec.Cmd) ([]byte, error) { return cmd.Output() }

// UnitEnabled reports whether the unit starts at boot.
func (h *Host) UnitEnabled(name string) bool {
	return h.Exists("/etc/systemd/system/multi-user.target.wants/" + name)
}

// PageSize returns the size of the kernel's small pages. A saved host is taken to have the usual one.
func (h *Host) PageSize() int64 {
	if !h.Live {
		return 4 << 10
	}
	return int64(os.Getpagesize())
}
