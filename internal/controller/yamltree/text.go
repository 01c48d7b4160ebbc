package yamltree

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// longLine is the length from which a line comes in several pieces. Compact JSON is one line.
const longLine = 64 << 10

// piece is a line with its end, or a part of a long line.
type piece struct {
	// text is UTF-8, and is valid until the next piece.
	text       []byte
	line       int
	startsLine bool
}

// pieces yields at most limit bytes of UTF-8 or UTF-16 text. An error is the last that it yields.
func pieces(r io.Reader, limit int64) iter.Seq2[piece, error] {
	return func(yield func(piece, error) bool) {
		limited := &io.LimitedReader{R: r, N: limit + 1}
		scanner := bufio.NewScanner(transform.NewReader(limited, unicode.BOMOverride(transform.Nop)))
		scanner.Buffer(nil, math.MaxInt)
		scanner.Split(new(lineSplitter).split)
		p := piece{line: 1, startsLine: true}
		for scanner.Scan() && limited.N > 0 {
			p.text = scanner.Bytes()
			if p.startsLine {
				// Files that were concatenated keep their byte order marks.
				p.text = bytes.TrimPrefix(p.text, []byte("\ufeff"))
			}
			if err := p.check(); !yield(p, err) || err != nil {
				return
			}
			p.startsLine = bytes.HasSuffix(p.text, []byte("\n"))
			if p.startsLine {
				p.line++
			}
		}
		switch {
		case scanner.Err() != nil:
			yield(piece{}, scanner.Err())
		case limited.N == 0:
			yield(piece{}, fmt.Errorf("larger than the limit of %d MiB; check that it is the right input, or split it", limit>>20))
		}
	}
}

func (p piece) check() error {
	switch {
	case bytes.IndexByte(p.text, 0) >= 0:
		return errors.New("holds NUL bytes, so it is binary, or UTF-16 with no byte order mark; save it as UTF-8")
	case !utf8.Valid(p.text):
		return fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", p.line)
	}
	return nil
}

// lineSplitter cuts text into pieces. If the text starts with CRs and no LF, it ends the
// lines at each CR, and puts an LF in its place.
type lineSplitter struct {
	// lineEnd is 0 until the text has shown it.
	lineEnd byte
	// searched is how much of the waiting data is known to hold no end of a piece.
	searched int
}

func (s *lineSplitter) split(data []byte, atEOF bool) (int, []byte, error) {
	if s.lineEnd == 0 {
		hasLF := bytes.IndexByte(data, '\n') >= 0
		if !hasLF && !atEOF && len(data) < longLine {
			return 0, nil, nil
		}
		s.lineEnd = '\n'
		if !hasLF && bytes.IndexByte(data, '\r') >= 0 {
			s.lineEnd = '\r'
		}
	}
	end := bytes.IndexByte(data[s.searched:], s.lineEnd)
	if end >= 0 {
		data[s.searched+end] = '\n'
	} else if len(data) >= longLine {
		// A cut after a comma splits no character.
		end = bytes.LastIndexByte(data[s.searched:], ',')
	}
	switch {
	case end >= 0:
		data = data[:s.searched+end+1]
	case !atEOF || len(data) == 0:
		s.searched = len(data)
		return 0, nil, nil
	}
	s.searched = 0
	return len(data), data, nil
}
