package host

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/fsnotify/fsnotify"
)

// maxDebounces keeps a file that is written without pause from starving the daemon.
const maxDebounces = 20

// Watcher watches directories and not files, since editors replace a file,
// Kubernetes swaps a link above it, and it may not exist yet. It watches every
// directory on the way, since any of them can be swapped too.
type Watcher struct {
	host *Host
	log  *slog.Logger
	// notify is nil if the kernel has no inotify instance to spare.
	notify  *fsnotify.Watcher
	targets targets
}

// NewWatcher returns a watch of no files yet.
func NewWatcher(h *Host, log *slog.Logger) *Watcher {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warn("cannot watch files, so changes wait for the next resync", "error", err)
	}
	return &Watcher{host: h, log: log, notify: notify}
}

// Close ends the watch.
func (w *Watcher) Close() {
	if w.notify != nil {
		_ = w.notify.Close()
	}
}

// Follow sets the files to watch; a name that ends in a slash is a directory of
// drop-ins. It reports whether there is a new one.
func (w *Watcher) Follow(hostFiles, localFiles []string) (added bool) {
	if w.notify == nil {
		return false
	}
	before, want := w.targets, newTargets()
	want.add("/", w.host.Root, replaced)
	for _, name := range hostFiles {
		want.add(w.host.Root, name, edited)
	}
	for _, name := range localFiles {
		if abs, err := filepath.Abs(name); err == nil {
			want.add("/", abs, edited)
		}
	}
	w.targets = want
	for name := range want.names {
		added = added || before.names[name] == 0
	}
	for _, dir := range w.notify.WatchList() {
		if !os.SameFile(before.dirs[dir], want.dirs[dir]) {
			_ = w.notify.Remove(dir)
		}
	}
	watched := w.notify.WatchList()
	for dir := range want.dirs {
		// One that cannot be watched is left to the resync.
		if !slices.Contains(watched, dir) && w.notify.Add(dir) == nil {
			added = true
		}
	}
	return added
}

// Wait returns after delay, on a change of the Node, or once files have changed
// and then been quiet for debounce. It reports whether files changed.
func (w *Watcher) Wait(ctx context.Context, delay, debounce time.Duration, node <-chan struct{}) bool {
	var events <-chan fsnotify.Event
	var errs <-chan error
	if w.notify != nil {
		events, errs = w.notify.Events, w.notify.Errors
	}
	timer := time.NewTimer(delay)
	defer timer.Stop()
	var first time.Time
	for {
		select {
		case <-ctx.Done():
			return false
		case <-timer.C:
			return !first.IsZero()
		case <-node:
			if first.IsZero() {
				return false
			}
			continue
		case err := <-errs:
			// Events were lost, so one of them may have mattered.
			w.log.Warn("the file watch failed", "error", err)
		case event := <-events:
			if !w.targets.matters(event) {
				continue
			}
		}
		if first.IsZero() {
			first = time.Now()
		}
		timer.Reset(min(debounce, time.Until(first.Add(maxDebounces*debounce))))
	}
}
