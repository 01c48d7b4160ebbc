package yamldoc

import (
	"bytes"
	"encoding/json"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// ParseJSON returns the tree of text, for which json.Valid must hold. It has
// no limits of its own. The nodes are like the YAML parser's, which refuses or
// misreads some JSON: \/, surrogate pairs, control characters, long keys.
func ParseJSON(text []byte) (*yaml.Node, error) { return parseJSON(text, len(text)) }

func parseJSON(text []byte, limit int) (*yaml.Node, error) {
	p := jsonParser{text: text, dec: json.NewDecoder(bytes.NewReader(text)), budget: limit, line: 1, column: 1}
	p.dec.UseNumber()
	return p.value()
}

type jsonParser struct {
	text []byte
	dec  *json.Decoder
	// budget is the number of values that may still come.
	budget int
	// offset, line and column are where the latest value starts.
	offset, line, column int
}

func (p *jsonParser) value() (*yaml.Node, error) {
	p.budget--
	if p.budget < 0 {
		return nil, errTooManyValues
	}
	p.advance(len(p.text) - len(bytes.TrimLeft(p.text[p.dec.InputOffset():], " \t\r\n,:")))
	token, err := p.dec.Token()
	if err != nil {
		return nil, err
	}
	n := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line, Column: p.column}
	switch token := token.(type) {
	case json.Delim:
		n.Kind, n.Style = yaml.SequenceNode, yaml.FlowStyle
		if token == '{' {
			n.Kind = yaml.MappingNode
		}
		for p.dec.More() {
			child, err := p.value()
			if err != nil {
				return nil, err
			}
			n.Content = append(n.Content, child)
		}
		_, err = p.dec.Token()
	case string:
		n.Value, n.Style = token, yaml.DoubleQuotedStyle
	default:
		n.Value = string(p.text[p.offset:p.dec.InputOffset()])
	}
	n.Tag = n.ShortTag()
	return n, err
}

// advance counts lines and columns as the YAML parser does, so that a position
// means the same whichever parser gave it.
func (p *jsonParser) advance(to int) {
	for p.offset < to {
		r, size := utf8.DecodeRune(p.text[p.offset:])
		p.offset += size
		p.column++
		if strings.ContainsRune("\n\u0085\u2028\u2029", r) || r == '\r' && !bytes.HasPrefix(p.text[p.offset:], []byte("\n")) {
			p.line, p.column = p.line+1, 1
		}
	}
}
