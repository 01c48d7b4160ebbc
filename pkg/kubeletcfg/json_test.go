package kubeletcfg_test

import (
	"encoding/json"
	"strings"
	"testing"

	"pgregory.net/rapid"
	sigsyaml "sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/property"
)

const jsonHeader = `"apiVersion": "kubelet.config.k8s.io\/v1beta1", "kind": "KubeletConfiguration"`

// drawString returns a JSON string that YAML may refuse or misread, and its meaning.
func drawString(t *rapid.T) (spelled, meaning string) {
	pieces := []string{
		`\/`, `\\`, `\\/`, `\"`, `\ud83d\ude00`, `\udc00`, `\\ud800`, "é", "\x7f", "\u0085", "\u009f", " \u2028 ", "\u2029",
		"\ufeff", "\ufffe", " #", strings.Repeat("k", 1100),
	}
	spelled = `"x` + strings.Join(rapid.SliceOfN(rapid.SampledFrom(pieces), 1, 4).Draw(t, "string"), "") + `"`
	if err := json.Unmarshal([]byte(spelled), &meaning); err != nil {
		t.Fatal(err)
	}
	return spelled, meaning
}

func TestAnyJSONIsLoadedEditedAndUndone(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		key, _ := drawString(t)
		old, _ := drawString(t)
		spaced := func(tokens ...string) (text string) {
			for _, token := range tokens {
				text += rapid.StringOfN(rapid.RuneFrom([]rune(" \t\r\n")), 0, 3, -1).Draw(t, "space") + token
			}
			return text
		}
		head := spaced("{", jsonHeader, ",", `"staticPodURLHeader"`, ":", "{", key, ":", "[", old, "]", "}", ",", `"systemReserved"`, ":", "{", `"c\u0070u"`, ":", "")
		tail := spaced("}", "}", "")

		file := kubeletcfg.File{Path: "10.conf", Data: []byte(head + `"1"` + tail)}
		if _, found := kubeletcfg.Load(kubeletcfg.Sources{Main: &file, DropIns: []kubeletcfg.File{file}}); len(found) > 0 {
			t.Fatalf("%q: %v", file.Data, found)
		}
		before := head + old + tail
		if got, err := kubeletcfg.Edit([]byte(before), nine); err != nil || string(got) != head+`"9"`+tail {
			t.Fatalf("%q became %q, %v", before, got, err)
		}
		after, err := kubeletcfg.Edit([]byte(before), nine, kubeletcfg.Assignment{Key: kubeletcfg.KubeReservedCPU, Value: "1"})
		if err != nil {
			t.Fatal(err)
		}
		theirs := func(text string) string { return strings.Replace(text, "{", `{"theirs": 1,`, 1) }
		if got, err := kubeletcfg.Undo([]byte(before), after, []byte(theirs(string(after)))); err != nil || string(got) != theirs(before) {
			t.Fatalf("%q was undone to %q, %v", before, got, err)
		}
	})
}

func TestAnyJSONStringCanBeWrittenAsYAML(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		spelled, meaning := drawString(t)
		layer := kubeletcfg.File{Data: []byte(`{"staticPodURLHeader": {` + spelled + `: [` + spelled + `]}}`)}
		rendered, found := kubeletcfg.Render(kubeletcfg.Template{Layers: []kubeletcfg.File{layer}})
		var got struct{ StaticPodURLHeader map[string][]string }
		if err := sigsyaml.Unmarshal(rendered, &got); err != nil || strings.Join(got.StaticPodURLHeader[meaning], "") != meaning {
			t.Fatalf("%s was rendered as %q: %v, %v", spelled, rendered, found, err)
		}

		edited, err := kubeletcfg.Edit([]byte("a: 1\n"), kubeletcfg.Assignment{Key: nine.Key, Value: meaning})
		if err != nil || load(edited).Get(nine.Key).Value != meaning {
			t.Fatalf("%q was set as %q, %v", meaning, edited, err)
		}
	})
}

func TestUndoInAFileThatBecameYAML(t *testing.T) {
	got, err := kubeletcfg.Undo([]byte(`{"a": "\/\ud83d\ude00"}`), []byte(`{"a": "9"}`), []byte("a: '9'\n"))
	if err != nil || string(got) != "a: \"/😀\"\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestEditFillsAnEmptyObject(t *testing.T) {
	if got, err := kubeletcfg.Edit([]byte("{ }\n"), nine); err != nil || string(got) != `{"systemReserved": {"cpu": "9"} }`+"\n" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestJSONThatKubeletRefuses(t *testing.T) {
	for cause, s := range map[string]kubeletcfg.Sources{
		"byte order mark":            {Main: &kubeletcfg.File{Data: []byte("\ufeff{" + jsonHeader + `, "providerID": "\ud83d\ude00"}`)}},
		`duplicate field "logging.a`: {DropIns: []kubeletcfg.File{{Data: []byte("{" + jsonHeader + `, "logging": {"a": 1, "a": 2}}`)}}},
	} {
		if _, found := kubeletcfg.Load(s); len(found.Errors()) != 1 || !strings.Contains(found.Errors()[0].Message, cause) {
			t.Errorf("got %v, want %q", found, cause)
		}
	}
}
