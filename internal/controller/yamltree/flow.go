package yamltree

import (
	"bytes"
	"slices"
)

// keyLength is how far before a bracket its key is looked for.
const keyLength = 128

// flowCutter cuts the items out of JSON, and of YAML that has braces as JSON does. An item
// ends at the next comma of its list, so the last one stays in the document.
type flowCutter struct {
	stage stage
	// seen is the length of what has been looked at.
	seen int
	// item is where the current item starts.
	item int

	// depth counts the open braces and brackets.
	depth             int
	inString, escaped bool
}

func (c *flowCutter) cut(body []byte) (rest []byte, items [][]byte) {
	const listDepth = 2
	for c.stage != stopped && c.seen < len(body) {
		at := c.seen
		c.seen++
		if !c.follow(body[at]) {
			continue
		}
		switch {
		case c.stage == beforeItems:
			if c.depth == listDepth && body[at] == '[' && itemsKey.Match(body[max(0, at-keyLength):at]) {
				c.stage, c.item = stageAfter(slices.Concat(body[:c.seen], []byte("]}"))), c.seen
			}
		case c.depth < listDepth:
			c.stage = stopped
		case c.depth == listDepth && body[at] == ',':
			text := body[c.item:at]
			item, ok := readItem(slices.Concat([]byte(`{"items": [`), text, []byte("]}")))
			if !ok || !bytes.HasSuffix(bytes.TrimSpace(text), []byte("}")) {
				c.stage = stopped
				break
			}
			body, c.item = blank(body, c.item, c.seen)
			c.seen, items = c.item, append(items, item)
		}
	}
	return body, items
}

// follow takes the next byte, and reports whether it is outside every string.
func (c *flowCutter) follow(b byte) bool {
	switch {
	case c.escaped:
		c.escaped = false
	case c.inString:
		c.inString, c.escaped = b != '"', b == '\\'
	case b == '"':
		c.inString = true
	case b == '{' || b == '[':
		c.depth++
	case b == '}' || b == ']':
		c.depth--
	}
	return !c.inString
}
