package systemd

import (
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// maxCommandSize is the kernel's usual limit for a command line.
const maxCommandSize = 2 << 20

// Command is a program as it is started.
type Command struct {
	// Argv begins with the program, whatever name the service gives it.
	Argv    []string
	Env     map[string]string
	WorkDir string
	// Sources are the files that it comes from, in the order in which they are applied.
	Sources []string
}

// Resolve returns the command that a service would start now. The variables in inherited
// count where nothing else sets them. Beside an error, the command has only its Sources.
func Resolve(h *host.Host, s Service, inherited map[string]string) (Command, error) {
	env, files, err := environment(h, s, inherited)
	c := Command{Sources: slices.Concat(s.Files, files)}
	switch {
	case err != nil:
		return c, err
	case len(s.Start) != 1:
		return c, fmt.Errorf("%s has %d ExecStart commands, and not one", s.Name, len(s.Start))
	}
	start := s.Start[0]
	args := start.Argv[min(1, len(start.Argv)):]
	if !start.Literal {
		if args, err = expand(args, env, setBeforeStart(s)); err != nil {
			return c, fmt.Errorf("%s: %w", s.Name, err)
		}
	}
	c.Argv, c.Env = append([]string{FindProgram(h, start.Path)}, args...), env
	c.WorkDir = path.Join("/", s.WorkDir)
	if s.WorkDir == "~" {
		c.WorkDir = "/root"
	}
	return c, nil
}

// FindProgram looks a bare name up where systemd does.
func FindProgram(h *host.Host, name string) string {
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		if !strings.Contains(name, "/") && h.Exists(path.Join(dir, name)) {
			return path.Join(dir, name)
		}
	}
	return name
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)

func environment(h *host.Host, s Service, inherited map[string]string) (env map[string]string, files []string, err error) {
	assignments := slices.Clone(s.Environment)
	for _, source := range s.EnvironmentFiles {
		matches, err := glob(h, source.Pattern)
		if err != nil {
			return nil, files, err
		}
		files = append(files, matches...)
		matches = slices.DeleteFunc(matches, func(file string) bool { return !h.Exists(file) })
		if len(matches) == 0 && !source.Optional {
			return nil, files, fmt.Errorf("%s takes variables from %s, which does not exist", s.Name, source.Pattern)
		}
		for _, file := range matches {
			more, err := readEnvironmentFile(h, file)
			if err != nil {
				return nil, files, err
			}
			assignments = append(assignments, more...)
		}
	}
	env = map[string]string{}
	maps.Copy(env, inherited)
	for _, assignment := range assignments {
		if name, value, assigns := strings.Cut(assignment, "="); assigns && variableName.MatchString(name) {
			env[name] = value
		}
	}
	maps.DeleteFunc(env, func(name, value string) bool {
		return slices.Contains(s.Unset, name) || slices.Contains(s.Unset, name+"="+value)
	})
	return env, files, nil
}

func readEnvironmentFile(h *host.Host, file string) ([]string, error) {
	// A directory that a wildcard has matched sets nothing, and neither does /dev/null.
	if !hasContent(h, file) {
		return nil, nil
	}
	text, err := readText(h, file)
	if err != nil {
		return nil, err
	}
	return parseEnvironmentFile(file, text)
}

// setBeforeStart returns the commands in which the service hands variables to systemd, as one text.
func setBeforeStart(s Service) string {
	var all strings.Builder
	for _, command := range s.Prepare {
		if line := strings.Join(command.Argv, " "); strings.Contains(line, "set-environment") || strings.Contains(line, "import-environment") {
			all.WriteString(line + "\n")
		}
	}
	return all.String()
}

// Systemd leaves ${A:-b} as it is.
var reference = regexp.MustCompile(`\$\$|\$\{[^}:]*\}`)

// expand applies systemd's rule: $NAME as a word of its own is split into words, ${NAME}
// is replaced anywhere, and $NAME inside a word stays.
func expand(words []string, env map[string]string, setLater string) (args []string, err error) {
	size := 0
	lookUp := func(name string) string {
		value, isSet := env[name]
		switch size += len(value); {
		case size > maxCommandSize:
			err = fmt.Errorf("its variables add up to more than the limit of %d KiB", maxCommandSize>>10)
			return ""
		case !isSet && name != "" && strings.Contains(setLater, name):
			err = fmt.Errorf("only its ExecStartPre gives %s a value", name)
		}
		return value
	}
	for _, word := range words {
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.HasPrefix(name, "{") && !strings.HasPrefix(name, "$") {
			args = append(args, splitVariable(lookUp(name))...)
			continue
		}
		args = append(args, reference.ReplaceAllStringFunc(word, func(match string) string {
			if match == "$$" {
				return "$"
			}
			return lookUp(match[2 : len(match)-1])
		}))
	}
	return args, err
}
