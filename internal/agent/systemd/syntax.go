package systemd

import (
	"errors"
	"fmt"
	"iter"
	"strconv"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
)

const space = " \t\r\n"

func trim(text string) string { return strings.Trim(text, space) }

// readText decodes nothing, because systemd does not.
func readText(h *host.Host, file string) (string, error) {
	data, err := h.Read(file)
	if err == nil && strings.ContainsRune(string(data), 0) {
		err = fmt.Errorf("%s is not in UTF-8, the only encoding that systemd reads", file)
	}
	return string(data), err
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

// logicalLines joins continued lines and leaves out comments, even in their middle.
// Each comes with the number of the line that it begins on.
func logicalLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		var joined strings.Builder
		first := 0
		// The empty line at the end closes a continuation that is left open.
		for i, line := range strings.Split(lineEnds.Replace(strings.TrimPrefix(text, "\uFEFF"))+"\n", "\n") {
			if start := trim(line); strings.HasPrefix(start, "#") || strings.HasPrefix(start, ";") {
				continue
			}
			if joined.Len() == 0 {
				first = i + 1
			}
			if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
				joined.WriteString(line[:len(line)-1] + " ")
				continue
			}
			if !yield(first, trim(joined.String()+line)) {
				return
			}
			joined.Reset()
		}
	}
}

// A word is text without its quotes and escapes, and source with them.
type word struct{ text, source string }

// An unescaper reads the escape that text begins with.
type unescaper func(text string) (value, rest string, err error)

// cEscapes are those of Environment.
func cEscapes(text string) (value, rest string, err error) {
	if len(text) >= 2 {
		if value, ok := map[byte]string{'s': " ", '"': `"`, '\'': "'"}[text[1]]; ok {
			return value, text[2:], nil
		}
	}
	r, isRune, rest, err := strconv.UnquoteChar(text, 0)
	switch {
	case err != nil || r == 0:
		return "", "", fmt.Errorf("%.2q is no escape", text)
	case isRune:
		return string(r), rest, nil
	}
	return string([]byte{byte(r)}), rest, nil
}

// lenientEscapes are those of a command, where an unknown one stands for itself.
func lenientEscapes(text string) (value, rest string, err error) {
	if value, rest, err := cEscapes(text); err == nil {
		return value, rest, nil
	}
	end := min(2, len(text))
	return text[:end], text[end:], nil
}

// plainEscapes are those of a variable that is split into words: a backslash only protects the next byte.
func plainEscapes(text string) (value, rest string, err error) {
	end := min(2, len(text))
	return text[1:end], text[end:], nil
}

var errOpenQuote = errors.New("a quote is not closed")

// split parts text at white space outside quotes. Beside an error it returns the words before the fault.
func split(text string, unescape unescaper) ([]word, error) {
	var words []word
	for text = strings.TrimLeft(text, space); text != ""; {
		value, rest, err := firstWord(text, unescape)
		if err != nil {
			return words, err
		}
		words, text = append(words, word{value, text[:len(text)-len(rest)]}), strings.TrimLeft(rest, space)
	}
	return words, nil
}

// firstWord gives the word that it has read even beside errOpenQuote.
func firstWord(text string, unescape unescaper) (value, rest string, err error) {
	var out strings.Builder
	var quote byte
	for text != "" && (quote != 0 || !strings.Contains(space, text[:1])) {
		switch c := text[0]; {
		case c == '\\':
			escaped, rest, err := unescape(text)
			if err != nil {
				return "", "", err
			}
			out.WriteString(escaped)
			text = rest
			continue
		case c == quote:
			quote = 0
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		default:
			out.WriteByte(c)
		}
		text = text[1:]
	}
	if quote != 0 {
		err = errOpenQuote
	}
	return out.String(), text, err
}

// splitVariable splits a variable's value, in which a quote that is not closed runs to the end.
func splitVariable(text string) []string {
	var words []string
	for text = strings.TrimLeft(text, space); text != ""; {
		value, rest, _ := firstWord(text, plainEscapes)
		words, text = append(words, value), strings.TrimLeft(rest, space)
	}
	return words
}
