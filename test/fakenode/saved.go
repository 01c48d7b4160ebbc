package fakenode

import (
	"strings"

	"golang.org/x/text/encoding/unicode"
)

// Saves returns the ways in which editors and shells save a text, by name.
func Saves() map[string]func(string) string {
	crlf := func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") }
	utf16 := func(order unicode.Endianness) func(string) string {
		return func(text string) string {
			encoded, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(crlf(text))
			return encoded
		}
	}
	return map[string]func(string) string{
		"clean":            func(text string) string { return text },
		"BOM":              func(text string) string { return "\xef\xbb\xbf" + text },
		"CRLF":             crlf,
		"UTF-16LE":         utf16(unicode.LittleEndian),
		"UTF-16BE":         utf16(unicode.BigEndian),
		"no final newline": func(text string) string { return strings.TrimSuffix(text, "\n") },
	}
}
