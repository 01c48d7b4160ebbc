package yamldoc_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"
	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/property"
)

// drawJSON returns a document whose strings are made of pieces.
func drawJSON(t *rapid.T, pieces []string, space *rapid.Generator[string], depth int) string {
	text := func() string {
		return `"` + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 3).Draw(t, "text"), "") + `"`
	}
	var value string
	switch kind := rapid.SampledFrom([]string{"{}", "[]", "string", "word"}).Draw(t, "kind"); {
	case kind == "word":
		value = rapid.SampledFrom([]string{"null", "true", "false", "0", "-0", "1.50", "-2E+3", "12345678901234567890123"}).Draw(t, "word")
	case kind == "string" || depth == 0:
		value = text()
	default:
		items := make([]string, rapid.IntRange(0, 3).Draw(t, "items"))
		for i := range items {
			if kind == "{}" {
				items[i] = space.Draw(t, "space") + text() + space.Draw(t, "space") + ":"
			}
			items[i] += drawJSON(t, pieces, space, depth-1)
		}
		value = kind[:1] + strings.Join(items, ",") + space.Draw(t, "space") + kind[1:]
	}
	return space.Draw(t, "space") + value + space.Draw(t, "space")
}

// tokens lists a tree as encoding/json lists a document.
func tokens(n *yaml.Node) []string {
	if n.Kind == yaml.ScalarNode {
		return []string{map[bool]string{true: "string ", false: "word "}[n.Tag == "!!str"] + n.Value}
	}
	brackets := map[yaml.Kind]string{yaml.MappingNode: "{}", yaml.SequenceNode: "[]"}[n.Kind]
	all := []string{"word " + brackets[:1]}
	for _, child := range n.Content {
		all = append(all, tokens(child)...)
	}
	return append(all, "word "+brackets[1:])
}

func parseList(t *rapid.T, text string) *yaml.Node {
	docs, err := yamldoc.Parse([]byte(text))
	if err != nil || len(docs) != 1 {
		t.Fatalf("%q: %d documents, %v", text, len(docs), err)
	}
	return docs[0]
}

func TestAllJSONIsRead(t *testing.T) {
	pieces := []string{
		`\/`, `\\`, `\"`, `\b\f\n\r\t`, `\u0000`, `\ud83d\ude00`, `\ud800`, "😀", "\x7f", "\u0085", "\u009f", "\u2028", "\u2029",
		"\ufeff", "\ufffe", "\uffff", " ", " #", ": ", "<<", "--- ", strings.Repeat("k", 1100),
	}
	space := rapid.StringOfN(rapid.RuneFrom([]rune(" \t\r\n")), 0, 3, -1)
	property.Check(t, func(t *rapid.T) {
		text := space.Draw(t, "space") + "[" + drawJSON(t, pieces, space, 3) + "]"
		var want []string
		dec := json.NewDecoder(strings.NewReader(text))
		dec.UseNumber()
		for token, err := dec.Token(); err == nil; token, err = dec.Token() {
			switch token := token.(type) {
			case string:
				want = append(want, "string "+token)
			case nil:
				want = append(want, "word null")
			default:
				want = append(want, fmt.Sprint("word ", token))
			}
		}
		if diff := cmp.Diff(want, tokens(parseList(t, text))); diff != "" {
			t.Fatalf("%q (-want +got):\n%s", text, diff)
		}
	})
}

func TestJSONGivesTheNodesThatYAMLWould(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		text := "[" + drawJSON(t, []string{"a", "é", "😀", "<<", "true", `\n`}, rapid.SampledFrom([]string{"", " "}), 3) + ",\r\n 1,\r 2,\n\n 3]"
		var want yaml.Node
		if err := yaml.Unmarshal([]byte(text), &want); err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(want.Content[0], parseList(t, text)); diff != "" {
			t.Fatalf("%q (-want +got):\n%s", text, diff)
		}
	})
}

func TestPunctuationInJSONDoesNotCountAsValues(t *testing.T) {
	commas := strings.Repeat(",", 200_000)
	docs, err := yamldoc.Parse([]byte(`"` + commas + `"` + strings.Repeat("\n", 200_000)))
	if err != nil || docs[0].Value != commas {
		t.Errorf("got %v", err)
	}
}
