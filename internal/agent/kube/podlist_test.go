package kube_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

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
	text := `{"items": [{"kind": "Pod", "metadata": {"name": "web", "annotations": {"a": "\"[` + strings.Repeat(",", 300_000) + `"}}}]}` + "\n"
	for how, encode := range fakenode.Saves() {
		if pods, err := kube.ReadPodList(save(t, encode(text))); err != nil || len(pods) != 1 || pods[0].Name != "web" {
			t.Errorf("%s: %d pods, %v", how, len(pods), err)
		}
	}
	for text, cause := range map[string]string{
		"items: []":                     "not a pod list in JSON",
		`{"kind": "Pod"}`:               "no items",
		`{"items": [{"kind": "Node"}]}`: `item 1 is a "Node"`,
	} {
		if _, err := kube.ReadPodList(save(t, text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%.40q: got %v, want %q", text, err, cause)
		}
	}
}

func TestAFullNodeOfLargePodsIsRead(t *testing.T) {
	variable := corev1.EnvVar{Name: "POD_NAME", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.name"}}}
	pod := corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Env: slices.Repeat([]corev1.EnvVar{variable}, 200)}}}}
	text, err := json.MarshalIndent(corev1.PodList{Items: slices.Repeat([]corev1.Pod{pod}, 600)}, "", "    ")
	if err != nil {
		t.Fatal(err)
	}
	if pods, err := kube.ReadPodList(save(t, string(text))); err != nil || len(pods) != 600 {
		t.Errorf("%d MiB gave %d pods, %v", len(text)>>20, len(pods), err)
	}
}

func TestPodListLimits(t *testing.T) {
	huge := save(t, "")
	if err := os.Truncate(huge, 1<<30); err != nil {
		t.Fatal(err)
	}
	for name, limit := range map[string]string{
		huge:        "128 MiB",
		"/dev/zero": "128 MiB",
		save(t, `{"items": [`+strings.Repeat("{},", 10_000)+`{}]}`):                                      "10000 pods",
		save(t, `{"items": [{"spec": {"containers": [`+strings.Repeat("null,", 250_000)+`{}]}}]}`):       "250000 list items",
		save(t, `{"items": [{"metadata": {"labels": {`+strings.Repeat(`"":"",`, 1_000_000)+`"":""}}}]}`): "1000000 fields",
		save(t, strings.Repeat("{", 3_000_000)):                                                          "1000000 fields",
	} {
		if _, err := kube.ReadPodList(name); err == nil || !strings.Contains(err.Error(), "limit of "+limit) {
			t.Errorf("got %v, want the limit of %s", err, limit)
		}
	}
}
