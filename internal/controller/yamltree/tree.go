package yamltree

import (
	"iter"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Fields yields the keys and values of n, if it is a mapping.
func Fields(n *yaml.Node) iter.Seq2[*yaml.Node, *yaml.Node] {
	return func(yield func(key, value *yaml.Node) bool) {
		if n == nil || n.Kind != yaml.MappingNode {
			return
		}
		for pair := range slices.Chunk(n.Content, 2) {
			if !yield(pair[0], pair[1]) {
				return
			}
		}
	}
}

// Get returns the node at a path of keys, or nil.
func Get(n *yaml.Node, path ...string) *yaml.Node {
	if len(path) == 0 {
		return n
	}
	for key, value := range Fields(n) {
		if key.Value == path[0] {
			return Get(value, path[1:]...)
		}
	}
	return nil
}

// Text returns the scalar at a path of keys, or "".
func Text(n *yaml.Node, path ...string) string {
	if n = Get(n, path...); IsNull(n) {
		return ""
	}
	return n.Value
}

// Items returns the elements of the list at a path of keys.
func Items(n *yaml.Node, path ...string) []*yaml.Node {
	if n = Get(n, path...); n == nil || n.Kind != yaml.SequenceNode {
		return nil
	}
	return n.Content
}

// Objects yields the Kubernetes objects of a document: the items of a List,
// or else the document itself.
func Objects(root *yaml.Node) iter.Seq[*yaml.Node] {
	if strings.HasSuffix(Text(root, "kind"), "List") {
		return slices.Values(Items(root, "items"))
	}
	return slices.Values([]*yaml.Node{root})
}

// IsNull reports whether n is missing or null.
func IsNull(n *yaml.Node) bool { return n == nil || n.ShortTag() == "!!null" }

// Delete removes a key from n, if it is a mapping.
func Delete(n *yaml.Node, key string) {
	if n == nil || n.Kind != yaml.MappingNode {
		return
	}
	for i := 0; i < len(n.Content); i += 2 {
		if n.Content[i].Value == key {
			n.Content = slices.Delete(n.Content, i, i+2)
			return
		}
	}
}
