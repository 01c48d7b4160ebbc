package host

import (
	"bytes"
	"crypto/sha256"
	"io"
	"os"
	"strings"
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
