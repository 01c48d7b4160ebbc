// Package novaconf works out the options that a nova-compute gets from its command
// line, its environment and its files, in the order in which oslo.config applies them.
package novaconf

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

// Option names one of Nova's options.
type Option struct{ Section, Key string }

const defaultSection = "DEFAULT"

// The options that bear on Nova's CPUs.
var (
	DedicatedSet     = Option{"compute", "cpu_dedicated_set"}
	SharedSet        = Option{"compute", "cpu_shared_set"}
	VCPUPinSet       = Option{defaultSection, "vcpu_pin_set"}
	ReservedHostCPUs = Option{defaultSection, "reserved_host_cpus"}
	ComputeDriver    = Option{defaultSection, "compute_driver"}
	CPURatio         = Option{defaultSection, "cpu_allocation_ratio"}
	PowerManagement  = Option{"libvirt", "cpu_power_management"}
	PowerStrategy    = Option{"libvirt", "cpu_power_management_strategy"}
	LowGovernor      = Option{"libvirt", "cpu_power_governor_low"}
)

// The options that bear on its memory. The values of ReservedPages add up, so Config.Pages is for that one.
var (
	ReservedMemory = Option{defaultSection, "reserved_host_memory_mb"}
	ReservedPages  = Option{defaultSection, "reserved_huge_pages"}
	RAMRatio       = Option{defaultSection, "ram_allocation_ratio"}
	FileMemory     = Option{"libvirt", "file_backed_memory"}
)

var options = []Option{
	DedicatedSet, SharedSet, VCPUPinSet, ReservedHostCPUs, ComputeDriver, CPURatio, PowerManagement, PowerStrategy, LowGovernor,
	ReservedMemory, ReservedPages, RAMRatio, FileMemory,
}

// Variable returns the environment variable that beats every file.
func (o Option) Variable() string { return strings.ToUpper("OS_" + o.Section + "__" + o.Key) }

// Value is what an option is set to.
type Value struct {
	Text string
	// Source is the file or the variable that sets it, and "" if nothing does.
	Source string
}

// Config is the options of one start of nova-compute.
type Config struct {
	// Files are those that Nova reads, in order. Dirs are the directories that it reads whole.
	Files, Dirs []string
	// Fault says why a file could not be read, or would stop Nova. Any option that no variable sets may then be wrong.
	Fault error

	env map[string]string
	// values holds what each file gives an option, in the order of Files.
	values map[Option][]Value
	// agents are those of Files that the agent has written, or copies of them.
	agents []string
}

// Header is the first line of the agent's file.
const Header = "# Written by kubelet-cpu-agent from the node's CPU pools.\n"

// Load reads the config of a command. Root is the file system as the command sees it, and
// is nil if that is hidden. Own, if it is not "", is a file that counts even while it is missing.
func Load(root *host.Host, argv []string, env map[string]string, own string) Config {
	c := Config{env: env, values: map[Option][]Value{}}
	if root == nil {
		c.Fault = errors.New("the files of its container cannot be seen")
		return c
	}
	for _, source := range sources(root, argv, env["HOME"], own) {
		names := []string{source.name}
		if source.isDir {
			var err error
			names, err = listDir(root, source.name, own)
			c.Dirs, c.Fault = append(c.Dirs, source.name), cmp.Or(c.Fault, err)
		}
		for _, name := range names {
			err := c.addFile(root, name, own)
			c.Fault = cmp.Or(c.Fault, err)
		}
	}
	return c
}

func (c *Config) addFile(root *host.Host, name, own string) error {
	c.Files = append(c.Files, name)
	data, err := root.Read(name)
	if err != nil {
		return err
	}
	if name == own || path.Base(name) == nodeapi.NovaMemoryFile || bytes.HasPrefix(data, []byte(Header)) {
		c.agents = append(c.agents, name)
	}
	values, err := assignments(string(data))
	// A fault in the agent's own file would keep the agent from writing that anew.
	if err != nil && name != own {
		return fmt.Errorf("%s: %w", name, err)
	}
	for option, text := range values {
		c.values[option] = append(c.values[option], Value{text, name})
	}
	return nil
}

// IsAgents reports whether a file is the agent's, or a copy of that.
func (c Config) IsAgents(file string) bool { return slices.Contains(c.agents, file) }

// Get returns the value of an option.
func (c Config) Get(o Option) Value {
	if text, isSet := c.env[o.Variable()]; isSet {
		return Value{text, o.Variable()}
	}
	if values := c.values[o]; len(values) > 0 {
		return values[len(values)-1]
	}
	return Value{}
}

// Without returns the config that Nova would have if one of its files were gone.
func (c Config) Without(file string) Config {
	all := c.values
	c.values = map[Option][]Value{}
	for option, values := range all {
		c.values[option] = slices.DeleteFunc(slices.Clone(values), func(v Value) bool { return v.Source == file })
	}
	return c
}

// IsFromEnv reports whether a variable sets the option, so that no file matters.
func (c Config) IsFromEnv(o Option) bool { return c.Get(o).Source == o.Variable() }

// Deciding returns the files in which an edit would change an option: the one that
// sets it, and all that are read later.
func (c Config) Deciding(o Option) []string {
	if c.IsFromEnv(o) {
		return nil
	}
	return c.Files[max(0, c.position(c.Get(o).Source)):]
}

// Beats reports whether an option is set by something that is applied after a file.
func (c Config) Beats(o Option, file string) bool {
	return c.Follows(c.Get(o).Source, file)
}

// Follows reports whether a value's source is applied after a file. A variable comes after all of them.
func (c Config) Follows(source, file string) bool {
	_, isVariable := c.env[source]
	return isVariable || c.position(source) > c.position(file)
}

// position returns where a file is last read, or -1.
func (c Config) position(file string) int {
	for i, name := range slices.Backward(c.Files) {
		if name == file {
			return i
		}
	}
	return -1
}
