package yamltree

import (
	"bytes"
	"encoding/json"
	"io"
	"iter"
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"
)

// The YAML parser builds a tree of a whole document, which takes twenty times its size.
// So the items of a List are cut out of the text as they come, and parsed one by one.
//
// The cutters only guess where an item ends. The parser has the last word: at the first
// guess that it cannot read by itself the cutting stops, and the rest of the document is
// read whole. A wrong guess thus costs memory, and changes no result and no error.

// Part is a document, or a part of one, as JSON.
type Part struct {
	JSON []byte
	// Ends is false for an object that has only "items", with one item of a List. It is true
	// for all of the document that has not come in that way.
	Ends bool
}

// Parts reads what Read does, without holding the stream or a List in memory. It refuses a
// key that YAML has twice. An error is the last that it yields.
func Parts(r io.Reader, limit int64) iter.Seq2[Part, error] {
	return func(yield func(Part, error) bool) {
		end := func(d Document) bool {
			data, err := d.asJSON()
			return yield(Part{JSON: data, Ends: true}, err) && err == nil
		}
		var (
			s splitter
			c cutter
		)
		for p, err := range pieces(r, limit) {
			if err != nil {
				yield(Part{}, err)
				return
			}
			if ended, ok := s.add(p); ok {
				if !end(ended) {
					return
				}
				c = nil
			}
			if len(s.open.Body) == 0 {
				continue
			}
			if c == nil {
				c = cutterFor(s.open.Body)
			}
			var items [][]byte
			s.open.Body, items = c.cut(s.open.Body)
			for _, item := range items {
				if !yield(Part{JSON: item}, nil) {
					return
				}
			}
		}
		end(s.open)
	}
}

// asJSON spares a document that is JSON already the tree.
func (d Document) asJSON() ([]byte, error) {
	if json.Valid(d.Body) {
		return d.Body, nil
	}
	root, err := d.Parse(RefuseDuplicates)
	if err != nil {
		return nil, err
	}
	return JSON(root), nil
}

// A cutter follows the body of one document as it grows.
type cutter interface {
	// cut returns the body without the items that are complete, and those as a Part has them.
	cut(body []byte) (rest []byte, items [][]byte)
}

func cutterFor(start []byte) cutter {
	if bytes.HasPrefix(bytes.TrimSpace(start), []byte("{")) {
		return &flowCutter{}
	}
	return &blockCutter{keyIndent: indentOf(start)}
}

// stage is how far a cutter is.
type stage int

const (
	beforeItems stage = iota
	inItems
	stopped
)

// itemsKey matches the end of a text that stops before the value of "items".
var itemsKey = regexp.MustCompile(`\bitems["']?\s*:\s*(#.*\s*)?$`)

// stageAfter takes a document that was closed just after what looks like the key "items".
func stageAfter(closed []byte) stage {
	root, err := Document{Body: closed}.decode()
	if err != nil || root.Kind != yaml.MappingNode || len(root.Content) == 0 || root.Content[len(root.Content)-2].Value != "items" {
		return stopped
	}
	return inItems
}

// readItem takes a List of one item, and reports whether that stands by itself. It does
// not if it has an anchor, which a later item may refer to.
func readItem(list []byte) ([]byte, bool) {
	if json.Valid(list) {
		return list, true
	}
	d := Document{Body: list}
	top, err := d.decode()
	if err != nil || len(top.Content) != 2 || hasAnchor(top) {
		return nil, false
	}
	root, err := d.expand(top, RefuseDuplicates)
	if err != nil {
		return nil, false
	}
	return JSON(root), true
}

func hasAnchor(n *yaml.Node) bool { return n.Anchor != "" || slices.ContainsFunc(n.Content, hasAnchor) }

// blank leaves only the line ends of body[from:to], so that later errors name the right
// line. It also returns where the text after those now starts.
func blank(body []byte, from, to int) ([]byte, int) {
	lineEnds := bytes.Repeat([]byte("\n"), bytes.Count(body[from:to], []byte("\n")))
	return slices.Replace(body, from, to, lineEnds...), from + len(lineEnds)
}
