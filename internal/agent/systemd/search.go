package systemd

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// unitDirs is systemd's search path, the strongest first.
var unitDirs = []string{
	"/etc/systemd/system.control", "/run/systemd/system.control", "/run/systemd/transient", "/run/systemd/generator.early",
	"/etc/systemd/system", "/etc/systemd/system.attached", "/run/systemd/system", "/run/systemd/system.attached", "/run/systemd/generator",
	"/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system", "/run/systemd/generator.late",
}

// SearchPath is those of systemd's directories that a host has, the strongest first.
type SearchPath struct {
	host *host.Host
	dirs []string
}

// ReadSearchPath looks for each of them once, since most are missing.
func ReadSearchPath(h *host.Host) SearchPath {
	return SearchPath{h, slices.DeleteFunc(slices.Clone(unitDirs), func(dir string) bool { return !h.Exists(dir) })}
}

// dropIns returns those for some groups of names, the strongest group first.
func (p SearchPath) dropIns(groups ...[]string) []string {
	var dirs []string
	for _, names := range groups {
		for _, dir := range p.dirs {
			for _, name := range names {
				dirs = append(dirs, path.Join(dir, name+".d"))
			}
		}
	}
	return dropIns(p.host, dirs)
}

// UnitFiles returns a unit's file and its drop-ins, and none if it is missing or masked.
func UnitFiles(h *host.Host, name string) []string {
	search := ReadSearchPath(h)
	main := findMain(h, search.dirs, name)
	if main == "" {
		return nil
	}
	return append([]string{main}, search.dropIns(dropInNames(name), []string{"service"})...)
}

func findMain(h *host.Host, dirs []string, name string) string {
	for _, name := range []string{name, template(name)} {
		for _, dir := range dirs {
			file := path.Join(dir, name)
			if hasContent(h, file) {
				return file
			}
			// An empty file masks a unit, and so does a link to /dev/null.
			if h.Exists(file) || h.IsLink(file) {
				return ""
			}
		}
	}
	return ""
}

func hasContent(h *host.Host, file string) bool {
	info, err := h.Stat(file)
	return err == nil && info.Mode().IsRegular() && info.Size() > 0
}

// template returns a@.service for a@b.service, and any other name as it is.
func template(name string) string {
	if prefix, _, isInstance := strings.Cut(name, "@"); isInstance {
		return prefix + "@.service"
	}
	return name
}

// dropInNames returns the names whose drop-ins apply to a unit: a-b.service also has those of a-.service.
func dropInNames(name string) []string {
	names := slices.Compact([]string{name, template(name)})
	prefix, _, _ := strings.Cut(strings.TrimSuffix(name, ".service"), "@")
	for i := len(prefix) - 2; i > 0; i-- {
		if prefix[i] == '-' {
			names = append(names, prefix[:i+1]+".service")
		}
	}
	return names
}

// dropIns sorts by file name alone. Of two with one name, that in the earlier directory hides the other.
func dropIns(h *host.Host, dirs []string) []string {
	byName := map[string]string{}
	for _, dir := range slices.Backward(dirs) {
		entries, _ := h.List(dir)
		for _, e := range entries {
			if strings.HasSuffix(e.Name(), ".conf") && !strings.HasPrefix(e.Name(), ".") {
				byName[e.Name()] = path.Join(dir, e.Name())
			}
		}
	}
	var files []string
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		if hasContent(h, byName[name]) {
			files = append(files, byName[name])
		}
	}
	return files
}

// managerFiles returns the settings of systemd itself.
func managerFiles(h *host.Host) []string {
	const dir = "/systemd/system.conf.d"
	return append([]string{"/etc/systemd/system.conf"}, dropIns(h, []string{"/etc" + dir, "/run" + dir, "/usr/local/lib" + dir, "/usr/lib" + dir})...)
}

const maxMatches = 256

// glob returns the files that a shell's wildcards match, sorted.
func glob(h *host.Host, pattern string) ([]string, error) {
	matches := []string{"/"}
	for part := range strings.SplitSeq(strings.TrimPrefix(path.Clean(pattern), "/"), "/") {
		var next []string
		for _, dir := range matches {
			next = append(next, matchesIn(h, dir, part)...)
		}
		if len(next) > maxMatches {
			return nil, fmt.Errorf("%s matches more than the limit of %d files", pattern, maxMatches)
		}
		matches = next
	}
	slices.Sort(matches)
	return matches, nil
}

func matchesIn(h *host.Host, dir, pattern string) []string {
	if !strings.ContainsAny(pattern, "*?[") {
		return []string{path.Join(dir, pattern)}
	}
	var names []string
	entries, _ := h.List(dir)
	for _, e := range entries {
		matches, _ := path.Match(strings.ReplaceAll(pattern, "[!", "[^"), e.Name())
		if matches && (pattern[0] == '.' || e.Name()[0] != '.') {
			names = append(names, path.Join(dir, e.Name()))
		}
	}
	return names
}
