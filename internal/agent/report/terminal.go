// Package report prints results, as text for people and as JSON for programs.
package report

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf8"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

// Terminal prints text. What users wrote cannot steer the terminal through it.
type Terminal struct {
	Out    io.Writer
	Colour bool
}

// SGR codes.
const (
	plain  = ""
	bold   = "1"
	faint  = "2"
	red    = "31"
	green  = "32"
	yellow = "33"
)

// paint makes text safe to print, and colours it.
func (t Terminal) paint(colour, text string) string {
	if text = Escape(text); t.Colour && colour != plain && text != "" {
		return "\x1b[" + colour + "m" + text + "\x1b[0m"
	}
	return text
}

// Escape writes out each character that is not printable, but for the tab.
func Escape(text string) string {
	var out strings.Builder
	for _, r := range text {
		if r == '\t' || unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return out.String()
}

func (t Terminal) line(colour, text string) { fmt.Fprintln(t.Out, t.paint(colour, text)) }

func (t Terminal) heading(title, detail string) {
	fmt.Fprintln(t.Out, strings.TrimRight(t.paint(bold, title)+"  "+Escape(detail), " "))
}

func (t Terminal) gap() { fmt.Fprintln(t.Out) }

// screenWidth is the most columns that text about a fleet takes.
const screenWidth = 120

// cut shortens text to a number of columns, and shows that it has.
func cut(text string, width int) string {
	const more = "..."
	if text = Escape(text); utf8.RuneCountInString(text) > width {
		return fmt.Sprintf("%.*s", width-len(more), text) + more
	}
	return text
}

// wrap breaks text at spaces into lines of a width. A longer word gets a line of its own.
func wrap(text string, width int) []string {
	var lines []string
	for word := range strings.FieldsSeq(Escape(text)) {
		if last := len(lines) - 1; last >= 0 && utf8.RuneCountInString(lines[last]+" "+word) <= width {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}

// paragraph prints text in lines that fit the screen, each after indent.
func (t Terminal) paragraph(colour, indent, text string) {
	for _, line := range wrap(text, screenWidth-len(indent)) {
		t.line(colour, indent+line)
	}
}

func (t Terminal) table(indent string, rows [][]string) {
	for _, line := range table(rows) {
		t.line(plain, indent+line)
	}
}

// table returns the rows as aligned lines.
func table(rows [][]string) []string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for _, cell := range row {
			fmt.Fprint(w, strings.ReplaceAll(Escape(cell), "\t", " "), "\t")
		}
		fmt.Fprintln(w)
	}
	_ = w.Flush()
	var lines []string
	for line := range strings.Lines(out.String()) {
		lines = append(lines, strings.TrimRight(line, " \n"))
	}
	return lines
}

// Findings prints each finding with its remedy, the errors last.
func (t Terminal) Findings(found finding.List) {
	for _, severity := range []finding.Severity{finding.SeverityWarning, finding.SeverityError} {
		colour := yellow
		if severity == finding.SeverityError {
			colour = red
		}
		for _, f := range found {
			if f.Severity != severity {
				continue
			}
			lines := strings.Split(f.Message, "\n")
			fmt.Fprintln(t.Out, t.paint(colour, fmt.Sprintf("%s [%s]", f.Severity, f.Code)), Escape(lines[0]))
			for _, line := range lines[1:] {
				t.line(faint, "    "+line)
			}
			t.line(plain, "    "+f.Remedy)
		}
	}
}

// JSON prints a value on its own lines.
func JSON[T any](out io.Writer, value T) error {
	enc := json.NewEncoder(out)
	enc.SetIndent("", "  ")
	enc.SetEscapeHTML(false)
	return enc.Encode(value)
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
