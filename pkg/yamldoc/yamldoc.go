// Package yamldoc reads YAML and JSON as people save them, within limits that
// keep a hostile file from costing much time or memory.
package yamldoc

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"
)

// MaxSize is the largest input, in bytes.
const MaxSize = 1 << 20

const (
	maxDepth = 32
	// maxValues counts an alias as all that it stands for.
	maxValues = 100_000
)

// Parse returns the top node of each document in data that is not empty. The
// nodes' positions refer to Text(data).
func Parse(data []byte) ([]*yaml.Node, error) {
	text, err := Text(data)
	if err != nil {
		return nil, err
	}
	// The top node is the first level. A long string counts by its length, since aliases can repeat it.
	budget := Budget{Depth: maxDepth - 1, Left: maxValues, Cost: func(n *yaml.Node, _ bool) int { return 1 + len(n.Value)/64 }}
	if json.Valid(text) {
		top, err := parseJSON(text, maxValues)
		if err != nil || IsNull(top) {
			return nil, err
		}
		if err := check(top, &budget); err != nil {
			return nil, err
		}
		return []*yaml.Node{top}, nil
	}
	// The parser takes about 200 bytes a value before check could count them.
	if separators(text) > maxValues {
		return nil, errTooManyValues
	}
	var docs []*yaml.Node
	for dec := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var doc yaml.Node
		if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
			return docs, nil
		} else if err != nil {
			return nil, syntaxError(err, text)
		}
		if len(doc.Content) == 0 || IsNull(doc.Content[0]) {
			continue
		}
		if err := check(doc.Content[0], &budget); err != nil {
			return nil, err
		}
		docs = append(docs, doc.Content[0])
	}
}

var (
	errTooManyValues = fmt.Errorf("the file holds more than the limit of %d values, with its aliases written out", maxValues)
	errTooDeep       = fmt.Errorf("values are nested deeper than the limit of %d levels", maxDepth)
)

func separators(text []byte) int {
	n := 0
	for _, s := range []string{",", "\n", "\r", "[", "{", "- ", "? "} {
		n += bytes.Count(text, []byte(s))
	}
	return n
}

// slips are usual causes that the parser's own message does not name.
var slips = []struct {
	pattern *regexp.Regexp
	cause   string
}{
	{regexp.MustCompile("(?m)^```"), "a Markdown fence"},
	{regexp.MustCompile(`(?m)^[ \t]*(//|/\*)`), "a comment that does not start with #"},
	{regexp.MustCompile(`(?m)(^ *|:|-)\x{a0}`), "a no-break space"},
	{regexp.MustCompile(`(?m)^\x{feff}`), "a byte order mark"},
	{regexp.MustCompile(`(?m)^ *\t[ \t]*[\w-]`), "a tab where only spaces may indent"},
}

// FindSlip names a likely reason why a text is not valid YAML, such as "a no-break space",
// and gives its line. The slip is "" if it finds none.
func FindSlip(text []byte) (line int, slip string) {
	for _, s := range slips {
		if at := s.pattern.FindIndex(text); at != nil {
			return 1 + bytes.Count(text[:at[0]], []byte("\n")), s.cause
		}
	}
	return 0, ""
}

func syntaxError(err error, text []byte) error {
	if strings.Contains(err.Error(), "exceeded max depth") {
		return errTooDeep
	}
	message := strings.TrimPrefix(err.Error(), "yaml: ")
	if line, slip := FindSlip(text); slip != "" {
		message = fmt.Sprintf("line %d has %s (%s)", line, slip, message)
	}
	return errors.New("not valid YAML or JSON: " + message)
}

func check(top *yaml.Node, budget *Budget) error {
	switch line, err := budget.Spend(top); {
	case errors.Is(err, ErrTooDeep):
		return fmt.Errorf("line %d: %w", line, errTooDeep)
	case err != nil:
		return errTooManyValues
	}
	return nil
}

// Entry is one key of a mapping. Value is never an alias.
type Entry struct{ Key, Value *yaml.Node }

// Entries returns a mapping's keys in order, repeated ones included, after
// those that it takes over with "<<". For any other node it returns none.
func Entries(n *yaml.Node) []Entry {
	if n = resolve(n); n == nil || n.Kind != yaml.MappingNode {
		return nil
	}
	var own, merged []Entry
	taken := map[string]bool{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		switch {
		case key.Tag != "!!merge":
			own, taken[key.Value] = append(own, Entry{key, value}), true
		case value.Kind == yaml.SequenceNode:
			for _, item := range value.Content {
				merged = append(merged, Entries(item)...)
			}
		default:
			merged = append(merged, Entries(value)...)
		}
	}
	var all []Entry
	for _, e := range merged {
		if !taken[e.Key.Value] {
			all, taken[e.Key.Value] = append(all, e), true
		}
	}
	return append(all, own...)
}

// Fold returns the form in which people's spellings of a key or a name
// compare equal: lower case, without spaces, hyphens and underscores.
func Fold(s string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(" \t\u00a0-_", r) {
			return -1
		}
		return r
	}, strings.ToLower(s))
}

// IsNull reports whether n is null, or was left empty.
func IsNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func resolve(n *yaml.Node) *yaml.Node {
	if n != nil && n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
