package systemd

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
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

	// followsNodes says that CPUAffinity is "numa", which stands for the CPUs of the NUMA nodes in nodes.
	followsNodes bool
	nodes        cpuset.CPUSet
}

// placementWords are those without which a file names no CPUs.
var placementWords = []string{"CPUAffinity", "AllowedCPUs", "--cpuset-cpus", "taskset", "numactl"}

// pinningCommand matches the ways in which a command line names its CPUs.
var pinningCommand = regexp.MustCompile(
	`(--cpuset-cpus|\btaskset\s+(?:-a?c|--cpu-list)|\bnumactl\s(?:.*?\s)?(?:-C|--physcpubind))[=\s]+["']?(\d[\d,-]*)`)

// Placements returns the services that name CPUs, whether or not they run or are loaded. Nodes holds the CPUs of each NUMA node.
func Placements(h *host.Host, nodes map[int]cpuset.CPUSet) ([]Placement, error) {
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
		if p.followsNodes {
			for _, node := range p.nodes.List() {
				p.CPUs["CPUAffinity"] = p.CPUs["CPUAffinity"].Union(nodes[node])
			}
		}
		if len(p.CPUs) > 0 {
			all = append(all, p)
		}
	}
	return all, nil
}

// Top returns the top-level cgroup that the service runs beneath.
func (p Placement) Top() string {
	return census.TopOf(census.SliceCgroup(cmp.Or(p.Slice, "system.slice")))
}

func (p *Placement) set(key, value string) error {
	switch key {
	case "Slice":
		p.Slice = value
	case "NUMAMask":
		p.nodes = addLine(p.nodes, value)
	case "ExecStart":
		p.setCommand(value)
	case "CPUAffinity", "AllowedCPUs":
		if key == "CPUAffinity" {
			p.followsNodes = value == "numa"
		}
		p.CPUs[key] = addLine(p.CPUs[key], value)
		if p.CPUs[key].IsEmpty() || value == "numa" {
			delete(p.CPUs, key)
		}
	}
	return nil
}

// setCommand notes the CPUs that a command names for what stays in the service's slice.
func (p *Placement) setCommand(command string) {
	if command == "" {
		delete(p.CPUs, "ExecStart")
	}
	// Podman starts a container in machine.slice, unless it is told to split the service's cgroup, as Quadlet does.
	leavesSlice := strings.Contains(command, "--cgroup-parent") || strings.Contains(command, "podman ") && !strings.Contains(command, "split")
	if match := pinningCommand.FindStringSubmatch(command); match != nil && !leavesSlice {
		p.CPUs["ExecStart"] = addLine(p.CPUs["ExecStart"], match[2])
	}
}

// addLine adds up the lines of one key, of which an empty one starts anew. Like systemd, it passes over a list that it cannot read.
func addLine(before cpuset.CPUSet, value string) cpuset.CPUSet {
	if value == "" {
		return cpuset.New()
	}
	cpus, err := cpupool.ParseList(strings.NewReplacer(`"`, "", "'", "").Replace(value))
	if err != nil {
		return before
	}
	return before.Union(cpus)
}

// ManagerAffinity returns the CPUs that systemd's own settings give to PID 1 and to all that it starts, or none.
func ManagerAffinity(h *host.Host) (cpus cpuset.CPUSet, err error) {
	files := slices.DeleteFunc(managerFiles(h), func(file string) bool { return !h.Exists(file) })
	err = eachSetting(h, files, "Manager", func(key, value string) error {
		if key == "CPUAffinity" {
			cpus = addLine(cpus, value)
		}
		return nil
	})
	commandLine, _ := h.Get("/proc/cmdline")
	for parameter := range strings.FieldsSeq(commandLine) {
		if value, ok := strings.CutPrefix(parameter, "systemd.cpu_affinity="); ok {
			cpus = addLine(cpuset.New(), value)
		}
	}
	return cpus, err
}

// LaterAllowedCPUs returns what a slice or a scope is loaded with, if its drop-in of this name gives it some CPUs, and the
// drop-ins after that one which have a say. No CPUs mean all.
func (p SearchPath) LaterAllowedCPUs(unit, dropIn string, cpus cpuset.CPUSet) (loaded cpuset.CPUSet, files []string, err error) {
	kind := strings.TrimPrefix(path.Ext(unit), ".")
	for _, file := range p.dropIns([]string{unit}, []string{kind}) {
		if path.Base(file) <= dropIn {
			continue
		}
		err = cmp.Or(err, eachSetting(p.host, []string{file}, SectionOf(unit), func(key, value string) error {
			if key == "AllowedCPUs" {
				cpus, files = addLine(cpus, value), append(files, file)
			}
			return nil
		}))
	}
	return cpus, slices.Compact(files), err
}

// SectionOf returns the section that has the settings of a slice's or a scope's cgroup.
func SectionOf(unit string) string {
	if path.Ext(unit) == ".scope" {
		return "Scope"
	}
	return "Slice"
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
	return err != nil || slices.ContainsFunc(placementWords, func(word string) bool { return strings.Contains(text, word) })
}
