package state_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func open(t *testing.T, text string) (*state.Store, error) {
	files := fakenode.NewHost(t, fakenode.Machine{})
	files.Write(state.Path, text)
	return state.Open(files.Attach(nil))
}

// testdata/v1.json has every field of format 1. Nodes hold such files, so it is never edited.
func TestFormat1OpensWhole(t *testing.T) {
	stored, _ := os.ReadFile("testdata/v1.json")
	store, err := open(t, string(stored))
	if err != nil {
		t.Fatal(err)
	}
	opened, _ := json.Marshal(store.State)
	want, _ := yaml.JSONToYAML(stored)
	got, _ := yaml.JSONToYAML(opened)
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("(-stored +opened):\n%s", diff)
	}
}

func TestUnusableState(t *testing.T) {
	for text, cause := range map[string]string{"": "damaged", `{"version": 1, "own`: "damaged", "{}": "no version", `{"version": 2}`: "format 2"} {
		if _, err := open(t, text); err == nil || !strings.Contains(err.Error(), state.Path) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
