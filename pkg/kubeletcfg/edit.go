package kubeletcfg

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/yamldoc"
)

// Header is the least that kubelet accepts as a file or a drop-in.
const Header = "apiVersion: " + apiVersion + "\nkind: " + kind + "\n"

// Edit sets keys in a YAML or JSON document. Every other byte stays, and so do
// the encoding and the line breaks. A key that already means the same, as 9000m
// means 9, is left alone.
func Edit(data []byte, assignments ...Assignment) ([]byte, error) {
	for _, a := range assignments {
		doc, err := parseTree(data, "")
		if err != nil {
			return nil, err
		}
		if !a.heldBy(doc.at(a.Key.path()...)) {
			if data, err = rewrite(data, doc, a.Key.path(), a.tree(), ""); err != nil {
				return nil, err
			}
		}
	}
	return data, nil
}

// maxUndoWork bounds the bytes that Undo parses, once for each key. Past it, which
// no real file is, the result keeps the meaning and not the layout.
const maxUndoWork = 1 << 20

// Undo takes back, in current, the change that turned before into after. What
// others have changed since then stays, even in a key that the change had set.
// If they changed nothing, the result is before, byte for byte.
func Undo(before, after, current []byte) ([]byte, error) {
	if bytes.Equal(current, after) {
		return before, nil
	}
	was, err := parseTree(before, "")
	if err != nil {
		return nil, err
	}
	became, err := parseTree(after, "")
	if err != nil {
		return nil, err
	}
	original, err := parseSource(before)
	if err != nil {
		return nil, err
	}
	is, err := parseTree(current, "")
	if err != nil {
		return nil, err
	}
	paths := untouched(nil, was, became, is)
	if len(paths)*(len(before)+len(current)) > maxUndoWork {
		for _, path := range paths {
			is = is.with(path, was.at(path...))
		}
		return format(is, json.Valid(current))
	}
	for _, path := range paths {
		next, err := rewrite(current, is, path, was.at(path...), original.spelling(path))
		if err != nil {
			// The old spelling may not suit a file that changed from YAML to JSON.
			if next, err = rewrite(current, is, path, was.at(path...), ""); err != nil {
				return nil, err
			}
		}
		current, is = next, is.with(path, was.at(path...))
	}
	return current, nil
}

// untouched returns the paths whose value went from was to became, and still
// is what it became.
func untouched(path []string, was, became, is *tree) [][]string {
	switch {
	case was.json() == became.json():
		return nil
	case is.json() == became.json() && (!was.isObject() || !is.isObject()):
		return [][]string{path}
	case !became.isObject() || !is.isObject():
		return nil
	}
	var paths [][]string
	for _, key := range slices.Compact(slices.Sorted(slices.Values(append(was.keys(), became.keys()...)))) {
		paths = append(paths, untouched(append(slices.Clip(path), key), was.at(key), became.at(key), is.at(key))...)
	}
	return paths
}

// rewrite gives one key of data, whose meaning is doc, a value; nil removes it.
// It reads the result back, so a layout that it misjudges ends in an error and
// never in a damaged file.
func rewrite(data []byte, doc *tree, path []string, value *tree, spelling string) ([]byte, error) {
	src, err := parseSource(data)
	if err != nil {
		return nil, err
	}
	want, text := doc.with(path, value), src.text
	for _, s := range slices.Backward(src.change(path, want, spelling)) {
		if 0 <= s.from && s.from <= s.to && s.to <= len(text) {
			text = text[:s.from] + s.text + text[s.to:]
		}
	}
	got, err := parseTree([]byte(text), "")
	if err != nil || got.json() != want.json() || json.Valid([]byte(src.text)) && !json.Valid([]byte(text)) {
		return nil, fmt.Errorf("%s cannot be changed on its own; if it shares an anchor with another key or is given twice, write it out once",
			strings.Join(path, "."))
	}
	return yamldoc.EncodeLike(data, []byte(text))
}
