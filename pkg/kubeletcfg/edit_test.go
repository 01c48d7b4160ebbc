package kubeletcfg_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/property"
)

var nine = kubeletcfg.Assignment{Key: kubeletcfg.SystemReservedCPU, Value: "9"}

var edits = map[string]struct{ before, after string }{
	"a new key":          {"a: 1\n", "a: 1\nsystemReserved:\n  cpu: \"9\"\n"},
	"the file's indent":  {"a:\n    b: 1\n", "a:\n    b: 1\nsystemReserved:\n    cpu: \"9\"\n"},
	"after a list":       {"a:\n- 1\n# two\n- 2\n\n# end\n", "a:\n- 1\n# two\n- 2\nsystemReserved:\n  cpu: \"9\"\n\n# end\n"},
	"after a text block": {"a: |\n  x\n  # y\n\n", "a: |\n  x\n  # y\nsystemReserved:\n  cpu: \"9\"\n\n"},
	"after a flow list":  {"a: [\n  1\n]\n", "a: [\n  1\n]\nsystemReserved:\n  cpu: \"9\"\n"},
	"the first document": {"---\na: 1\n---\nb: 2\n", "---\na: 1\nsystemReserved:\n  cpu: \"9\"\n---\nb: 2\n"},
	"an indented file":   {"  a: 1\n", "  a: 1\n  systemReserved:\n    cpu: \"9\"\n"},
	"a value":            {"systemReserved:  # 给\n  cpu:   500m  # half\n", "systemReserved:  # 给\n  cpu:   \"9\"  # half\n"},
	"a quoted value":     {"'systemReserved':\n  \"cpu\" : 'it''s'\n", "'systemReserved':\n  \"cpu\" : \"9\"\n"},
	"a number":           {"systemReserved:\n  cpu: 9\n", "systemReserved:\n  cpu: \"9\"\n"},
	"a tagged value":     {"systemReserved:\n  cpu: !!str 2\n", "systemReserved:\n  cpu: \"9\"\n"},
	"a value below":      {"systemReserved:\n  cpu: >-\n    2\n  pid: '1'\n", "systemReserved:\n  cpu: \"9\"\n  pid: '1'\n"},
	"no value":           {"systemReserved:\n  cpu:\n  pid: '1'\n", "systemReserved:\n  cpu: \"9\"\n  pid: '1'\n"},
	"an equal value":     {"systemReserved:\n  cpu: 9000m\n", "systemReserved:\n  cpu: 9000m\n"},
	"a bare map":         {"systemReserved: # none\na: 1\n", "systemReserved: # none\n  cpu: \"9\"\na: 1\n"},
	"a null map":         {"systemReserved: ~\n", "systemReserved:\n  cpu: \"9\"\n"},
	"an empty map":       {"systemReserved: {} # none\n", "systemReserved: # none\n  cpu: \"9\"\n"},
	"a flow map":         {"systemReserved: {é: é, memory: 1Gi}\n", "systemReserved: {é: é, memory: 1Gi, \"cpu\": \"9\"}\n"},
	"the last of two":    {"systemReserved: {cpu: a}\nsystemReserved: {cpu: b}\n", "systemReserved: {cpu: a}\nsystemReserved: {cpu: \"9\"}\n"},
	"an alias":           {"k: &r {cpu: a, pid: b}\nsystemReserved: *r\n", "k: &r {cpu: a, pid: b}\nsystemReserved:\n  cpu: \"9\"\n  pid: \"b\"\n"},
	"a merge":            {"k: &r {cpu: a}\nsystemReserved:\n  <<: *r\n", "k: &r {cpu: a}\nsystemReserved:\n  <<: *r\n  cpu: \"9\"\n"},
	"JSON":               {"{\n\t\"a\": [\n\t\t1\n\t]\n}\n", "{\n\t\"a\": [\n\t\t1\n\t],\n\t\"systemReserved\": {\n\t\t\"cpu\": \"9\"\n\t}\n}\n"},
	"JSON on one line":   {`{"a":"\"}","systemReserved":{"cpu":"1"}}` + "\n", `{"a":"\"}","systemReserved":{"cpu":"9"}}` + "\n"},
	"JSON with a map":    {"{\n  \"systemReserved\": {\n    \"pid\": \"1\"\n  }\n}\n", "{\n  \"systemReserved\": {\n    \"pid\": \"1\",\n    \"cpu\": \"9\"\n  }\n}\n"},
	"JSON with a null":   {"{\n  \"systemReserved\": null\n}\n", "{\n  \"systemReserved\": {\n    \"cpu\": \"9\"\n  }\n}\n"},
}

func TestEditKeepsEveryOtherByte(t *testing.T) {
	for name, c := range edits {
		for how, save := range fakenode.Saves() {
			got, err := kubeletcfg.Edit([]byte(save(c.before)), nine)
			if diff := cmp.Diff(save(c.after), string(got)); err != nil || diff != "" {
				t.Errorf("%s, %s: %v (-want +got):\n%s", name, how, err, diff)
			}
		}
	}
}

func TestEditRefusesToChangeASharedAnchor(t *testing.T) {
	_, err := kubeletcfg.Edit([]byte("systemReserved: &r {cpu: a}\nkubeReserved: *r\n"), nine)
	if err == nil || !strings.Contains(err.Error(), "anchor") {
		t.Errorf("got %v", err)
	}
}

func TestUndo(t *testing.T) {
	for name, c := range map[string]struct{ before, after, current, want string }{
		"the old spelling returns":   {"a: {cpu: 1000m}\n", "a: {cpu: '9'}\n", "b: 1\na: {cpu: '9'}\n", "b: 1\na: {cpu: 1000m}\n"},
		"a map that we made goes":    {"x: 1\n", "x: 1\na:\n  cpu: '9'\n", "a:\n  cpu: '9'\nx: 2\n", "x: 2\n"},
		"unless someone added to it": {"x: 1\n", "x: 1\na:\n  cpu: '9'\n", "x: 1\na:\n  cpu: '9'\n  pid: '1'\n", "x: 1\na:\n  pid: '1'\n"},
		"an empty map returns":       {"a: {}\n", "a:\n  cpu: '9'\n", "a:\n  cpu: '9'\nx: 1\n", "a: {}\nx: 1\n"},
		"their value stays":          {"a: 1\n", "a: 2\n", "a: 3\n", "a: 3\n"},
		"a list returns":             {"a:\n- 1\nb: 1\n", "a:\n- 2\n- 3\n", "a:\n- 2\n- 3\nc: 1\n", "a: [1]\nc: 1\n\"b\": 1\n"},
		"the file became JSON":       {"a: 1000m\n", "a: '9'\nb: 1\n", `{"b": 1, "a": "9", "c": 1}`, `{"a": "1000m", "c": 1}`},
	} {
		if got, err := kubeletcfg.Undo([]byte(c.before), []byte(c.after), []byte(c.current)); err != nil || string(got) != c.want {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
	}
}

func load(data []byte) *kubeletcfg.Config {
	c, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: data}})
	return c
}

func TestEditThenUndo(t *testing.T) {
	pieces := []string{
		"# comment\n", "\n", "maxPods: 110  # why\n", "clusterDNS:\n- 10.0.0.1\n", "evictionHard: {memory.available: 1Mi}\n",
		"systemReserved:\n    memory: 1Gi\n", "kubeReserved:\n  cpu: 100m\n", "reservedSystemCPUs: ''\n", "featureGates:\n  A: true\n",
	}
	keys := []kubeletcfg.Key{kubeletcfg.SystemReservedCPU, kubeletcfg.KubeReservedCPU, kubeletcfg.ReservedSystemCPUs, kubeletcfg.StrictCPUReservation}
	property.Check(t, func(t *rapid.T) {
		body := strings.Join(rapid.Permutation(pieces).Draw(t, "pieces")[:rapid.IntRange(0, len(pieces)).Draw(t, "count")], "")
		before := kubeletcfg.Header + body
		var want []kubeletcfg.Assignment
		for _, key := range rapid.SliceOfNDistinct(rapid.SampledFrom(keys), 1, 4, rapid.ID).Draw(t, "keys") {
			want = append(want, kubeletcfg.Assignment{Key: key, Value: rapid.StringOf(rapid.RuneFrom([]rune("9: #\n\"'é{*"))).Draw(t, "value")})
		}
		after, err := kubeletcfg.Edit([]byte(before), want...)
		if err != nil {
			t.Fatal(err)
		}
		for _, a := range want {
			if got := load(after).Get(a.Key).Value; got != a.Value {
				t.Fatalf("%s is %q in:\n%s", a.Key, got, after)
			}
		}
		const theirs = "theirs: 1\n"
		if undone, err := kubeletcfg.Undo([]byte(before), after, []byte(theirs+string(after))); err != nil || string(undone) != theirs+before {
			t.Fatalf("%v: undone to:\n%s", err, undone)
		}
	})
}

func FuzzEdit(f *testing.F) {
	for _, c := range edits {
		f.Add([]byte(c.before), []byte(c.after+"x: 1\n"))
	}
	f.Fuzz(func(t *testing.T, before, current []byte) {
		after, err := kubeletcfg.Edit(before, nine)
		if err != nil {
			return
		}
		if again, err := kubeletcfg.Edit(after, nine); err != nil || string(again) != string(after) || !load(after).Holds(nine) {
			t.Errorf("%q became %q, then %q, %v", before, after, again, err)
		}
		if back, err := kubeletcfg.Undo(before, after, after); err != nil || string(back) != string(before) {
			t.Errorf("%q came back as %q, %v", before, back, err)
		}
		// Once the change is taken out of someone else's version, nothing of it is left to take out.
		if undone, err := kubeletcfg.Undo(before, after, current); err == nil {
			if again, err := kubeletcfg.Undo(before, after, undone); err != nil || string(again) != string(undone) {
				t.Errorf("%q became %q, then %q, %v", current, undone, again, err)
			}
		}
	})
}
