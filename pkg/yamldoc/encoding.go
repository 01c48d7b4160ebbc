package yamldoc

import (
	"bytes"
	"errors"
	"fmt"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ToUTF8 decodes data as its byte order mark says, and drops the mark. Data
// without a mark stays as it is. It checks nothing and has no size limit.
func ToUTF8(data []byte) []byte {
	// These decoders never fail: they put U+FFFD for damaged UTF-16.
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text
}

// Text returns data as UTF-8 without a byte order mark. It reads UTF-8, and
// UTF-16 that starts with a mark, as kubelet does.
func Text(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, fmt.Errorf("the file is larger than the limit of %d KiB", MaxSize>>10)
	}
	text := ToUTF8(data)
	// UTF-8 comes through unchanged, and UTF-16 takes an even number of bytes.
	if !bytes.HasSuffix(data, text) && len(data)%2 != 0 {
		return nil, errors.New("the file is UTF-16 that is damaged or cut short")
	}
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("the file holds NUL bytes, so it is binary or UTF-16 without a byte order mark; save it as UTF-8")
	}
	for i, line := range bytes.Split(text, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, fmt.Errorf("line %d is not UTF-8; save the file as UTF-8", i+1)
		}
	}
	return text, nil
}

// EncodeLike undoes Text: it gives text the encoding and the mark of original.
func EncodeLike(original, text []byte) ([]byte, error) {
	if enc := utf16Of(original); enc != nil {
		return enc.NewEncoder().Bytes(text)
	}
	if bytes.HasPrefix(original, []byte(utf8Mark)) {
		return append([]byte(utf8Mark), text...), nil
	}
	return text, nil
}

const utf8Mark = "\xef\xbb\xbf"

func utf16Of(data []byte) encoding.Encoding {
	switch {
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return unicode.UTF16(unicode.LittleEndian, unicode.ExpectBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return unicode.UTF16(unicode.BigEndian, unicode.ExpectBOM)
	}
	return nil
}
