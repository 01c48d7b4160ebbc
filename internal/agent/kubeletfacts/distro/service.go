package distro

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/code"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

// askTimeout keeps a bus that hangs from holding up every look at the node.
const askTimeout = 5 * time.Second

// service is a unit, with what its next start would give kubelet.
type service struct {
	systemd.Service
	// asked says that systemd described it. Otherwise it was read from files, and
	// busFault is set if that was not by choice.
	asked    bool
	busFault error

	distribution Distribution
	next         start
	// unknown is set if next could not be worked out.
	unknown *finding.Finding
	// sources are the files that next comes from, in the order in which they are applied.
	sources []kubeletcfg.File
}

// start is what kubelet is started with.
type start struct {
	// program is the file that an upgrade replaces.
	program string
	args    kubeletcfg.Args
	workDir string
	env     map[string]string
	// settings are the files and directories, beside the unit's, that decide the flags.
	settings []string
	// extra are the flags that a person has had a daemon add.
	extra kubeletcfg.Args
	// generated are the files that a daemon writes before kubelet reads them, and
	// copies gives the original of each that it copies there.
	generated []string
	copies    map[string]string
	needsAPI  bool
}

func (s start) writesAtStart(name string) bool {
	return name == s.args.Value("config-dir") || slices.ContainsFunc(s.generated, func(file string) bool { return name == file || strings.HasPrefix(name, file+"/") })
}

// services returns those of the named units that exist. In the files of a unit that
// is running, a variable that nothing sets has the value that it has in environ.
func (f Finder) services(ctx context.Context, names []string, environ func() map[string]string) []service {
	var all []service
	var busFault error
	if f.Systemd != nil && len(names) > 0 {
		ctx, cancel := context.WithTimeout(ctx, askTimeout)
		defer cancel()
		var described []systemd.Service
		described, busFault = f.Systemd.Services(ctx, names...)
		if busFault == nil {
			for _, s := range described {
				all = append(all, service{Service: s, asked: true}.resolve(f.Host, nil))
			}
			return all
		}
	}
	for _, name := range names {
		read, err := systemd.ReadService(f.Host, name)
		switch s := (service{Service: read, busFault: busFault}); {
		case err != nil:
			s.unknown = new(code.UnitUnreadable.Error("cannot read kubelet's unit: "+err.Error(), "Correct the file, or run the agent as root."))
			all = append(all, s)
		case len(read.Files) > 0:
			all = append(all, s.resolve(f.Host, environ()))
		}
	}
	return all
}

// resolve returns the service with its next start.
func (s service) resolve(h *host.Host, inherited map[string]string) service {
	command, err := systemd.Resolve(h, s.Service, inherited)
	if err == nil {
		s.distribution, s.next, err = interpret(h, command)
	}
	if err == nil && s.Root != "" {
		err = errors.New("it runs under the root directory " + s.Root)
	}
	if err != nil {
		s.unknown = flagsUnknown(s.Name, err)
	}
	for _, name := range slices.Concat(command.Sources, s.next.settings) {
		// What cannot be read here is only not named as the place of a flag.
		data, _ := h.Read(name)
		s.sources = append(s.sources, kubeletcfg.File{Path: name, Data: data})
	}
	return s
}

func flagsUnknown(unit string, cause error) *finding.Finding {
	return new(code.FlagsUnknown.Error(fmt.Sprintf("the agent cannot tell which flags %s gives kubelet, nor what would be allocatable: %s", unit, cause),
		"Start kubelet, and the agent reads them from its process. Or name its config in the setting kubeletConfig."))
}

// transparent are the wrappers that run the rest of their command line as it is.
var transparent = []string{"chrt", "env", "hyperkube", "ionice", "kube-log-runner", "kubensenter", "kubenswrapper", "nice", "nohup", "numactl", "prlimit", "setsid", "taskset"}

// A wrapper's options are flags, assignments and numbers. Any other word may be one more program.
var wrapperOption = regexp.MustCompile(`^(-|\d|\w+=)`)

// interpret works out what a unit's command gives kubelet.
func interpret(h *host.Host, c systemd.Command) (Distribution, start, error) {
	env := map[string]string{}
	maps.Copy(env, c.Env)
	for i, word := range c.Argv {
		c := c
		c.Env = env
		c.Argv = append([]string{systemd.FindProgram(h, word)}, c.Argv[i+1:]...)
		if d, ok := byCommand(c.Argv); ok {
			s, err := d.daemon.start(h, c)
			return d, s, err
		}
		if isKubeletProgram(word) && (len(c.Argv) == 1 || strings.HasPrefix(c.Argv[1], "-")) {
			return Distribution{}, start{program: c.Argv[0], args: c.Argv[1:], workDir: c.WorkDir, env: c.Env}, nil
		}
		isOption := i > 0 && wrapperOption.MatchString(word)
		if !isOption && !slices.Contains(transparent, path.Base(word)) {
			break
		}
		// The wrapper env sets variables.
		if name, value, isAssignment := strings.Cut(word, "="); isAssignment && word[0] != '-' {
			env[name] = value
		}
	}
	// An edit of a script would ride along with a restart, as one of the unit would.
	scripts := slices.DeleteFunc(slices.Clone(c.Argv), func(word string) bool { return !isScript(h, word) })
	return Distribution{}, start{settings: scripts}, fmt.Errorf("it starts %s, and not kubelet itself", c.Argv[0])
}

func isScript(h *host.Host, name string) bool {
	if !path.IsAbs(name) {
		return false
	}
	data, _ := h.Read(name)
	return strings.HasPrefix(string(data), "#!") || data != nil && path.Ext(name) == ".sh"
}

// flagValues returns each value that a daemon's command line gives one of these flags.
func flagValues(argv []string, names ...string) []string {
	var values []string
	for i, arg := range argv {
		flag, value, hasValue := strings.Cut(arg, "=")
		if !strings.HasPrefix(flag, "-") || !slices.Contains(names, strings.TrimLeft(flag, "-")) {
			continue
		}
		if !hasValue && i+1 < len(argv) {
			value = argv[i+1]
		}
		values = append(values, value)
	}
	return values
}

func last(values []string) string {
	if len(values) == 0 {
		return ""
	}
	return values[len(values)-1]
}
