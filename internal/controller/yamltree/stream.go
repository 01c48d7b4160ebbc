// Package yamltree reads YAML and JSON as people save them, within limits, and
// edits a document without losing what the editor does not understand.
package yamltree

import (
	"bytes"
	"io"
)

// Document is one document of a stream. Writing Head and Body of every
// document gives back the stream.
type Document struct {
	// Head is the separator and the comments before the content.
	Head []byte
	// Body is the content. It is empty if the document has none.
	Body []byte
	// Line is the line of the stream on which Body starts.
	Line int
}

// Read splits at most limit bytes of UTF-8 or UTF-16 text into documents,
// which are UTF-8 with no byte order mark.
func Read(r io.Reader, limit int64) ([]Document, error) {
	var (
		docs []Document
		s    splitter
	)
	for p, err := range pieces(r, limit) {
		if err != nil {
			return nil, err
		}
		if ended, ok := s.add(p); ok {
			docs = append(docs, ended)
		}
	}
	return append(docs, s.open), nil
}

// splitter needs no parser, because YAML forbids a separator at the start of a
// line everywhere else, even inside a quoted or block scalar.
type splitter struct {
	// open is as much of the current document as has been added.
	open Document
}

// add returns the document that the piece ends, if it ends one.
func (s *splitter) add(p piece) (ended Document, ok bool) {
	text := p.text
	if p.startsLine && (isMarker(text, "---") || isMarker(text, "...")) {
		if len(s.open.Body) > 0 {
			ended, ok, s.open = s.open, true, Document{}
		}
		s.open.Head, text = append(s.open.Head, text[:3]...), text[3:]
	}
	switch {
	case len(s.open.Body) > 0:
		s.open.Body = append(s.open.Body, text...)
	case p.startsLine && (hasContent(text) || p.isCut && len(bytes.TrimSpace(text)) == 0):
		s.open.Body, s.open.Line = bytes.Clone(text), p.line
	default:
		s.open.Head = append(s.open.Head, text...)
	}
	return ended, ok
}

func isMarker(line []byte, marker string) bool {
	rest, ok := bytes.CutPrefix(line, []byte(marker))
	return ok && (len(rest) == 0 || bytes.ContainsAny(rest[:1], " \t\r\n"))
}

func hasContent(line []byte) bool {
	text := bytes.TrimSpace(line)
	// A lone CR ends a line for the parser, so a comment may hide content.
	return len(text) > 0 && (text[0] != '#' && line[0] != '%' || bytes.ContainsRune(text, '\r'))
}
