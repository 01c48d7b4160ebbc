package yamldoc_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestEncodingsRoundTrip(t *testing.T) {
	for name, save := range fakenode.Saves() {
		data := []byte(save("größe: 1\n"))
		docs, err := yamldoc.Parse(data)
		if err != nil || yamldoc.Entries(docs[0])[0].Key.Value != "größe" {
			t.Errorf("%s: %v, %v", name, docs, err)
		}
		text, _ := yamldoc.Text(data)
		if again, err := yamldoc.EncodeLike(data, text); err != nil || string(again) != string(data) {
			t.Errorf("%s came back as %q, %v", name, again, err)
		}
	}
}

func TestToUTF8(t *testing.T) {
	large := strings.Repeat("é", yamldoc.MaxSize)
	for data, want := range map[string]string{
		"":                         "",
		"a":                        "a",
		"gr\xf6\x00":               "gr\xf6\x00",
		"\ufeffé\r\n":              "é\r\n",
		"\xff\xfe":                 "",
		"\xff\xfe\xe9\x00":         "é",
		"\xfe\xff\xd8\x3d\xde\x00": "😀",
		"\xff\xfea\x00:":           "a\ufffd",
		"\ufeff" + large:           large,
	} {
		if got := string(yamldoc.ToUTF8([]byte(data))); got != want {
			t.Errorf("%.20q became %.20q, want %.20q", data, got, want)
		}
	}
}

func aliasBomb() string {
	text := "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n"
	for i := 1; i < 12; i++ {
		text += fmt.Sprintf("a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	return text
}

var refused = map[string]struct{ text, cause string }{
	"too large":         {strings.Repeat(" ", yamldoc.MaxSize+1), "limit of 1024 KiB"},
	"too deep":          {strings.Repeat("[", 40) + strings.Repeat("]", 40), "limit of 32 levels"},
	"far too deep":      {strings.Repeat("[", 90_000), "limit of 32 levels"},
	"too many values":   {"[" + strings.Repeat("0,", 400_000) + "]", "limit of 100000 values"},
	"too many in JSON":  {"[" + strings.Repeat("0,", 400_000) + "0]", "limit of 100000 values"},
	"most values":       {"{" + strings.Repeat("a,", 99_000) + "}", "limit of 100000 values"},
	"an alias bomb":     {aliasBomb(), "limit of 100000 values"},
	"a repeated string": {"a: &a " + strings.Repeat("x", 500_000) + "\nb: [" + strings.Repeat("*a,", 5000) + "]", "limit of 100000 values"},
	"an alias loop":     {"&a [*a]", "limit of 32 levels"},
	"Latin-1":           {"a: 1\nb: gr\xf6\xdfe\n", "line 2 is not UTF-8"},
	"UTF-16 unmarked":   {"a\x00:\x00", "UTF-16 without a byte order mark"},
	"UTF-16 cut":        {"\xff\xfea\x00:", "cut short"},
	"a tab":             {"a:\n\tb: 1\n", "line 2 has a tab"},
	"a fence":           {"```yaml\na: 1\n```\n", "line 1 has a Markdown fence"},
	"a C comment":       {"// ours\n{\n\"a\": 1}", "line 1 has a comment"},
	"a no-break space":  {"a:\u00a01\nb: 2\n", "line 1 has a no-break space"},
}

func TestRefusals(t *testing.T) {
	for name, c := range refused {
		if _, err := yamldoc.Parse([]byte(c.text)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v, want %q", name, err, c.cause)
		}
	}
}

func BenchmarkRefusals(b *testing.B) {
	for name, c := range refused {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				_, _ = yamldoc.Parse([]byte(c.text))
			}
		})
	}
}

func ExampleEntries() {
	docs, _ := yamldoc.Parse([]byte("<<: {a: merged, b: merged}\nb: own\n"))
	for _, e := range yamldoc.Entries(docs[0]) {
		fmt.Println(e.Key.Value, e.Value.Value)
	}
	// Output:
	// a merged
	// b own
}
