package novaconf

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Why oslo.config refuses a line. None quotes it, since Nova's files hold passwords.
var (
	errNotUTF8       = errors.New("is not UTF-8, and Nova does not start with that; save the file as UTF-8")
	errMark          = errors.New("starts with a byte order mark, and Nova does not start with that; save the file as UTF-8 without one")
	errIndented      = errors.New("is indented but continues no value, and Nova does not start with that; remove the space at its start")
	errBadSection    = errors.New("is not of the form [section], and Nova does not start with that; leave only the name in its brackets on the line")
	errBadAssignment = errors.New("is not of the form key = value, and Nova does not start with that; correct it, or put # before it")
	errNoSection     = errors.New("comes before the first section, and Nova does not start with that; put a line such as [DEFAULT] above it")
)

// assignments returns what an INI file gives to the options, and keeps nothing else of it.
// It refuses the files that oslo.config refuses.
func assignments(text string) (map[Option]string, error) {
	p := parser{lines: map[Option][]string{}}
	number := 0
	// Python ends a line at a lone carriage return too.
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		number++
		if err := p.read(strings.TrimRightFunc(line, unicode.IsSpace)); err != nil {
			if strings.HasPrefix(line, "\ufeff") {
				// An editor shows nothing wrong with such a line.
				err = errMark
			}
			return nil, fmt.Errorf("line %d %w", number, err)
		}
	}
	values := map[Option]string{}
	for option, lines := range p.lines {
		values[option] = strings.Join(lines, "\n")
	}
	return values, nil
}

type parser struct {
	section string
	// open is the option whose value an indented line would continue, if there is one.
	open  Option
	lines map[Option][]string
}

// read takes a line that has no space at its end.
func (p *parser) read(line string) error {
	if !utf8.ValidString(line) {
		return errNotUTF8
	}
	if strings.HasPrefix(line, " ") || strings.HasPrefix(line, "\t") {
		if p.open == (Option{}) {
			return errIndented
		}
		p.add(strings.TrimSpace(line))
		return nil
	}
	p.open = Option{}
	switch {
	case line == "" || line[0] == '#' || line[0] == ';':
		return nil
	case line[0] == '[':
		return p.readSection(line)
	}
	return p.readAssignment(line)
}

func (p *parser) readSection(line string) error {
	name, isClosed := strings.CutSuffix(line[1:], "]")
	if !isClosed || name == "" {
		return errBadSection
	}
	// Only this one name must be written in its own letter case.
	if name != defaultSection {
		name = strings.ToLower(name)
	}
	p.section = name
	return nil
}

func (p *parser) readAssignment(line string) error {
	separator := strings.IndexAny(line, "=:")
	key := strings.TrimSpace(line[:max(separator, 0)])
	switch {
	case key == "":
		return errBadAssignment
	case p.section == "":
		return errNoSection
	}
	p.open = Option{p.section, key}
	if slices.Contains(options, p.open) && p.open != ReservedPages {
		delete(p.lines, p.open)
	}
	p.add(unquote(strings.TrimSpace(line[separator+1:])))
	return nil
}

// add appends a line to the open value, if that is one of the options.
func (p *parser) add(line string) {
	if slices.Contains(options, p.open) {
		p.lines[p.open] = append(p.lines[p.open], line)
	}
}

func unquote(value string) string {
	for _, quote := range []string{`"`, `'`} {
		if strings.HasPrefix(value, quote) && strings.HasSuffix(value, quote) {
			return strings.TrimSuffix(value[1:], quote)
		}
	}
	return value
}
