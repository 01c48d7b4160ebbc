package kubeletcfg

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// File is a file's name and content.
type File struct {
	Path string
	Data []byte
}

// Sources are all that kubelet builds its config from.
type Sources struct {
	Version Version
	// Main is the file of --config, or nil.
	Main *File
	// DropIns are the *.conf files under --config-dir, in any order.
	DropIns []File
	Args    Args
}

// Config is the config that kubelet would start with.
type Config struct {
	root *tree
	// digested is root without the flags that Digest leaves out.
	digested *tree
	mainPath string
	// A plan asks for these many times.
	cpu                         CPU
	digest, digestWithoutMemory string
}

// Load merges the sources as kubelet does: main file, drop-ins, flags. The
// error findings are reasons for which that kubelet would not start. Load
// returns a Config even then, made of the files that could be read, and
// without the reservations and thresholds that package quantity calls absurd.
func Load(s Sources) (*Config, finding.List) {
	root := newObject()
	var found finding.List
	var mainPath string
	if s.Main != nil {
		mainPath = s.Main.Path
		main, faults := loadFile(*s.Main, false)
		root, found = root.merged(main, nil), faults
	}
	// Before 1.32 a null in a drop-in did not clear a value of the main file.
	keep := func(under *tree) bool {
		minor := s.Version.Minor()
		return minor != 0 && minor < dropInsAsPatches && under.origin == mainPath
	}
	dropIns := slices.Clone(s.DropIns)
	slices.SortFunc(dropIns, func(a, b File) int {
		return slices.Compare(strings.Split(a.Path, "/"), strings.Split(b.Path, "/"))
	})
	for _, file := range dropIns {
		dropIn, faults := loadFile(file, true)
		root, found = root.merged(dropIn, keep), append(found, faults...)
	}
	digested := s.Args.over(root, digestedFlags)
	root, absurd := withoutAbsurdAmounts(s.Args.over(digested, admissionFlags))
	c := &Config{root: root, digested: digested, mainPath: mainPath}
	rest := c.rest()
	c.cpu, c.digest, c.digestWithoutMemory = c.readCPU(), digest(rest), digest(without(rest, SystemReservedMemory, ReservedMemory))
	return c, slices.Concat(found, absurd, checkReserveFlag(s.Args), c.check(s))
}

// Setting is a value in effect.
type Setting struct {
	// Value is "" if the key is not set.
	Value string
	// Origin is the path of the file, or the "--flag", that has the last word.
	// It is also given for a key that is unset because a flag replaced its map.
	Origin string
}

// FromFlag reports whether a flag has the last word, so that no file matters.
func (s Setting) FromFlag() bool { return strings.HasPrefix(s.Origin, "--") }

// Get returns the value of a key. It does not fill in kubelet's defaults.
func (c *Config) Get(key Key) Setting {
	if t := c.root.at(key.path()...); t != nil {
		return Setting{Value: t.text(), Origin: t.origin}
	}
	if parent := c.root.at(key.path()[0]); parent != nil && strings.HasPrefix(parent.origin, "--") {
		return Setting{Origin: parent.origin}
	}
	return Setting{}
}

// EvictionHard returns the hard threshold of "memory.available" or "nodefs.available",
// or "" if there is none. A flag or a main file that names any threshold loses the
// defaults of the others. A drop-in does not, because kubelet has filled them in by then.
func (c *Config) EvictionHard(signal string) string {
	thresholds := c.root.at("evictionHard")
	first, merges := c.Get("evictionHard"), c.Get("mergeDefaultEvictionSettings").Value == "true"
	losesDefaults := thresholds.isObject() && (first.FromFlag() || first.Origin == c.mainPath && !merges)
	if given := thresholds.at(signal); given != nil || losesDefaults {
		return given.text()
	}
	return map[string]string{"memory.available": "100Mi", "nodefs.available": "10%"}[signal]
}

// Holds reports whether the config already means what a asks for.
func (c *Config) Holds(a Assignment) bool {
	t := c.root.at(a.Key.path()...)
	if t == nil && (a.Key == SystemReservedCPU || a.Key == KubeReservedCPU) {
		t = stringLeaf("0")
	}
	return a.heldBy(t)
}

// CPU is what a config says about CPUs. A value that kubelet would reject
// reads as zero.
type CPU struct {
	SystemReserved, KubeReserved cpupool.Millicores
	// Reserved overrides both amounts unless it is empty.
	Reserved cpuset.CPUSet
	// Static is the static CPU manager policy, and Strict its option that
	// keeps all pods off the reserved CPUs.
	Static, Strict bool
}

// CPU returns the config's CPU settings.
func (c *Config) CPU() CPU { return c.cpu }

func (c *Config) readCPU() CPU {
	var cpu CPU
	cpu.SystemReserved, _ = cpupool.ParseMillicores(c.Get(SystemReservedCPU).Value)
	cpu.KubeReserved, _ = cpupool.ParseMillicores(c.Get(KubeReservedCPU).Value)
	cpu.Reserved, _ = cpupool.ParseList(c.Get(ReservedSystemCPUs).Value)
	cpu.Static = c.Get(CPUManagerPolicy).Value == "static"
	strict, _ := strconv.ParseBool(c.Get(StrictCPUReservation).Value)
	cpu.Strict = cpu.Static && strict
	return cpu
}

// Allocatable returns what kubelet reports when it starts with the online CPUs.
func (c CPU) Allocatable(online cpuset.CPUSet) cpupool.Millicores {
	if !c.Reserved.IsEmpty() {
		return cpupool.Count(online.Difference(c.Reserved))
	}
	return max(0, cpupool.Count(online)-c.SystemReserved-c.KubeReserved)
}

// Digest identifies all settings except the reservations that CPU returns.
// Layout, comments and the order of keys do not change it. Of the flags, it
// covers those that bear on CPUs, on cgroups and on finding kubelet's parts.
func (c *Config) Digest() string { return c.digest }

func digest(t *tree) string {
	sum := sha256.Sum256([]byte(t.json()))
	return hex.EncodeToString(sum[:8])
}

func (c *Config) rest() *tree {
	return without(c.digested, SystemReservedCPU, KubeReservedCPU, ReservedSystemCPUs)
}

// without also removes a map that loses its last key.
func without(rest *tree, keys ...Key) *tree {
	for _, key := range keys {
		rest = rest.with(key.path(), nil)
		if parent := key.path()[:1]; len(rest.at(parent...).keys()) == 0 {
			rest = rest.with(parent, nil)
		}
	}
	return rest
}
