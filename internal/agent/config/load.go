package config

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"strings"

	"github.com/spf13/pflag"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// EnvName returns the environment variable for a flag.
func EnvName(flag string) string {
	return "KUBELET_CPU_AGENT_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_"))
}

// Loader builds a Config, anew each time, so that the daemon sees edits.
type Loader struct {
	Host *host.Host
	// Path is the value of --config, a file of the machine that runs the command.
	Path string
	// Given holds the values from flags and the environment, by flag name.
	Given map[string]string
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
func (l Loader) Load() (*Config, error) {
	data, err := l.read()
	var c *Config
	if err == nil {
		if c, err = l.build(data); err == nil {
			return c, nil
		}
	}
	c, _ = l.build(nil)
	return c, finding.Error("settings-invalid", fmt.Sprintf("%s: %s", cmp.Or(l.Path, DefaultPath), err),
		"Correct the settings; docs/configuration.md lists them.")
}

func (l Loader) read() ([]byte, error) {
	if l.Path == "" {
		return l.Host.Read(DefaultPath)
	}
	data, err := l.Host.ReadLocal(l.Path, yamldoc.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, errors.New("there is no such file")
	}
	return data, err
}

func (l Loader) build(data []byte) (*Config, error) {
	c := &Config{}
	flags := c.Flags()
	if data != nil {
		c.Path, c.IsDefault = cmp.Or(l.Path, DefaultPath), l.Path == ""
		if err := c.parseFile(data, flags); err != nil {
			return c, err
		}
	}
	// A setting from outside also beats its alternatives in the file.
	if _, given := l.Given["facts"]; given {
		c.Pools, c.Profiles = nil, nil
	}
	if _, given := l.Given["override"]; given {
		c.Override = nil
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
