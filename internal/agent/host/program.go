package host

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

// RunsOtherThan reports whether the process runs another program than the one
// in a file. It reports false if it may not look.
func (p Process) RunsOtherThan(program string) bool {
	h, exe := p.host, p.path("exe")
	link, err := h.Disk.Readlink(exe)
	if err != nil {
		return false
	}
	running, err := h.Disk.Stat(exe)
	if !h.Live {
		// In a copy of procfs, the link is an ordinary one.
		if exe, err = h.Path(link); err == nil {
			running, err = h.Disk.Stat(exe)
		}
	}
	if err != nil {
		return strings.HasSuffix(link, " (deleted)")
	}
	next, err := h.Path(program)
	if err != nil {
		return true
	}
	if onDisk, err := h.Disk.Stat(next); err != nil || os.SameFile(running, onDisk) {
		return err != nil
	}
	// Installing the same package again makes a new file with the same content.
	return !bytes.Equal(h.digest(exe), h.digest(next))
}

func (h *Host) digest(local string) []byte {
	sum := sha256.New()
	if f, err := h.Disk.Open(local); err == nil {
		defer f.Close()
		_, _ = io.Copy(sum, f)
	}
	return sum.Sum(nil)
}

// InstallProgram makes name a copy of a program of this machine, unless it already is one.
func (h *Host) InstallProgram(name, local string) error {
	if installed, err := h.Path(name); err == nil && h.Exists(name) && bytes.Equal(h.digest(installed), h.digest(local)) {
		return nil
	}
	program, err := h.Disk.Open(local)
	if err != nil {
		return err
	}
	defer program.Close()
	if err := h.Write(name, program, 0o700); err != nil {
		return err
	}
	// Under SELinux, systemd runs nothing from /var/lib without this label. A failure shows when the file is run.
	if installed, err := h.Path(name); err == nil && h.Exists("/sys/fs/selinux/enforce") {
		_ = unix.Setxattr(installed, "security.selinux", []byte("system_u:object_r:bin_t:s0"), 0)
	}
	return nil
}
