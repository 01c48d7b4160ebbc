package yamltree

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

const (
	maxDepth = 100
	// Aliases may repeat aliasAllowance bytes, plus aliasFactor times the
	// document's size, which keeps the work linear in the input.
	aliasAllowance = 64 << 10
	aliasFactor    = 10
)

var errorLine = regexp.MustCompile(`^yaml: (?:line (\d+): )?(.*)`)

// Duplicates says what a key that is written twice means.
type Duplicates bool

// Charts do render a key twice, and Helm takes the last. In a file that a
// person wrote, it is a mistake.
const (
	LastKeyWins      Duplicates = false
	RefuseDuplicates Duplicates = true
)

// Parse returns the document as a tree with no aliases, merge keys or
// duplicate keys, so that an edit in one place changes no other.
func (d Document) Parse(duplicates Duplicates) (*yaml.Node, error) {
	top, err := d.decode()
	if err != nil {
		return nil, err
	}
	return d.expand(top, duplicates)
}

func (d Document) expand(top *yaml.Node, duplicates Duplicates) (*yaml.Node, error) {
	e := expander{duplicates: duplicates, offset: d.Line - 1}
	budget := yamldoc.Budget{Depth: maxDepth, Left: aliasAllowance + aliasFactor*len(d.Body), Cost: repeatedBytes}
	switch line, err := budget.Spend(top); {
	case errors.Is(err, yamldoc.ErrTooDeep):
		return nil, fmt.Errorf("line %d: nested more than %d levels deep; flatten it, and check that no alias refers to itself", line+e.offset, maxDepth)
	case err != nil:
		return nil, fmt.Errorf("line %d: aliases make the document more than %d times larger; write the values out", line+e.offset, aliasFactor)
	}
	return e.expand(top)
}

func repeatedBytes(n *yaml.Node, aliased bool) int {
	if !aliased {
		return 0
	}
	return 1 + len(n.Value)
}

// decode returns the top node as it is written.
func (d Document) decode() (*yaml.Node, error) {
	if json.Valid(d.Body) {
		return yamldoc.ParseJSON(d.Body)
	}
	dec := yaml.NewDecoder(bytes.NewReader(d.Body))
	var doc, extra yaml.Node
	if err := dec.Decode(&doc); errors.Is(err, io.EOF) {
		return &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!null"}, nil
	} else if err != nil {
		return nil, d.syntaxError(err)
	}
	if err := dec.Decode(&extra); !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("line %d: more text follows this document; check its indentation, end lines with LF or CRLF, and put a line of --- between documents", d.Line)
	}
	top := doc.Content[0]
	if doc.FootComment != "" {
		top.FootComment = doc.FootComment
	}
	return top, nil
}

// syntaxError counts the parser's line number from the start of the stream.
func (d Document) syntaxError(err error) error {
	line, cause := d.Line, err.Error()
	if m := errorLine.FindStringSubmatch(cause); m != nil {
		if n, err := strconv.Atoi(m[1]); err == nil {
			line += n - 1
		}
		cause = m[2]
	}
	remedy := "check the quotes and the indentation, which takes spaces and no tabs"
	if at, slip := yamldoc.FindSlip(d.Body); slip != "" {
		remedy = fmt.Sprintf("line %d has %s, so correct that", d.Line+at-1, slip)
	}
	return fmt.Errorf("line %d: not valid YAML: %s; %s", line, cause, remedy)
}

type expander struct {
	duplicates Duplicates
	offset     int
}

// expand copies n, with its aliases written out.
func (e *expander) expand(n *yaml.Node) (*yaml.Node, error) {
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	out := *n
	out.Anchor, out.Line, out.Content = "", n.Line+e.offset, make([]*yaml.Node, len(n.Content))
	for i, child := range n.Content {
		var err error
		if out.Content[i], err = e.expand(child); err != nil {
			return nil, err
		}
	}
	if out.Kind == yaml.MappingNode {
		return &out, e.flatten(&out)
	}
	return &out, nil
}

// flatten resolves the merge keys and duplicate keys of a mapping.
func (e *expander) flatten(m *yaml.Node) error {
	for key, value := range Fields(m) {
		if key.Tag == "!!merge" && !isMergeable(value) {
			return fmt.Errorf("line %d: << merges something that is not a mapping; point it at one", value.Line)
		}
	}
	var flat []*yaml.Node
	index := make(map[string]int, len(m.Content)/2)
	for _, entry := range yamldoc.Entries(m) {
		key := entry.Key
		switch at, seen := index[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return fmt.Errorf("line %d: a key is a list or a mapping; if this is a template, render it first", key.Line)
		case seen && e.duplicates == RefuseDuplicates:
			return fmt.Errorf("line %d: key %q is already on line %d; keep one of them", key.Line, key.Value, flat[at].Line)
		case seen:
			flat[at+1] = entry.Value
		default:
			index[key.Value] = len(flat)
			flat = append(flat, key, entry.Value)
		}
	}
	m.Content = flat
	return nil
}

// isMergeable is false for what yamldoc.Entries would drop without a word.
func isMergeable(source *yaml.Node) bool {
	isOther := func(n *yaml.Node) bool { return n.Kind != yaml.MappingNode }
	return !isOther(source) || source.Kind == yaml.SequenceNode && !slices.ContainsFunc(source.Content, isOther)
}
