// Package watch tells the daemon when a file that its plan depends on changes.
package watch

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/fsnotify/fsnotify"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// maxDebounces keeps a file that is written without pause from starving the daemon.
const maxDebounces = 20

// Files watches directories and not files, since editors replace a file,
// Kubernetes swaps a link above it, and it may not exist yet.
type Files struct {
	host *host.Host
	log  *slog.Logger
	// notify is nil if the kernel has no inotify instance to spare.
	notify *fsnotify.Watcher
	// names matter themselves; in dirs, so does every *.conf and directory.
	names, dirs map[string]bool
}

// New returns a watch of no files yet.
func New(h *host.Host, log *slog.Logger) *Files {
	notify, err := fsnotify.NewWatcher()
	if err != nil {
		log.Warn("cannot watch files, so changes wait for the next resync", "error", err)
	}
	return &Files{host: h, log: log, notify: notify}
}

// Close ends the watch.
func (w *Files) Close() {
	if w.notify != nil {
		_ = w.notify.Close()
	}
}

// Follow sets the files to watch; a name that ends in a slash is a directory of
// drop-ins. It reports whether there is a new one.
func (w *Files) Follow(hostFiles, localFiles []string) (added bool) {
	if w.notify == nil {
		return false
	}
	before := w.names
	w.names, w.dirs = map[string]bool{}, map[string]bool{}
	want := map[string]bool{}
	trace := func(root, name string) {
		steps := trail(root, name)
		for _, step := range steps {
			w.names[step], w.names[filepath.Dir(step)], want[filepath.Dir(step)] = true, true, true
			added = added || !before[step]
		}
		if strings.HasSuffix(name, "/") && len(steps) > 0 {
			w.dirs[steps[len(steps)-1]], want[steps[len(steps)-1]] = true, true
		}
	}
	for _, name := range hostFiles {
		trace(w.host.Root, name)
	}
	for _, name := range localFiles {
		if abs, err := filepath.Abs(name); err == nil {
			trace("/", abs)
		}
	}
	watched := w.notify.WatchList()
	for _, dir := range watched {
		if !want[dir] {
			_ = w.notify.Remove(dir)
		}
	}
	for dir := range want {
		// One that cannot be watched is left to the resync.
		if !slices.Contains(watched, dir) && w.notify.Add(dir) == nil {
			added = true
		}
	}
	return added
}

// trail returns the local names on which the content of name hangs: each
// symbolic link on the way, and the file or else the first part that is missing.
func trail(root, name string) []string {
	var steps []string
	at, rest := "/", strings.Split(filepath.Clean(name), "/")
	for len(rest) > 0 && len(steps) < 40 {
		next := filepath.Join(at, rest[0])
		local := filepath.Join(root, next)
		rest = rest[1:]
		if target, err := os.Readlink(local); err == nil && next != "/" {
			steps, rest = append(steps, local), append(strings.Split(filepath.Clean(target), "/"), rest...)
			if filepath.IsAbs(target) {
				at = "/"
			}
			continue
		}
		if _, err := os.Lstat(local); err != nil || len(rest) == 0 {
			return append(steps, local)
		}
		at = next
	}
	return steps
}

func (w *Files) matters(name string) bool {
	return w.names[name] || w.dirs[filepath.Dir(name)] && !strings.Contains(name, ".kubelet-cpu-agent.")
}

// Wait returns after delay, on a change of the Node, or once files have changed
// and then been quiet for debounce. It reports whether files changed.
func (w *Files) Wait(ctx context.Context, delay, debounce time.Duration, node <-chan struct{}) bool {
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
			if !w.matters(event.Name) {
				continue
			}
		}
		if first.IsZero() {
			first = time.Now()
		}
		timer.Reset(min(debounce, time.Until(first.Add(maxDebounces*debounce))))
	}
}
