package systemd

import (
	"maps"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// Placement is where a service asks to run.
type Placement struct {
	Unit string
	// Slice is "" for systemd's default, which lies under system.slice.
	Slice string
	// CPUs holds the settings that name CPUs, by key.
	CPUs map[string]cpuset.CPUSet
}

var placementKeys = []string{"CPUAffinity", "AllowedCPUs"}

// Placements returns the services that name CPUs, whether or not they run or are loaded.
func Placements(h *host.Host) ([]Placement, error) {
	names, candidates, err := scanForPlacements(h)
	if err != nil {
		return nil, err
	}
	var all []Placement
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if !slices.ContainsFunc(append(dropInNames(name), "service"), func(source string) bool { return candidates[source] }) {
			continue
		}
		p := Placement{Unit: name, CPUs: map[string]cpuset.CPUSet{}}
		if err := eachSetting(h, UnitFiles(h, name), "Service", p.set); err != nil {
			return nil, err
		}
		if len(p.CPUs) > 0 {
			all = append(all, p)
		}
	}
	return all, nil
}

// set adds up the lines of one key. Like systemd, it passes over a list that it cannot read.
func (p *Placement) set(key, value string) error {
	cpus, err := cpupool.ParseList(strings.NewReplacer(`"`, "", "'", "").Replace(value))
	switch {
	case key == "Slice":
		p.Slice = value
	case !slices.Contains(placementKeys, key):
	case value == "" || value == "numa":
		delete(p.CPUs, key)
	case err == nil:
		p.CPUs[key] = p.CPUs[key].Union(cpus)
	}
	return nil
}

// scanForPlacements reads each file once, where loading every unit would list every directory
// for each. It returns the names of all services, and those with a file that has one of the keys.
func scanForPlacements(h *host.Host) (names, candidates map[string]bool, err error) {
	names, candidates = map[string]bool{}, map[string]bool{}
	for _, dir := range unitDirs {
		entries, err := h.List(dir)
		if err != nil {
			return nil, nil, err
		}
		for _, e := range entries {
			name, isDropInDir := strings.CutSuffix(e.Name(), ".d")
			if path.Ext("."+name) != ".service" {
				continue
			}
			files := []string{path.Join(dir, e.Name())}
			if isDropInDir {
				files = dropIns(h, files)
			}
			names[name] = true
			candidates[name] = candidates[name] || slices.ContainsFunc(files, func(file string) bool { return mayPlace(h, file) })
		}
	}
	return names, candidates, nil
}

// mayPlace counts a file that cannot be read, so that loading its unit gives the error.
func mayPlace(h *host.Host, file string) bool {
	text, err := readText(h, file)
	return err != nil || slices.ContainsFunc(placementKeys, func(key string) bool { return strings.Contains(text, key) })
}
