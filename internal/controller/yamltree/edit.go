package yamltree

import (
	"bytes"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// plainText leaves out sexagesimals such as 1:20. The encoder itself quotes
// what YAML 1.2 would take for a number or null.
var plainText = regexp.MustCompile(`^[\w/][\w./-]*$`)

// Edit changes n by the difference between two JSON documents. They may be a
// partial view of n: whatever they leave out, or agree on, stays as written.
func Edit(n *yaml.Node, before, after []byte) error {
	from, err := decodeTree(before)
	if err != nil {
		return err
	}
	to, err := decodeTree(after)
	if err != nil {
		return err
	}
	return edit(n, from, to)
}

// tree is a decoded JSON value of any shape.
type tree = any

func decodeTree(data []byte) (tree, error) {
	var t tree
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	return t, dec.Decode(&t)
}

func edit(n *yaml.Node, before, after tree) error {
	switch after := after.(type) {
	case map[string]tree:
		before, _ := before.(map[string]tree)
		return editMapping(n, before, after)
	case []tree:
		before, _ := before.([]tree)
		return editList(n, before, after)
	case string:
		comment := n.LineComment
		*n = *textNode(after)
		n.LineComment = comment
		return nil
	default:
		// JSON's numbers, booleans and null are YAML too.
		value, err := json.Marshal(after)
		*n = yaml.Node{Kind: yaml.ScalarNode, Value: string(value), LineComment: n.LineComment}
		return err
	}
}

// textNode quotes whatever some version of YAML might not read back as text.
func textNode(text string) *yaml.Node {
	n := &yaml.Node{Kind: yaml.ScalarNode, Tag: "!!str", Value: text}
	if _, isBool := boolean(text); isBool || !plainText.MatchString(text) {
		n.Style = yaml.DoubleQuotedStyle
	}
	return n
}

func editMapping(n *yaml.Node, before, after map[string]tree) error {
	become(n, yaml.MappingNode)
	for key := range before {
		if _, kept := after[key]; !kept {
			Delete(n, key)
		}
	}
	children := make(map[string]*yaml.Node, len(n.Content)/2)
	for key, value := range Fields(n) {
		children[key.Value] = value
	}
	for _, key := range slices.Sorted(maps.Keys(after)) {
		if reflect.DeepEqual(before[key], after[key]) {
			continue
		}
		if children[key] == nil {
			children[key] = new(yaml.Node)
			n.Content = append(n.Content, textNode(key), children[key])
		}
		if err := edit(children[key], before[key], after[key]); err != nil {
			return err
		}
	}
	return nil
}

// editList pairs elements by position, which is right for an editor that
// changes elements in place or appends.
func editList(n *yaml.Node, before, after []tree) error {
	become(n, yaml.SequenceNode)
	n.Content = n.Content[:min(len(n.Content), len(after))]
	for i, element := range after {
		var old tree
		if i == len(n.Content) {
			n.Content = append(n.Content, new(yaml.Node))
		} else if i < len(before) {
			old = before[i]
		}
		if reflect.DeepEqual(old, element) {
			continue
		}
		if err := edit(n.Content[i], old, element); err != nil {
			return err
		}
	}
	return nil
}

// become turns null, {} and [] into an empty collection in block style.
func become(n *yaml.Node, kind yaml.Kind) {
	if n.Kind != kind || len(n.Content) == 0 {
		*n = yaml.Node{Kind: kind, HeadComment: n.LineComment}
	}
}

// Encode writes a tree as block YAML, with its comments and quoting where the
// encoder can be trusted with them.
func Encode(root *yaml.Node) ([]byte, error) {
	meaning := JSON(root)
	// kubectl takes a stream that starts with a brace for JSON.
	if root.Style&yaml.FlowStyle != 0 {
		simplify(root)
	}
	for range 2 {
		var out bytes.Buffer
		enc := yaml.NewEncoder(&out)
		enc.SetIndent(2)
		enc.CompactSeqIndent()
		if err := errors.Join(enc.Encode(root), enc.Close()); err != nil {
			return nil, err
		}
		// The encoder garbles some block scalars and comments, so read it back.
		again, err := Document{Body: out.Bytes(), Line: 1}.Parse(LastKeyWins)
		if err == nil && bytes.Equal(JSON(again), meaning) {
			return out.Bytes(), nil
		}
		simplify(root)
	}
	return nil, errors.New("cannot be written back without changing its meaning; remove its YAML tags")
}

func simplify(n *yaml.Node) {
	n.HeadComment, n.LineComment, n.FootComment = "", "", ""
	n.Style &^= yaml.FlowStyle
	if strings.Contains(n.Value, "\n") || n.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0 {
		n.Style = yaml.DoubleQuotedStyle
	}
	for _, child := range n.Content {
		simplify(child)
	}
}
