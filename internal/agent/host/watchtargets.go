package host

import (
	"os"
	"path/filepath"
	"strings"

	"github.com/fsnotify/fsnotify"
)

const (
	// replaced is all that matters about a directory or a link on the way to a file.
	replaced = fsnotify.Create | fsnotify.Remove | fsnotify.Rename
	edited   = replaced | fsnotify.Write | fsnotify.Chmod
)

// targets are the directories to watch, and the events in them that matter.
type targets struct {
	// dirs tells which directory each name stood for, since a watch stays with
	// the directory and not with the name.
	dirs  map[string]os.FileInfo
	names map[string]fsnotify.Op
	// In dropIns, every name matters.
	dropIns map[string]bool
}

func newTargets() targets {
	return targets{dirs: map[string]os.FileInfo{}, names: map[string]fsnotify.Op{}, dropIns: map[string]bool{}}
}

// add takes in the way to name, and the given events of name itself.
func (t targets) add(root, name string, events fsnotify.Op) {
	steps := trail(root, name)
	for i, step := range steps {
		watched := filepath.Join(t.addDir(filepath.Dir(step)), filepath.Base(step))
		t.names[watched] |= replaced
		if i == len(steps)-1 {
			t.names[watched] |= events
		}
	}
	if strings.HasSuffix(name, "/") && len(steps) > 0 {
		t.dropIns[t.addDir(steps[len(steps)-1])] = true
	}
}

// addDir returns the name under which the events of dir arrive. Inotify has
// one watch for a directory, however many mounts and links lead to it.
func (t targets) addDir(dir string) string {
	if t.dirs[dir] != nil {
		return dir
	}
	info, err := os.Stat(dir)
	if err != nil {
		return dir
	}
	for name, other := range t.dirs {
		if os.SameFile(info, other) {
			return name
		}
	}
	t.dirs[dir] = info
	return dir
}

func (t targets) matters(event fsnotify.Event) bool {
	// An event in the root directory has a name that starts with two slashes.
	name := filepath.Clean(event.Name)
	return event.Has(t.names[name]) || t.dropIns[filepath.Dir(name)] && !strings.Contains(name, ".kubelet-cpu-agent.")
}
