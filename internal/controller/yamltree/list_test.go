package yamltree

import (
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const (
	blockList = "apiVersion: v1\nitems:\n- a: 1\n  list:\n  - x\n- b: |+\n    - text\n\n# why\n-\n  c: '3'\nkind: List\n"
	jsonList  = `{"note": "\"items\": [", "items": [{"a": "},\\"}, {"b": [1, {"items": [2, 3]}]}, {"c": 3}], "kind": "List"}`
)

// lists returns Lists of three items, and how many of those come by themselves.
func lists() map[string]struct {
	text string
	cut  int
} {
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(blockList, "\n", "\r\n"))
	long := `{"é": "` + strings.Repeat("é,", longLine) + `"}`
	return map[string]struct {
		text string
		cut  int
	}{
		"kubectl":              {blockList, 2},
		"CRLF":                 {strings.ReplaceAll(blockList, "\n", "\r\n"), 2},
		"CR":                   {strings.ReplaceAll(blockList, "\n", "\r"), 0},
		"BOM":                  {"\ufeff" + blockList, 2},
		"UTF-16":               {utf16, 2},
		"two Lists":            {"# top\n---\n" + blockList + "---\n" + jsonList, 4},
		"indented dashes":      {"kind: List\n'items':  # all\n\n    -   a: 1\n    -   b: 2\n    -   c: 3\n", 2},
		"all indented":         {"  items:\n  - a: 1\n  - b: 2\n  - c: 3\n  kind: List\n", 2},
		"JSON":                 {jsonList, 2},
		"JSON on lines":        {strings.ReplaceAll(jsonList, ", ", ",\r\n\t"), 2},
		"a long line":          {`{"items":[` + long + "," + long + "," + long + "]}", 2},
		"KYAML":                {"---\n{\n  items: [{\n    a: \"1\",\n  }, {\n    b: 2,\n  }, {\n    c: 3,\n  }],\n  kind: \"List\",\n}\n", 2},
		"an anchor":            {"items:\n- a: 1\n- &b {b: 2}\n- *b\n", 1},
		"an alias":             {"base: &base {a: 1}\nitems:\n- *base\n- b: 2\n- c: 3\n", 0},
		"a dash in quotes":     {"items:\n- a: 1\n- b: \"x\n- y\"\n- c: 3\n", 1},
		"items in quotes":      {"note: \"\nitems:\n- a\n- b\n- c\"\n", 0},
		"items further down":   {"spec:\n  items:\n  - a\n  - b\n  - c\n", 0},
		"another key":          {"old-items:\n- a\n- b\n- c\n", 0},
		"a brace in quotes":    {"{items: [{a: 1}, {b: '}, {'}, {c: 3}]}", 1},
		"a comma in a comment": {"{items: [{a: 1} # {x}, y\n, {b: 2}, {c: 3}]}", 0},

		"a bad item":       {"items:\n- a: 1\n- b:\n\tc: 2\n- d: 3\n", 1},
		"a bad last item":  {"---\nitems:\n- a: 1\n- b: 2\n- c: [\n", 2},
		"a key twice":      {"items:\n- a: 1\n- b: 2\n  b: 3\n- c: 3\n", 1},
		"items twice":      {"items:\n- a: 1\n- b: 2\nitems:\n- c: 3\n", 1},
		"a dash astray":    {"items:\n  - a: 1\n  - b: 2\n - c: 3\n", 1},
		"JSON cut short":   {"{\"items\": [\n{\"a\": 1},\n{\"b\": 2},\n{\"c\"", 2},
		"an item left out": {`{"items": [{"a": 1}, , {"c": 3}]}`, 1},
	}
}

// meaning is what a stream says, or the error that it gives.
type meaning struct {
	Documents []tree
	Error     string
}

func readWhole(t *testing.T, text string) (m meaning) {
	docs, err := Read(strings.NewReader(text), 1<<20)
	if err != nil {
		return meaning{Error: err.Error()}
	}
	for _, d := range docs {
		data, err := d.asJSON()
		if err != nil {
			return meaning{Error: err.Error()}
		}
		m.Documents = append(m.Documents, decoded(t, data))
	}
	return m
}

func readInParts(t *testing.T, text string) (m meaning, cut int) {
	var items []tree
	for part, err := range Parts(strings.NewReader(text), 1<<20) {
		if err != nil {
			return meaning{Error: err.Error()}, cut
		}
		value := decoded(t, part.JSON)
		if !part.Ends || len(items) > 0 {
			own, _ := value.(map[string]tree)["items"].([]tree)
			items = append(items, own...)
			value.(map[string]tree)["items"] = items
		}
		if part.Ends {
			m.Documents, items = append(m.Documents, value), nil
		} else {
			cut++
		}
	}
	return m, cut
}

func decoded(t *testing.T, data []byte) (value tree) {
	if err := json.Unmarshal(data, &value); err != nil {
		t.Fatalf("%v: %s", err, data)
	}
	return value
}

func TestPartsMeanWhatTheWholeMeans(t *testing.T) {
	for name, c := range lists() {
		got, cut := readInParts(t, c.text)
		if diff := cmp.Diff(readWhole(t, c.text), got); diff != "" || cut != c.cut {
			t.Errorf("%s: %d items came by themselves, want %d\n%s", name, cut, c.cut, diff)
		}
	}
}

func TestPartsComeBeforeTheRestIsRead(t *testing.T) {
	broken := errors.New("the disk has failed")
	for _, start := range []string{
		"items:\n" + strings.Repeat("- a: 1\n", 3),
		strings.Repeat("a: 1\n---\n", 3),
		`{"items":[` + strings.Repeat(`{"a":1},`, longLine/4),
	} {
		var (
			parts int
			last  error
		)
		for _, err := range Parts(io.MultiReader(strings.NewReader(start), iotest.ErrReader(broken)), 1<<20) {
			if last = err; err == nil {
				parts++
			}
		}
		if parts < 2 || !errors.Is(last, broken) {
			t.Errorf("%.20q gave %d parts, and then %v", start, parts, last)
		}
	}
}

func FuzzParts(f *testing.F) {
	for _, c := range lists() {
		if len(c.text) < longLine {
			f.Add(c.text)
		}
	}
	f.Fuzz(func(t *testing.T, text string) {
		got, _ := readInParts(t, text)
		want := readWhole(t, text)
		// Of several faults, either may be found first.
		if got.Error != "" && want.Error != "" {
			return
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q\n%s", text, diff)
		}
	})
}
