package kubeletcfg

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// quote gives a string that JSON and YAML both read as s.
func quote(s string) string {
	quoted, _ := json.Marshal(s)
	return portable(string(quoted))
}

// jsonOnly matches what YAML refuses or misreads in a JSON string: surrogates,
// \/ and some characters. It also matches \\, so as not to start inside that.
var jsonOnly = regexp.MustCompile(`(\\u[dD][89a-fA-F]..)+|\\[\\/]|[\x7f-\x9f\x{2028}\x{2029}\x{feff}\x{fffe}\x{ffff}]`)

// portable respells valid JSON so that YAML reads its strings the same.
func portable(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r >= 0x7f }) {
		return text
	}
	return jsonOnly.ReplaceAllStringFunc(text, func(match string) string {
		switch r, _ := utf8.DecodeRuneInString(match); {
		case r != '\\':
			return fmt.Sprintf(`\u%04x`, r)
		case match == `\\`:
			return match
		}
		var plain string
		_ = json.Unmarshal([]byte(`"`+match+`"`), &plain) // The escapes come from valid JSON.
		return plain
	})
}
