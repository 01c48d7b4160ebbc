package yamltree

import (
	"bytes"
	"slices"
)

// blockCutter cuts the items out of indented YAML. An item ends where the next dash starts
// in the same column, so the last one stays in the document.
type blockCutter struct {
	stage                 stage
	keyIndent, dashIndent int
	// seen is the length of the whole lines that have been looked at.
	seen int
	// item is where the current item starts, or 0 before the first.
	item int
}

func (c *blockCutter) cut(body []byte) ([]byte, [][]byte) {
	if c.stage == stopped || !bytes.HasSuffix(body, []byte("\n")) {
		return body, nil
	}
	start, line := c.seen, body[c.seen:]
	c.seen = len(body)
	indent := indentOf(line)
	isDash := isMarker(line[indent:], "-")
	switch {
	case !hasContent(line):
	case c.stage == beforeItems:
		if indent == c.keyIndent && itemsKey.Match(line) {
			c.stage = stageAfter(body)
		}
	case c.item == 0 && isDash:
		c.item, c.dashIndent = start, indent
	case c.item != 0 && indent > c.dashIndent:
	case c.item != 0 && indent == c.dashIndent && isDash:
		return c.cutItem(body, start)
	default:
		c.stage = stopped
	}
	return body, nil
}

func (c *blockCutter) cutItem(body []byte, end int) ([]byte, [][]byte) {
	item, ok := readItem(slices.Concat(bytes.Repeat([]byte(" "), c.keyIndent), []byte("items:\n"), body[c.item:end]))
	if !ok {
		c.stage = stopped
		return body, nil
	}
	body, c.item = blank(body, c.item, end)
	c.seen = len(body)
	return body, [][]byte{item}
}

func indentOf(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }
