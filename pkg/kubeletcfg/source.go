package kubeletcfg

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// source is a document's text with its syntax tree. The parser tells only where
// a node starts; the methods here find where it ends.
type source struct {
	text string
	top  *yaml.Node
}

// parseSource takes data that parseTree has accepted.
func parseSource(data []byte) (source, error) {
	docs, err := yamldoc.Parse(data)
	if err != nil {
		return source{}, err
	}
	text, err := yamldoc.Text(data)
	return source{text: string(text), top: docs[0]}, err
}

// find returns the index in mapping.Content of the key that counts, or -1.
func find(mapping *yaml.Node, key string) int {
	if mapping.Kind == yaml.MappingNode {
		for i := len(mapping.Content) - 2; i >= 0; i -= 2 {
			if k := mapping.Content[i]; k.Kind == yaml.ScalarNode && k.Value == key {
				return i
			}
		}
	}
	return -1
}

func isFlow(n *yaml.Node) bool { return n.Style&yaml.FlowStyle != 0 }

// start returns the offset of a node. The parser counts columns in characters,
// and takes three Unicode characters for line breaks too.
func (s source) start(n *yaml.Node) int {
	line, column := 1, 1
	for i, r := range s.text {
		if line > n.Line || line == n.Line && column == n.Column {
			return i
		}
		column++
		if strings.ContainsRune("\n\u0085\u2028\u2029", r) || r == '\r' && !strings.HasPrefix(s.text[i:], "\r\n") {
			line, column = line+1, 1
		}
	}
	return len(s.text)
}

// body returns the offset of a node after its anchor and tag.
func (s source) body(n *yaml.Node) int {
	i := s.start(n)
	for i < len(s.text) && (s.text[i] == '&' || s.text[i] == '!') {
		i = s.skip(s.until(i, " \t\r\n"), " \t\r\n")
	}
	return i
}

// end returns the offset after a scalar, an alias or a flow collection, and -1
// for a value that only its indentation delimits.
func (s source) end(n *yaml.Node) int {
	i := s.body(n)
	switch {
	case n.Kind == yaml.AliasNode:
		return i + 1 + len(n.Value)
	case n.Style&yaml.DoubleQuotedStyle != 0:
		for i++; i < len(s.text) && s.text[i] != '"'; i++ {
			if s.text[i] == '\\' {
				i++
			}
		}
		return min(i+1, len(s.text))
	case n.Style&yaml.SingleQuotedStyle != 0:
		for strings.HasPrefix(s.text[i:], "'") {
			i = min(s.until(i+1, "'")+1, len(s.text))
		}
		return i
	case isFlow(n):
		if i++; len(n.Content) > 0 {
			i = s.end(n.Content[len(n.Content)-1])
		}
		if i < 0 {
			return -1
		}
		return min(s.skipSpace(i, ",")+1, len(s.text))
	case n.Kind == yaml.ScalarNode && n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) == 0 && strings.HasPrefix(s.text[i:], n.Value):
		return i + len(n.Value)
	}
	return -1
}

// entryEnd returns the offset of the line break after an entry of a block
// mapping: after its last line that is indented under the key.
func (s source) entryEnd(key, value *yaml.Node) int {
	end := s.lineEnd(max(s.start(key), s.end(value)))
	for i := end; i < len(s.text); i = s.lineEnd(i) {
		first := s.skip(i, "\r\n")
		i = s.skip(first, " ")
		line, indent := s.text[i:s.lineEnd(i)], i-first
		switch {
		case strings.TrimSpace(line) == "":
		case indent >= key.Column, indent == key.Column-1 && (line == "-" || strings.HasPrefix(line, "- ")):
			end = s.lineEnd(i)
		case !strings.HasPrefix(line, "#"):
			return end
		}
	}
	return end
}

// afterColon returns the offset after the colon that follows a key.
func (s source) afterColon(key *yaml.Node) int {
	return min(s.until(max(s.end(key), 0), ":")+1, len(s.text))
}

func (s source) lineStart(i int) int { return strings.LastIndexAny(s.text[:i], "\r\n") + 1 }
func (s source) lineEnd(i int) int   { return s.until(i, "\r\n") }

// lead returns the space before a node that is the first thing on its line.
func (s source) lead(n *yaml.Node) (space string, first bool) {
	i := s.start(n)
	space = s.text[s.lineStart(i):i]
	return space, strings.TrimSpace(space) == ""
}

// newline returns the line break that the file uses.
func (s source) newline() string {
	switch rest := s.text[s.lineEnd(0):]; {
	case strings.HasPrefix(rest, "\r\n"):
		return "\r\n"
	case strings.HasPrefix(rest, "\r"):
		return "\r"
	}
	return "\n"
}

// indentStep returns the indentation of one level, as the file has it.
func (s source) indentStep() string {
	if isFlow(s.top) && len(s.top.Content) > 0 {
		if space, first := s.lead(s.top.Content[0]); first {
			return space
		}
	}
	for i := 0; i+1 < len(s.top.Content); i += 2 {
		key, value := s.top.Content[i], s.top.Content[i+1]
		if value.Kind == yaml.MappingNode && !isFlow(value) && value.Content[0].Column > key.Column {
			return strings.Repeat(" ", value.Content[0].Column-key.Column)
		}
	}
	return "  "
}

func (s source) until(i int, chars string) int {
	if n := strings.IndexAny(s.text[i:], chars); n >= 0 {
		return i + n
	}
	return len(s.text)
}

func (s source) skip(i int, chars string) int {
	return len(s.text) - len(strings.TrimLeft(s.text[i:], chars))
}

// skipSpace passes white space, comments and the given characters.
func (s source) skipSpace(i int, also string) int {
	for i = s.skip(i, " \t\r\n"+also); strings.HasPrefix(s.text[i:], "#"); {
		i = s.skip(s.lineEnd(i), " \t\r\n"+also)
	}
	return i
}
