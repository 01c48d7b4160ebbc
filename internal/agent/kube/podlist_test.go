package kube_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kube"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func save(t *testing.T, text string) string {
	name := filepath.Join(t.TempDir(), "pods.json")
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

func TestReadPodList(t *testing.T) {
	text := `{"items": [{"kind": "Pod", "metadata": {"name": "web", "annotations": {"a": "\"[` + strings.Repeat(",", 30_000) + `"}}}]}` + "\n"
	for how, encode := range fakenode.Saves() {
		if pods, err := kube.ReadPodList(save(t, encode(text))); err != nil || len(pods) != 1 || pods[0].Name != "web" {
			t.Errorf("%s: %d pods, %v", how, len(pods), err)
		}
	}
	for text, cause := range map[string]string{
		"items: []":                     "not a pod list in JSON",
		`{"kind": "Pod"}`:               "no items",
		`{"items": [{"kind": "Node"}]}`: `item 1 is a "Node"`,
		`{"items": [{"spec": {"containers": [` + strings.Repeat("null,", 30_000) + `{}]}}]}`: "25000 list items",
	} {
		if _, err := kube.ReadPodList(save(t, text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40q: got %v, want %q", text, err, cause)
		}
	}
}
