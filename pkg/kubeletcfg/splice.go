package kubeletcfg

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// splice replaces text[from:to].
type splice struct {
	from, to int
	text     string
}

// change returns the splices, in the order of the text, that give the
// document want's value at path. Spelling, if given, is how to write it.
func (s source) change(path []string, want *tree, spelling string) []splice {
	mapping := s.top
	for depth, name := range path {
		value, i := want.at(path[:depth+1]...), find(mapping, name)
		last := depth == len(path)-1
		switch {
		case i < 0:
			return s.insert(mapping, name, value)
		case value == nil:
			return s.remove(mapping, i)
		case last && spelling != "":
			return s.replace(mapping, i, &tree{literal: spelling})
		}
		inner := mapping.Content[i+1]
		if last || inner.Kind != yaml.MappingNode || len(inner.Content) == 0 || len(value.fields) == 0 {
			return s.replace(mapping, i, value)
		}
		mapping = inner
	}
	return nil
}

func (s source) insert(mapping *yaml.Node, name string, value *tree) []splice {
	if value == nil {
		return nil
	}
	if len(mapping.Content) == 0 {
		at := s.body(mapping) + 1
		return []splice{{at, at, quote(name) + ": " + value.json()}}
	}
	key, last := mapping.Content[len(mapping.Content)-2], mapping.Content[len(mapping.Content)-1]
	if !isFlow(mapping) {
		at := s.entryEnd(key, last)
		return []splice{{at, at, s.blockEntry(name, value, strings.Repeat(" ", key.Column-1))}}
	}
	at := s.end(last)
	if indent, first := s.lead(key); first {
		return []splice{{at, at, "," + s.newline() + indent + quote(name) + ": " + s.flowValue(value, indent)}}
	}
	return []splice{{at, at, ", " + quote(name) + ": " + value.json()}}
}

func (s source) replace(mapping *yaml.Node, i int, value *tree) []splice {
	key, old := mapping.Content[i], mapping.Content[i+1]
	from, to := s.start(old), s.end(old)
	if isFlow(mapping) {
		if indent, first := s.lead(key); first {
			return []splice{{from, to, s.flowValue(value, indent)}}
		}
		return []splice{{from, to, value.json()}}
	}
	colon := s.afterColon(key)
	if old.Kind == yaml.ScalarNode && old.Style == 0 && old.Value == "" {
		from, to = colon, colon
	} else if to < 0 {
		from, to = colon, s.entryEnd(key, old)
	}
	if len(value.fields) > 0 {
		// A comment after the old value stays on the key's line.
		end := s.lineEnd(to)
		return []splice{{colon, to, ""}, {end, end, s.blockFields(value, strings.Repeat(" ", key.Column-1))}}
	}
	if from == colon {
		return []splice{{from, to, " " + value.json()}}
	}
	return []splice{{from, to, value.json()}}
}

func (s source) remove(mapping *yaml.Node, i int) []splice {
	key, value := mapping.Content[i], mapping.Content[i+1]
	switch {
	case !isFlow(mapping):
		// Take the line break before the entry, as insert put it there; on the
		// first line, take the one after.
		from, to := s.lineStart(s.start(key))-len(s.newline()), s.entryEnd(key, value)
		if from < 0 {
			from, to = 0, to-from
		}
		return []splice{{from, to, ""}}
	case i > 0:
		return []splice{{s.end(mapping.Content[i-1]), s.end(value), ""}}
	}
	return []splice{{s.start(key), s.skipSpace(max(s.end(value), 0), ","), ""}}
}

// plainKey leaves out the short words that YAML 1.1 reads as booleans or null.
var plainKey = regexp.MustCompile(`^(cpu|pid|[A-Za-z][\w./-]{5,})$`)

// blockEntry returns the lines of an entry, each after a line break.
func (s source) blockEntry(name string, value *tree, indent string) string {
	if !plainKey.MatchString(name) {
		name = quote(name)
	}
	if len(value.fields) == 0 {
		return s.newline() + indent + name + ": " + value.json()
	}
	return s.newline() + indent + name + ":" + s.blockFields(value, indent)
}

func (s source) blockFields(object *tree, parentIndent string) string {
	var lines strings.Builder
	for _, name := range object.keys() {
		lines.WriteString(s.blockEntry(name, object.fields[name], parentIndent+s.indentStep()))
	}
	return lines.String()
}

// flowValue returns a value as indented JSON.
func (s source) flowValue(value *tree, indent string) string {
	if len(value.fields) == 0 {
		return value.json()
	}
	inner := indent + s.indentStep()
	var entries []string
	for _, name := range value.keys() {
		entries = append(entries, s.newline()+inner+quote(name)+": "+s.flowValue(value.fields[name], inner))
	}
	return "{" + strings.Join(entries, ",") + s.newline() + indent + "}"
}

// spelling returns the text of the one-line scalar at path, or "".
func (s source) spelling(path []string) string {
	n := s.top
	for _, name := range path {
		i := find(n, name)
		if i < 0 {
			return ""
		}
		n = n.Content[i+1]
	}
	if from, to := s.start(n), s.end(n); n.Kind == yaml.ScalarNode && from < to && to <= s.lineEnd(from) {
		return s.text[from:to]
	}
	return ""
}
