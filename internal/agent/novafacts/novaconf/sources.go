package novaconf

import (
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// source is a file, or a directory of files.
type source struct {
	name  string
	isDir bool
}

// sources returns what a command reads. One --config-file replaces all default files,
// and one --config-dir all default directories. The defaults that remain come first,
// so a nova.conf that is named on the command line beats nova.conf.d.
func sources(root *host.Host, argv []string, home, own string) []source {
	var named []source
	for i, arg := range argv {
		flag, value, hasValue := strings.Cut(arg, "=")
		if !hasValue && i+1 < len(argv) {
			value = argv[i+1]
		}
		if flag == "--config-file" || flag == "--config-dir" {
			named = append(named, source{path.Join("/", value), flag == "--config-dir"})
		}
	}
	var defaults []source
	for _, wanted := range []source{{"nova.conf", false}, {"nova-compute.conf", false}, {"nova.conf.d", true}, {"nova-compute.conf.d", true}} {
		if slices.ContainsFunc(named, func(s source) bool { return s.isDir == wanted.isDir }) {
			continue
		}
		if name := search(root, wanted.name, home, own); name != "" {
			defaults = append(defaults, source{name, wanted.isDir})
		}
	}
	return append(defaults, named...)
}

// search returns the first of oslo.config's places that has a name, or "".
func search(root *host.Host, name, home, own string) string {
	dirs := []string{"/etc/nova", "/etc"}
	if home != "" {
		dirs = append([]string{path.Join(home, ".nova"), home}, dirs...)
	}
	for _, dir := range dirs {
		if found := path.Join(dir, name); root.Exists(found) || found == own || found == path.Dir(own) {
			return found
		}
	}
	return ""
}

func listDir(root *host.Host, dir, own string) ([]string, error) {
	var names []string
	if path.Dir(own) == dir {
		names = append(names, own)
	}
	entries, err := root.List(dir)
	for _, entry := range entries {
		if name := entry.Name(); path.Ext(name) == ".conf" && name[0] != '.' {
			names = append(names, path.Join(dir, name))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
