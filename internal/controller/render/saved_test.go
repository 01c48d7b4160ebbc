package render

import (
	"strings"
	"testing"
)

func TestEveryFormOfSavedNodes(t *testing.T) {
	for text, want := range map[string]string{
		"items:\n- {kind: Node, metadata: {name: b}}\n- {kind: Service, metadata: {name: s}}\n- {kind: Node, metadata: {name: a}}\nkind: List": "a b",
		"items:\n- metadata: {name: a}\n- metadata: {name: b}\nkind: NodeList":                                                                 "a b",
		`{"kind":"NodeList","items":[{"metadata":{"name":"a"}},{"metadata":{"name":"b"}}]}`:                                                    "a b",
		"kind: Node\nmetadata: {name: a}\n---\nkind: Node\nmetadata: {name: b}\n---\nkind: Node\nmetadata: {name: a}":                          "a b",
		"items:\n- metadata: {name: p}\n- metadata: {name: q}\nkind: PodList\n---\nitems:\n- metadata: {name: a}\nkind: NodeList":              "a",

		"items:\n- metadata: {name: p}\n- metadata: {name: q}\nkind: PodList": "holds no Node",
		"items:\n- kind: Node\n- {kind: Node, metadata: {name: a}}":           "a Node has no metadata.name",
		"items:\n- metadata: {name: 1}\n- metadata: {name: a}":                "items.metadata.name: found a number",
		"items:\n- kind: Node\n- kind: Node\n- kind: Node\n  kind: Pod":       `line 5: key "kind" is already on line 4`,
	} {
		snapshot, err := ReadSnapshot(strings.NewReader(text))
		var names []string
		for _, node := range snapshot.Fleet.Nodes() {
			names = append(names, node.Name)
		}
		if strings.Join(names, " ") != want && (err == nil || !strings.Contains(err.Error(), want)) {
			t.Errorf("%q gave the Nodes %q and the error %v, want %s", text, names, err, want)
		}
	}
}
