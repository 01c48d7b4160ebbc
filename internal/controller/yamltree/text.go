package yamltree

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// longLine is the length from which a line comes in several pieces. Compact JSON is one line.
const longLine = 64 << 10

// piece is a line with its end, or a part of a long line.
type piece struct {
	// text is valid until the next piece. That of a long line may end inside a character.
	text       []byte
	line       int
	startsLine bool
	// isCut says that the line goes on in the next piece.
	isCut bool
}

// pieces yields at most limit bytes of UTF-8 or UTF-16 text, as UTF-8. An error is the last that it yields.
func pieces(r io.Reader, limit int64) iter.Seq2[piece, error] {
	return func(yield func(piece, error) bool) {
		limited := &io.LimitedReader{R: r, N: limit + 1}
		decoded := transform.NewReader(limited, unicode.BOMOverride(transform.Nop))
		lines := bufio.NewReaderSize(transform.NewReader(decoded, encoding.UTF8Validator), longLine)
		for line, startsLine := 1, true; ; {
			text, err := lines.ReadSlice('\n')
			p := piece{text: text, line: line, startsLine: startsLine, isCut: errors.Is(err, bufio.ErrBufferFull)}
			isLast := errors.Is(err, io.EOF)
			switch {
			case limited.N == 0:
				err = fmt.Errorf("larger than the limit of %d MiB; check that it is the right input, or split it", limit>>20)
			case bytes.IndexByte(text, 0) >= 0:
				err = errors.New("holds NUL bytes, so it is binary, or UTF-16 with no byte order mark; save it as UTF-8")
			case errors.Is(err, encoding.ErrInvalidUTF8):
				err = fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", line)
			case isLast && len(text) == 0:
				return
			case isLast || p.isCut:
				err = nil
			}
			if !yield(p, err) || err != nil || isLast {
				return
			}
			if startsLine = !p.isCut; startsLine {
				line++
			}
		}
	}
}
