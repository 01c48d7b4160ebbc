package yamltree

import (
	"bytes"
	"encoding/json"
	"flag"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
	kubeyaml "sigs.k8s.io/yaml"
)

// TestMain makes the property tests repeatable. -rapid.seed=0 picks a new seed.
func TestMain(m *testing.M) {
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	m.Run()
}

func parse(text string, duplicates Duplicates) (*yaml.Node, error) {
	docs, err := Read(strings.NewReader(text), 1<<20)
	if err != nil {
		return nil, err
	}
	return docs[len(docs)-1].Parse(duplicates)
}

func TestReadKeepsEveryByte(t *testing.T) {
	const text = "# top\n%YAML 1.1\n---\n# Source: a\na: |\n  ---\n  b\n...\n--- {c: 1}\n---\n\n---   # d\r\n---d: 1"
	docs, err := Read(strings.NewReader(text), 1<<20)
	if err != nil {
		t.Fatal(err)
	}
	var whole, bodies []string
	for _, d := range docs {
		whole, bodies = append(whole, string(d.Head), string(d.Body)), append(bodies, string(d.Body))
	}
	if got := strings.Join(whole, ""); got != text {
		t.Errorf("got %q back", got)
	}
	if diff := cmp.Diff([]string{"a: |\n  ---\n  b\n", " {c: 1}\n", "---d: 1"}, bodies); diff != "" {
		t.Error(diff)
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	const clean = "name: é\nlist:\n- 1\n"
	utf16 := func(order unicode.Endianness) string {
		text, _ := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(clean)
		return text
	}
	for name, text := range map[string]string{
		"BOM":          "\ufeff" + clean,
		"concatenated": "a: 1\n---\n\ufeff" + clean,
		"long space":   strings.Repeat(" ", longLine) + `{name: é, list: [1]}`,
		"CRLF":         strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":           strings.ReplaceAll("# top\n"+clean, "\n", "\r"),
		"UTF-16LE":     utf16(unicode.LittleEndian),
		"UTF-16BE":     utf16(unicode.BigEndian),
		"spaces":       strings.ReplaceAll(clean, "\n", "  \n"),
		"JSON":         "{\n\t\"name\": \"é\",\n\t\"list\": [1]\n}",
	} {
		root, err := parse(text, RefuseDuplicates)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := string(JSON(root)); got != `{"name":"é","list":[1]}` {
			t.Errorf("%s: read as %s", name, got)
		}
	}
}

func TestRefusals(t *testing.T) {
	bomb := "a: &a [x, x, x, x, x, x, x, x, x]\n"
	for c := 'b'; c <= 'z'; c++ {
		bomb += string(c) + ": &" + string(c) + " [" + strings.Repeat("*"+string(c-1)+", ", 9) + "]\n"
	}
	for want, text := range map[string]string{
		"larger than the limit of 1 MiB":         strings.Repeat("#", 1<<20+1),
		"UTF-16 with no byte order mark":         "a\x00:\x00",
		"line 3 is not UTF-8":                    "\ufeffa: 1\nb: " + strings.Repeat("é", longLine) + "\nc: \xc3",
		"line 2 has a byte order mark":           "a: 1\n\ufeff---\nb: 2",
		"end lines with LF or CRLF":              "a: 1\r---\rb: 2\r",
		"line 2 is not UTF-8":                    "a: 1\nb: \xe9",
		"line 4: not valid YAML":                 "a: 1\n---\nb:\n\tc: 1",
		"line 2 has a no-break space":            "a: 1\nb:\u00a02\nc: 3",
		"line 1 has a Markdown fence":            "```yaml\na: 1\n```",
		"more text follows":                      "{\"a\": 1}\n{\"b\": 2}",
		`line 3: key "a" is already on line 2`:   "---\na: 1\na: 2",
		"aliases make the document":              bomb,
		"nested more than 100 levels":            strings.Repeat("[", 200) + strings.Repeat("]", 200),
		"no alias refers to itself":              "a: &a [*a]",
		"if this is a template, render it first": "a: {{ .Values.a }}",
		"merges something that is not a mapping": "<<: 1",
	} {
		if _, err := parse(text, RefuseDuplicates); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestJSONAgreesWithKubernetes(t *testing.T) {
	const text = `
scalars: [yes, "yes", Off, 0555, 0x1F, 1_000, 1.5, 1e3, "1", ~, null, 2024-01-02, 1:20, !!str 5, "<&>"]
base: &base {a: 1, b: 2}
merged: {<<: *base, b: 3}
twice: 1
twice: 2
`
	root, err := parse(text, LastKeyWins)
	if err != nil {
		t.Fatal(err)
	}
	var got, want tree
	if err := json.Unmarshal(JSON(root), &got); err != nil {
		t.Fatal(err)
	}
	if err := kubeyaml.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestEditKeepsWhatItDoesNotKnow(t *testing.T) {
	root, err := parse(`labels: &labels
  a: 'one' # why
selector: *labels
mode: 0555
gone: 1
empty:
list:
- {name: x, unknown: [1]}
`, LastKeyWins)
	if err != nil {
		t.Fatal(err)
	}
	before := `{"labels":{"a":"one"},"gone":1,"list":[{"name":"x"}]}`
	after := `{"labels":{"a":"one","on":"no"},"empty":{"z":12},"list":[{"name":"z"},{"name":"010"}]}`
	if err := Edit(root, []byte(before), []byte(after)); err != nil {
		t.Fatal(err)
	}
	got, err := Encode(root)
	if err != nil {
		t.Fatal(err)
	}
	const want = `labels:
  a: 'one' # why
  "on": "no"
selector:
  a: 'one' # why
mode: 0555
empty:
  z: 12
list:
- {name: z, unknown: [1]}
- name: "010"
`
	if diff := cmp.Diff(want, string(got)); diff != "" {
		t.Error(diff)
	}
}

func TestTextStaysText(t *testing.T) {
	pieces := []string{" ", "\n", "\t", "#", ":", "-", "y", "1", "0", ".", "e", "null", "~", "'", `"`, "<<", "=", "é", "\x1b", "---"}
	styles := []yaml.Style{yaml.LiteralStyle, yaml.FoldedStyle, yaml.SingleQuotedStyle, yaml.DoubleQuotedStyle}
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6).Draw(t, "text"), "")
		kept := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text, Style: rapid.SampledFrom(styles).Draw(t, "style")}
		root := &yaml.Node{Kind: yaml.SequenceNode, Content: []*yaml.Node{kept}}
		before, _ := json.Marshal([]string{text})
		after, _ := json.Marshal([]string{text, text})
		if err := Edit(root, before, after); err != nil {
			t.Fatal(err)
		}
		out, err := Encode(root)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := kubeyaml.YAMLToJSON(out); err != nil || !bytes.Equal(got, after) {
			t.Fatalf("Kubernetes reads %q as %s, %v", out, got, err)
		}
	})
}
