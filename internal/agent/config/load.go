package config

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/utils/ptr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// EnvName returns the environment variable for a flag.
func EnvName(flag string) string {
	return "KUBELET_CPU_AGENT_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Loader reads the file anew for each Config, so that the daemon sees edits.
type Loader struct {
	Host *host.Host
	// Path is the value of --config, a file of the machine that runs the command.
	Path string
	// Given holds the values from flags and the environment, by flag name.
	Given map[string]string
	// Copy, if set, is a file of the host that is read in place of Path, as a daemon has copied it.
	Copy string

	// piped is what came through a pipe, which can be read only once.
	piped []byte
	// last is the config that the bytes in lastData gave, which are seldom new.
	last     *Config
	lastData []byte
}

// Given collects the settings that the command line and the environment give.
func Given(commandLine *pflag.FlagSet, getenv func(string) string) (map[string]string, error) {
	given := map[string]string{}
	var errs []error
	new(Config).Flags().VisitAll(func(setting *pflag.Flag) {
		if flag := commandLine.Lookup(setting.Name); flag != nil && flag.Changed {
			given[setting.Name] = flag.Value.String()
		} else if text := strings.TrimSpace(getenv(EnvName(setting.Name))); text != "" {
			given[setting.Name] = text
			if err := setting.Value.Set(text); err != nil {
				errs = append(errs, fmt.Errorf("%s is %q: %w", EnvName(setting.Name), text, err))
			}
		}
	})
	return given, errors.Join(errs...)
}

// Load reads the settings. With an error, it returns those that do not come
// from the file, which are enough to report it.
func (l *Loader) Load() (*Config, error) {
	data, err := l.read()
	return l.parse(data, err)
}

// parse takes the result of reading the file.
func (l *Loader) parse(data []byte, err error) (*Config, error) {
	if err == nil && l.last != nil && host.Same(data, l.lastData) {
		return l.last, nil
	}
	var c *Config
	if err == nil {
		if c, err = l.build(data); err == nil {
			l.last, l.lastData = c, data
			return c, nil
		}
	}
	// A slip must not turn an observer into an agent that repairs.
	rejected := ptr.Deref(c, Config{})
	c, _ = l.build(nil)
	c.Observe = c.Observe || l.Given["observe"] == "" && mayObserve(data)
	c.RejectedID = rejected.ID
	if !errors.Is(err, host.ErrBeingWritten) {
		err = fmt.Errorf("%s: %w", cmp.Or(l.Path, DefaultPath), err)
	}
	return c, host.ReadFailed(err, code.SettingsInvalid, "Correct the settings; docs/reference.md lists them.")
}

// observeKey finds the key, and the first word of its value, in a line that need not be valid.
var observeKey = regexp.MustCompile(`(?im)^[^#\n]*\bobserve\b[^\w#\n]*(\w*)`)

// mayObserve reports whether a rejected file has the key observe with anything but a plain no.
func mayObserve(data []byte) bool {
	return slices.ContainsFunc(observeKey.FindAllSubmatch(yamldoc.ToUTF8(data), -1), func(match [][]byte) bool { return !isOff(string(match[1])) })
}

// Lost describes a config file that is blank or missing. That never means the
// defaults, for it may have said observe: true a moment ago.
func (l *Loader) Lost(c *Config) finding.Finding {
	how := "is missing"
	if c.IsBlank {
		how = "is empty"
	}
	return code.SettingsInvalid.Error(cmp.Or(l.Path, DefaultPath)+" "+how, "Put the settings back. If the defaults are meant, write {} into it.")
}

func (l *Loader) read() ([]byte, error) {
	switch {
	case l.Copy != "" || l.Path == "":
		return l.Host.ReadInput(cmp.Or(l.Copy, DefaultPath))
	case l.piped != nil:
		return l.piped, nil
	}
	data, err := l.Host.ReadLocalInput(l.Path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("there is no such file")
	}
	if info, err := l.Host.Disk.Stat(l.Path); err == nil && !info.Mode().IsRegular() {
		l.piped = data
	}
	return data, err
}

func (l *Loader) build(data []byte) (*Config, error) {
	c := &Config{}
	flags := c.Flags()
	if data != nil {
		c.Path, c.IsDefault, c.Data = cmp.Or(l.Path, DefaultPath), l.Path == "", data
		text, err := yamldoc.Text(data)
		c.IsBlank = err == nil && len(bytes.TrimSpace(text)) == 0
		if err := c.parseFile(data, flags); err != nil {
			return c, err
		}
	}
	// A setting from outside also beats its alternatives in the file.
	if facts, given := l.Given["facts"]; given && !isOff(facts) {
		c.Pools, c.Profiles = nil, nil
	}
	if _, given := l.Given["fence"]; given {
		c.Fences = nil
	}
	if l.Given["address"]+l.Given["address-interface"] != "" {
		c.Address, c.AddressInterface = netip.Addr{}, ""
	}
	for name, text := range l.Given {
		if err := flags.Set(name, text); err != nil {
			return c, err
		}
	}
	return c, c.validate()
}
