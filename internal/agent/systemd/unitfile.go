package systemd

import (
	"fmt"
	"path"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

// ReadService returns a service as systemd would load it. It has no Files if there is no
// such unit, or if the unit is masked.
func ReadService(h *host.Host, name string) (Service, error) {
	s := Service{Name: name, Files: UnitFiles(h, name)}
	if len(s.Files) == 0 {
		return s, nil
	}
	specifiers := specifiers{h, name}
	var inherited []string
	err := eachSetting(h, managerFiles(h), "Manager", func(key, value string) (err error) {
		if key == "DefaultEnvironment" {
			inherited, err = addWords(inherited, value, specifiers)
		}
		return err
	})
	if err == nil {
		err = eachSetting(h, s.Files, "Service", func(key, value string) error { return set(&s, key, value, specifiers) })
	}
	s.Environment = append(inherited, s.Environment...)
	return s, err
}

// set applies one setting. An empty value empties a list.
func set(s *Service, key, value string, specifiers specifiers) (err error) {
	switch key {
	case "ExecStart":
		s.Start, err = addCommands(s.Start, value, specifiers)
	case "ExecStartPre":
		// These only add to what is known, so one that cannot be read is kept as text.
		if prepare, unreadable := addCommands(s.Prepare, value, specifiers); unreadable == nil {
			s.Prepare = prepare
		} else {
			s.Prepare = append(s.Prepare, Exec{Argv: strings.Fields(value)})
		}
	case "Environment":
		s.Environment, err = addWords(s.Environment, value, specifiers)
	case "UnsetEnvironment":
		s.Unset, err = addWords(s.Unset, value, specifiers)
	case "EnvironmentFile":
		s.EnvironmentFiles, err = addEnvironmentFile(s.EnvironmentFiles, value, specifiers)
	case "WorkingDirectory":
		s.WorkDir, err = specifiers.expand(strings.TrimPrefix(value, "-"))
	case "RootDirectory", "RootImage":
		s.Root = value
	}
	return err
}

// addWords keeps the words before a fault of syntax, and passes over one with a specifier that does not exist.
func addWords(list []string, value string, specifiers specifiers) ([]string, error) {
	if value == "" {
		return nil, nil
	}
	words, _ := split(value, cEscapes)
	for _, word := range words {
		switch text, err := specifiers.expand(word.text); {
		case err == nil:
			list = append(list, text)
		case !isNoSpecifier(err):
			return list, err
		}
	}
	return list, nil
}

func addEnvironmentFile(files []EnvironmentFile, value string, specifiers specifiers) ([]EnvironmentFile, error) {
	if value == "" {
		return nil, nil
	}
	value, err := specifiers.expand(value)
	if err != nil && !isNoSpecifier(err) {
		return files, err
	}
	if pattern, optional := strings.CutPrefix(value, "-"); err == nil && path.IsAbs(pattern) {
		files = append(files, EnvironmentFile{Pattern: pattern, Optional: optional})
	}
	return files, nil
}

// addCommands reads a command line, in which a bare semicolon begins another command.
func addCommands(commands []Exec, value string, specifiers specifiers) ([]Exec, error) {
	if value == "" {
		return nil, nil
	}
	words, err := split(value, lenientEscapes)
	if err != nil {
		return commands, err
	}
	var argv []string
	for _, word := range append(words, word{source: ";"}) {
		switch word.source {
		case ";":
			if len(argv) > 0 {
				commands, argv = append(commands, command(argv)), nil
			}
		case `\;`:
			argv = append(argv, ";")
		default:
			text, err := specifiers.expand(word.text)
			if err != nil {
				return commands, err
			}
			argv = append(argv, text)
		}
	}
	return commands, nil
}

// command takes the prefixes off a command's first word.
func command(argv []string) Exec {
	program := strings.TrimLeft(argv[0], "@-:+!|")
	prefixes := strings.TrimSuffix(argv[0], program)
	e := Exec{Path: program, Argv: append([]string{program}, argv[1:]...), Literal: strings.Contains(prefixes, ":")}
	switch {
	case strings.Contains(prefixes, "|"):
		e.Path, e.Argv = "/bin/sh", []string{"sh", "-c", strings.Join(e.Argv, " ")}
	case strings.Contains(prefixes, "@"):
		e.Argv = e.Argv[1:]
	}
	return e
}

// eachSetting calls do for each assignment in one section of the files.
func eachSetting(h *host.Host, files []string, section string, do func(key, value string) error) error {
	for _, file := range files {
		text, err := readText(h, file)
		if err != nil {
			return err
		}
		inSection := false
		for number, line := range logicalLines(text) {
			key, value, assigns := strings.Cut(line, "=")
			switch {
			case strings.HasPrefix(line, "["):
				inSection = line == "["+section+"]"
				if !strings.HasSuffix(line, "]") {
					err = fmt.Errorf("the section header %.40q has no ] at its end", line)
				}
			case inSection && assigns:
				err = do(trim(key), trim(value))
			}
			if err != nil {
				return fmt.Errorf("%s, line %d: %w", file, number, err)
			}
		}
	}
	return nil
}
