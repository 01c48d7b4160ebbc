package host

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
	"strings"
)

// tailSize is how much of the end of a log is read.
const tailSize = 1 << 20

// UnitLog returns the last lines that a unit logged, if it can.
func (h *Host) UnitLog(ctx context.Context, unit string) []string {
	var lines []string
	for line := range strings.Lines(h.journal(ctx, "--unit="+unit, 12)) {
		lines = append(lines, fmt.Sprintf("%.600s", strings.TrimSpace(line)))
	}
	return lines
}

func (h *Host) journal(ctx context.Context, match string, lines int) string {
	for _, program := range []string{"/usr/bin/journalctl", "/bin/journalctl"} {
		if out, err := h.Run(ctx, program, match, "--boot", "--lines="+strconv.Itoa(lines), "--output=cat", "--no-pager", "--quiet"); err == nil {
			return out
		}
	}
	return ""
}

// Logs returns the end of each log of the process that can be read: the log files
// that it has open, and its lines in the journal.
func (p Process) Logs(ctx context.Context) []string {
	var logs []string
	root := p.Files()
	fds, _ := p.host.numericEntries(p.path("fd"))
	for _, fd := range fds {
		if name, _ := p.host.Disk.Readlink(p.path("fd/" + strconv.Itoa(fd))); path.Ext(name) == ".log" && root != nil {
			logs = append(logs, root.Tail(name))
		}
	}
	if p.Unit != "" {
		logs = append(logs, p.host.journal(ctx, "_PID="+strconv.Itoa(p.PID), 5000))
	}
	return logs
}

// Tail returns the end of a file, or "" if it cannot be read.
func (h *Host) Tail(name string) string {
	data, _ := h.read(name, 2*tailSize, func(local string) (fs.File, error) {
		f, err := h.Disk.Open(local)
		if seeker, canSeek := f.(io.Seeker); err == nil && canSeek {
			// This fails for a shorter file, which is then read from its start.
			_, _ = seeker.Seek(-tailSize, io.SeekEnd)
		}
		return f, err
	})
	return string(data)
}
