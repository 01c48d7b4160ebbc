package host

import "time"

// startMargin allows for start times being coarse. A program takes longer than this to get to its files.
const startMargin = 50 * time.Millisecond

// ChangedAfterStart reports whether a process that started at a time may have read one of the files
// before its last change.
func (h *Host) ChangedAfterStart(started time.Time, names ...string) bool {
	return h.ChangedSince(started.Add(startMargin), names...)
}
