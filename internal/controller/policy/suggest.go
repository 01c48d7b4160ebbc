package policy

import (
	"fmt"
	"reflect"
	"strings"
)

// maxTypos is how many edits apart two words can be and still be taken for one.
const maxTypos = 3

// suggest says which of the known words to write instead of word.
func suggest(word string, known []string) string {
	if best, ok := nearest(word, known); ok {
		return fmt.Sprintf("did you mean %q?", best)
	}
	return "use one of " + strings.Join(known, ", ")
}

func nearest(word string, known []string) (string, bool) {
	word = strings.ToLower(strings.TrimSpace(word))
	best, least := "", min(maxTypos, len(word)/2)+1
	for _, candidate := range known {
		if len(word) > len(candidate)+maxTypos {
			continue
		}
		lower := strings.ToLower(candidate)
		// People leave out the prefix that most keys share.
		d := min(distance(word, lower), distance(word, strings.TrimPrefix(lower, "nova_")))
		if d < least {
			best, least = candidate, d
		}
	}
	return best, best != ""
}

// distance is the Levenshtein distance, in bytes.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}

// siblings returns the fields that t allows in the place of the last element
// of a JSON path, such as spec.pools[0].rol.
func siblings(t reflect.Type, path []string) []string {
	for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	if t.Kind() == reflect.Map && len(path) > 1 {
		return siblings(t.Elem(), path[1:])
	}
	if t.Kind() != reflect.Struct {
		return nil
	}
	step, _, _ := strings.Cut(path[0], "[")
	var names []string
	for f := range t.Fields() {
		switch name, _, _ := strings.Cut(f.Tag.Get("json"), ","); {
		case name == "":
			names = append(names, siblings(f.Type, path)...)
		case name == step && len(path) > 1:
			return siblings(f.Type, path[1:])
		default:
			names = append(names, name)
		}
	}
	return names
}
