package distro

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/coreos/go-systemd/v22/unit"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// unitDirs is systemd's search path, the strongest first.
var unitDirs = []string{
	"/etc/systemd/system", "/run/systemd/system", "/usr/local/lib/systemd/system",
	"/usr/lib/systemd/system", "/lib/systemd/system",
}

// service is what a unit's files say that it starts.
type service struct {
	argv []string
	env  map[string]string
	// files are the unit, its drop-ins and its environment files, in the order
	// in which they are applied.
	files []kubeletcfg.File
}

// unitFiles returns the unit's file and its drop-ins; none if there is no such unit.
func unitFiles(h *host.Host, name string) []string {
	main := slices.IndexFunc(unitDirs, func(dir string) bool {
		// A masked unit is a link to /dev/null.
		info, err := h.Stat(path.Join(dir, name))
		return err == nil && info.Mode().IsRegular()
	})
	if main < 0 {
		return nil
	}
	dropIns := map[string]string{}
	for _, dir := range slices.Backward(unitDirs) {
		entries, _ := h.List(path.Join(dir, name+".d"))
		for _, e := range entries {
			if strings.HasSuffix(e.Name(), ".conf") {
				dropIns[e.Name()] = path.Join(dir, name+".d", e.Name())
			}
		}
	}
	files := []string{path.Join(unitDirs[main], name)}
	for _, base := range slices.Sorted(maps.Keys(dropIns)) {
		files = append(files, dropIns[base])
	}
	return files
}

func readService(h *host.Host, name string) (service, error) {
	s := service{env: map[string]string{}}
	settings := map[string][]string{}
	for _, file := range unitFiles(h, name) {
		data, err := s.read(h, file)
		if err != nil {
			return s, err
		}
		options, err := unit.DeserializeOptions(bytes.NewReader(data))
		if err != nil {
			return s, fmt.Errorf("%s: %w", file, err)
		}
		for _, o := range options {
			switch {
			case o.Section != "Service":
			case o.Value == "":
				delete(settings, o.Name)
			default:
				settings[o.Name] = append(settings[o.Name], o.Value)
			}
		}
	}
	for _, pair := range words(strings.Join(settings["Environment"], " ")) {
		key, value, _ := strings.Cut(pair, "=")
		s.env[key] = value
	}
	for _, file := range settings["EnvironmentFile"] {
		data, err := s.read(h, strings.TrimPrefix(file, "-"))
		if err != nil {
			return s, err
		}
		maps.Copy(s.env, parseEnvironment(string(data)))
	}
	if commands := settings["ExecStart"]; len(commands) > 0 {
		s.argv = s.expand(words(strings.TrimLeft(commands[0], "-+!:")))
	}
	return s, nil
}

func (s *service) read(h *host.Host, file string) ([]byte, error) {
	if info, err := h.Stat(file); err == nil && info.Mode()&os.ModeDevice != 0 {
		return nil, nil
	}
	data, err := h.Read(file)
	data = bytes.ReplaceAll(yamldoc.ToUTF8(data), []byte("\r\n"), []byte("\n"))
	s.files = append(s.files, kubeletcfg.File{Path: file, Data: data})
	return data, err
}

// expand applies systemd's rule: $NAME as a word of its own is split into
// words, and ${NAME} is not.
func (s *service) expand(command []string) []string {
	var argv []string
	for _, word := range command {
		if name, ok := strings.CutPrefix(word, "$"); ok && !strings.ContainsAny(name, "{$") {
			argv = append(argv, words(s.env[name])...)
		} else {
			argv = append(argv, os.Expand(word, func(name string) string { return s.env[name] }))
		}
	}
	return argv
}

// words splits text at white space outside quotes, and removes the quotes.
func words(text string) []string {
	var all []string
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		var word string
		if word, text = unquote(text, unicode.IsSpace); word != "" {
			all = append(all, word)
		}
	}
	return all
}

// unquote reads up to the first rune outside quotes that ends the value. A
// backslash escapes the next rune, or joins two lines.
func unquote(text string, ends func(rune) bool) (value, rest string) {
	var out strings.Builder
	var quote rune
	escaped := false
	for i, r := range text {
		switch {
		case escaped:
			if escaped = false; r != '\n' {
				out.WriteRune(r)
			} else if quote == 0 && ends(' ') {
				return out.String(), text[i:]
			}
		case r == '\\' && quote != '\'':
			escaped = true
		case quote != 0 && r == quote:
			quote = 0
		case quote == 0 && (r == '"' || r == '\''):
			quote = r
		case quote == 0 && ends(r):
			return out.String(), text[i:]
		default:
			out.WriteRune(r)
		}
	}
	return out.String(), ""
}

func parseEnvironment(text string) map[string]string {
	env := map[string]string{}
	for text = strings.TrimSpace(text); text != ""; text = strings.TrimSpace(text) {
		line, rest, _ := strings.Cut(text, "\n")
		key, _, assigns := strings.Cut(line, "=")
		if assigns && line[0] != '#' && line[0] != ';' {
			var value string
			value, rest = unquote(text[len(key)+1:], func(r rune) bool { return r == '\n' })
			env[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
		text = rest
	}
	return env
}
