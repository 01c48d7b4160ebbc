// Package yamltree reads YAML and JSON as people save them, within limits, and
// edits a document without losing what the editor does not understand.
package yamltree

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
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
	raw, err := io.ReadAll(io.LimitReader(r, limit+1))
	if err != nil {
		return nil, err
	}
	if int64(len(raw)) > limit {
		return nil, fmt.Errorf("larger than the limit of %d MiB; check that it is the right input, or split it", limit>>20)
	}
	text := yamldoc.ToUTF8(raw)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("holds NUL bytes, so it is binary, or UTF-16 with no byte order mark; save it as UTF-8")
	}
	if bytes.IndexByte(text, '\n') < 0 {
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	return split(text)
}

// split needs no parser, because YAML forbids a separator at the start of a
// line everywhere else, even inside a quoted or block scalar.
func split(text []byte) ([]Document, error) {
	var (
		docs   []Document
		doc    Document
		number int
	)
	for line := range bytes.Lines(text) {
		number++
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", number)
		}
		// Files that were concatenated keep their byte order marks.
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
		if isMarker(line, "---") || isMarker(line, "...") {
			if len(doc.Body) > 0 {
				docs, doc = append(docs, doc), Document{}
			}
			doc.Head, line = append(doc.Head, line[:3]...), line[3:]
		}
		switch {
		case len(doc.Body) > 0:
			doc.Body = append(doc.Body, line...)
		case hasContent(line):
			doc.Body, doc.Line = bytes.Clone(line), number
		default:
			doc.Head = append(doc.Head, line...)
		}
	}
	return append(docs, doc), nil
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
