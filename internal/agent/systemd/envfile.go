package systemd

import (
	"fmt"
	"slices"
	"strings"
)

// parseEnvironmentFile returns a file's assignments. It is no shell script: nothing in
// it is expanded, and a quote counts only at the start of a value or after another.
func parseEnvironmentFile(file, text string) ([]string, error) {
	assignments := readAssignments(text, false)
	if !slices.Equal(assignments, readAssignments(text, true)) {
		return nil, fmt.Errorf("a comment in %s ends in a backslash, which hides the next line from systemd before version 254 but not from a later one", file)
	}
	return assignments, nil
}

func readAssignments(text string, commentsContinue bool) []string {
	var assignments []string
	for text = strings.TrimLeft(text, space); text != ""; text = strings.TrimLeft(text, space) {
		line, rest := cutLine(text)
		key, _, assigns := strings.Cut(line, "=")
		switch {
		case line[0] == '#' || line[0] == ';':
			for commentsContinue && strings.HasSuffix(line, `\`) && strings.HasPrefix(rest, "\n") {
				line, rest = cutLine(rest[1:])
			}
		case assigns:
			var value string
			value, rest = readValue(text[len(key)+1:])
			assignments = append(assignments, trim(key)+"="+value)
		}
		text = rest
	}
	return assignments
}

// cutLine leaves the line's end in rest.
func cutLine(text string) (line, rest string) {
	if end := strings.IndexAny(text, "\r\n"); end >= 0 {
		return text[:end], text[end:]
	}
	return text, ""
}

// readValue reads any number of quoted parts, and then a bare one up to the end of the line.
func readValue(text string) (value, rest string) {
	var out strings.Builder
	for {
		var part string
		switch text = strings.TrimLeft(text, " \t"); {
		case strings.HasPrefix(text, "'"):
			part, text, _ = strings.Cut(text[1:], "'")
		case strings.HasPrefix(text, `"`):
			part, text = readQuoted(text[1:])
		default:
			part, text = readBare(text)
			return out.String() + part, text
		}
		out.WriteString(part)
	}
}

func readQuoted(text string) (value, rest string) {
	var out strings.Builder
	for text != "" && text[0] != '"' {
		size := 1
		if text[0] == '\\' {
			size = min(2, len(text))
		}
		switch escaped := text[1:size]; {
		case size == 1 && text[0] != '\\':
			out.WriteByte(text[0])
		case escaped == "" || strings.ContainsAny(escaped, "\"\\`$"):
			out.WriteString(escaped)
		case escaped != "\n":
			out.WriteString(text[:size])
		}
		text = text[size:]
	}
	return out.String(), strings.TrimPrefix(text, `"`)
}

func readBare(text string) (value, rest string) {
	var out strings.Builder
	for {
		end := strings.IndexAny(text, "\\\r\n")
		if end < 0 {
			end = len(text)
		}
		if !strings.HasPrefix(text[end:], `\`) {
			return out.String() + strings.TrimRight(text[:end], space), text[end:]
		}
		escaped, rest, _ := plainEscapes(text[end:])
		out.WriteString(text[:end] + strings.Trim(escaped, "\r\n"))
		text = rest
	}
}
