package state_test

import (
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/nova"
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
	old, _ := os.ReadFile("testdata/v1.json")
	files := fakenode.NewHost(t, fakenode.Machine{})
	files.Write(state.Path, string(old))
	store, err := state.Open(files.Attach(nil))
	state.OpenPart[kubelet.Record](store, "kubelet")
	state.OpenPart[nova.Record](store, "nova")
	if err != nil || store.AllowWrites(func() error { return nil }) != nil || store.Save() != nil {
		t.Fatal(err, store.Faults)
	}

	var from, to map[string]any
	if json.Unmarshal(old, &from) != nil || json.Unmarshal([]byte(files.Read(state.Path)), &to) != nil {
		t.Fatal("not JSON")
	}
	want := map[string]any{
		"version": 2.0, "applied": from["applied"], "node": from["node"], "machine": from["machine"], "outcome": from["outcome"],
		"turn": map[string]any{"slot": map[string]any{"namespace": from["slotNamespace"]}, "failure": "revision r0 was rolled back: kubelet exited"},
		"parts": map[string]any{"nova": map[string]any{"offer": from["nova"]}, "kubelet": map[string]any{
			"owned": from["owned"], "running": from["kubelet"], "journal": from["journal"], "unverified": from["unverified"],
			"failed": from["failed"], "restarts": from["restarts"], "repairs": from["repairs"],
		}},
	}
	// The digest of a whole file's template is all that is new.
	delete(to["applied"].(map[string]any), "template")
	if diff := cmp.Diff(want, to); diff != "" {
		t.Errorf("(-stored +migrated):\n%s", diff)
	}
}

func TestUnusableState(t *testing.T) {
	for text, cause := range map[string]string{"": "damaged", `{"version": 1, "own`: "damaged", "{}": "no version", `{"version": 3}`: "format 3"} {
		if _, err := open(t, text); err == nil || !strings.Contains(err.Error(), state.Path) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v", text, err)
		}
	}
}
