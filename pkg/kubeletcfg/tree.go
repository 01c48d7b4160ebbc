package kubeletcfg

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// tree is a document's meaning: nested objects, whose leaves are JSON text.
// A list is a leaf, since kubelet replaces lists whole. A nil tree is a value
// that is absent.
type tree struct {
	fields  map[string]*tree
	literal string
	// origin is the file or flag that gave the value.
	origin string
}

func newObject() *tree { return &tree{fields: map[string]*tree{}} }

func stringLeaf(s string) *tree { return &tree{literal: quote(s)} }

// parseTree reads the first document of data with kubelet's own YAML library.
func parseTree(data []byte, origin string) (*tree, error) {
	docs, err := yamldoc.Parse(data)
	if err != nil {
		return nil, err
	}
	if len(docs) == 0 {
		return nil, errors.New("the file is empty")
	}
	if count(docs) > maxValues {
		return nil, fmt.Errorf("the file holds more than the limit of %d values", maxValues)
	}
	text, _ := yamldoc.Text(data)
	if !json.Valid(text) {
		if text, err = sigsyaml.YAMLToJSON(text); err != nil {
			return nil, err
		}
	}
	t, err := fromJSON(text, origin)
	if err == nil && t.fields == nil {
		return nil, errors.New("its first document is not a mapping of settings")
	}
	return t, err
}

// maxValues is about ten times a file that spells out every setting. A plan
// reads a file several times, so the general limit would be too slow.
const maxValues = 4000

// count takes nodes that yamldoc has bounded, and counts as it does.
func count(nodes []*yaml.Node) int {
	total := 0
	for _, n := range nodes {
		if n.Kind == yaml.AliasNode {
			n = n.Alias
		}
		total += 1 + len(n.Value)/64 + count(n.Content)
	}
	return total
}

func fromJSON(data []byte, origin string) (*tree, error) {
	dec := json.NewDecoder(bytes.NewReader(data))
	if open, err := dec.Token(); err != nil || open != json.Delim('{') {
		var compact bytes.Buffer
		err := json.Compact(&compact, data)
		return &tree{literal: portable(compact.String()), origin: origin}, err
	}
	t := &tree{fields: map[string]*tree{}, origin: origin}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return nil, err
		}
		var raw json.RawMessage
		if err := dec.Decode(&raw); err != nil {
			return nil, err
		}
		value, err := fromJSON(raw, origin)
		if err != nil {
			return nil, err
		}
		// Kubelet merges the objects of a key that JSON repeats.
		key := fmt.Sprint(token)
		if earlier := t.fields[key]; earlier.isObject() && value.isObject() {
			maps.Copy(earlier.fields, value.fields)
		} else {
			t.fields[key] = value
		}
	}
	return t, nil
}

func (t *tree) isObject() bool { return t != nil && t.fields != nil }
func (t *tree) isNull() bool   { return t != nil && t.literal == "null" }
func (t *tree) isString() bool { return t != nil && strings.HasPrefix(t.literal, `"`) }

// text returns a string without its quotes, and other leaves as JSON.
func (t *tree) text() string {
	var s string
	if t != nil && json.Unmarshal([]byte(t.literal), &s) != nil {
		return t.literal
	}
	return s
}

func (t *tree) keys() []string {
	if t == nil {
		return nil
	}
	return slices.Sorted(maps.Keys(t.fields))
}

func (t *tree) at(path ...string) *tree {
	for _, key := range path {
		if t == nil {
			return nil
		}
		t = t.fields[key]
	}
	return t
}

// with returns a copy of t that has value at path; a nil value removes the key.
func (t *tree) with(path []string, value *tree) *tree {
	if len(path) == 0 {
		return value
	}
	if value == nil && t.at(path...) == nil {
		return t
	}
	out := newObject()
	if t != nil {
		out.origin = t.origin
		maps.Copy(out.fields, t.fields)
	}
	out.fields[path[0]] = t.at(path[0]).with(path[1:], value)
	if out.fields[path[0]] == nil {
		delete(out.fields, path[0])
	}
	return out
}

// merged lays over on top of t, key by key. A null removes what is under it,
// unless keep says otherwise.
func (t *tree) merged(over *tree, keep func(under *tree) bool) *tree {
	if over.isNull() {
		if t != nil && keep != nil && keep(t) {
			return t
		}
		return nil
	}
	if !over.isObject() {
		return over
	}
	out := &tree{fields: map[string]*tree{}, origin: over.origin}
	if t.isObject() {
		out.origin, out.fields = t.origin, maps.Clone(t.fields)
	}
	for key, value := range over.fields {
		out.fields[key] = t.at(key).merged(value, keep)
		if out.fields[key] == nil {
			delete(out.fields, key)
		}
	}
	return out
}

// json returns one line with sorted keys, which is also YAML. Trees are equal
// if their json is.
func (t *tree) json() string {
	if t == nil {
		return ""
	}
	if t.fields == nil {
		return t.literal
	}
	var entries []string
	for _, key := range t.keys() {
		entries = append(entries, quote(key)+": "+t.fields[key].json())
	}
	return "{" + strings.Join(entries, ", ") + "}"
}
