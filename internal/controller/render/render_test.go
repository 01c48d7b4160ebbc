package render

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/policy"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/quantity"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func read(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func renderer(t testing.TB, policyText []byte) (Renderer, *[]string) {
	t.Helper()
	set, err := policy.Load(bytes.NewReader(policyText))
	if err != nil {
		t.Fatal(err)
	}
	snapshot, err := ReadSnapshot(bytes.NewReader(read(t, tools.Repo(t, "examples", "nova", "nodes.yaml"))))
	if err != nil {
		t.Fatal(err)
	}
	warnings := new([]string)
	return Renderer{Policies: set, Snapshot: snapshot, Warn: func(text string) { *warnings = append(*warnings, text) }}, warnings
}

func render(t testing.TB, r Renderer, in []byte) []byte {
	t.Helper()
	out, err := r.Render(bytes.NewReader(in))
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// meaning reads a stream with Kubernetes' own parser.
func meaning(t *testing.T, stream []byte) []string {
	t.Helper()
	var docs []string
	for doc := range bytes.SplitSeq(stream, []byte("\n---\n")) {
		data, err := yaml.YAMLToJSON(doc)
		if err != nil {
			t.Fatal(err)
		}
		docs = append(docs, string(data))
	}
	return docs
}

// corpusValues sets the 13 keys that the corpus was rendered with.
func corpusValues(t *testing.T, priority, runtime string) []byte {
	t.Helper()
	var keys []string
	for _, row := range strings.Split(string(read(t, tools.Corpus(t, "nova", "expected.tsv"))), "\n")[1:] {
		if key, _, ok := strings.Cut(row, "\t"); ok && key != "-" {
			keys = append(keys, key)
		}
	}
	if len(keys) != 13 {
		t.Fatalf("the corpus has %d keys", len(keys))
	}
	all := func(class string) string { return "{" + strings.Join(keys, ": "+class+", ") + ": " + class + "}" }
	return fmt.Appendf(nil, "pod: {priorityClassName: %s, runtimeClassName: %s}", all(priority), all(runtime))
}

func TestCorpusMeansTheSameAsTheChart(t *testing.T) {
	r, warnings := renderer(t, corpusValues(t, "platform", "kata-clh"))
	got := render(t, r, read(t, tools.Corpus(t, "nova", "default.yaml")))
	if diff := cmp.Diff(meaning(t, read(t, tools.Corpus(t, "nova", "with-classes.yaml"))), meaning(t, got)); diff != "" {
		t.Error(diff)
	}
	if len(*warnings) != 4 {
		t.Errorf("want a warning for each of the four host-namespace pods, got %q", *warnings)
	}
	if !bytes.Equal(render(t, r, got), got) {
		t.Error("a second render changed the stream")
	}
}

func TestCorpusWithNullsIsUnchanged(t *testing.T) {
	r, _ := renderer(t, corpusValues(t, "null", "null"))
	if in := read(t, tools.Corpus(t, "nova", "default.yaml")); !bytes.Equal(render(t, r, in), in) {
		t.Error("the stream changed")
	}
}

// Values relies on what policy.Keys says about the chart's pods.
func TestCorpusRendersAlikeFromValues(t *testing.T) {
	r, _ := renderer(t, []byte(`{apiVersion: kubelet-cpu-agent.io/v1alpha1, kind: NovaWorkloadPolicy, spec: {
		priorityClassName: {default: a, db_sync: b}, runtimeClassName: {default: c, nova_spiceproxy: d},
		pools: [{role: vm, workloads: [nova_compute, nova_tests], priorityClassName: e, runtimeClassName: f}]}}`))
	values, err := r.Values(false)
	if err != nil {
		t.Fatal(err)
	}
	fromValues, _ := renderer(t, values)
	in := read(t, tools.Corpus(t, "nova", "default.yaml"))
	if diff := cmp.Diff(meaning(t, render(t, r, in)), meaning(t, render(t, fromValues, in))); diff != "" {
		t.Error(diff)
	}
}

func TestCorpusNeighboursBySelector(t *testing.T) {
	r, _ := renderer(t, read(t, tools.Repo(t, "examples", "nova", "policy.yaml")))
	for _, doc := range meaning(t, render(t, r, read(t, tools.Corpus(t, "nova", "neighbours.yaml")))) {
		if strings.Contains(doc, `"application":"libvirt"`) != strings.Contains(doc, "node.example.com/compute") {
			t.Errorf("only libvirt should tolerate the taint: %.300s", doc)
		}
	}
}

// BenchmarkRender shows a steady MB/s, and B/op in step with the input.
func BenchmarkRender(b *testing.B) {
	r, _ := renderer(b, read(b, tools.Repo(b, "examples", "nova", "policy.yaml")))
	manifests := append(read(b, tools.Repo(b, "examples", "nova", "manifests.yaml")), "---\n"...)
	for _, copies := range []int{100, 1000, 10000} {
		in := bytes.Repeat(manifests, copies)
		b.Run(fmt.Sprintf("workloads=%d", 3*copies), func(b *testing.B) {
			b.SetBytes(int64(len(in)))
			b.ReportAllocs()
			for b.Loop() {
				render(b, r, in)
			}
		})
	}
}

func TestAnyJSONIsRendered(t *testing.T) {
	const (
		spelled = `\/\ud83d\ude00` + "\x7f\u0085\u009f \u2028 \ufffe"
		meant   = "/😀\x7f\u0085\u009f \u2028 \ufffe"
	)
	long := strings.Repeat("k", 2000)
	r, _ := renderer(t, []byte("\t{\"note\": \""+spelled+"\", \"pod\"\n:\t{\"priorityClassName\": {\"nova_compute\": \"high\"}}}"))
	out := render(t, r, []byte("\t\n\t"+`{"apiVersion": "apps\/v1", "kind"`+"\n"+`: "DaemonSet",
		"metadata": {"name": "nova-compute", "annotations": {"`+long+spelled+`": "`+spelled+`"}},
		"spec": {"template": {"metadata": {"labels": {"application": "nova", "component": "compute"}}, "spec": {}}}}`))
	var got appsv1.DaemonSet
	if err := yaml.Unmarshal(out, &got); err != nil || got.Annotations[long+meant] != meant || got.Spec.Template.Spec.PriorityClassName != "high" {
		t.Errorf("%v:\n%s", err, out)
	}
}

func TestAnAbsurdQuantityIsRefused(t *testing.T) {
	const spec = "spec: {overhead: {cpu: '1e-2000'}}"
	r, _ := renderer(t, []byte("pod: {priorityClassName: {nova_compute: high}}"))
	for _, manifest := range []string{
		"{apiVersion: v1, kind: Pod, " + spec + "}",
		"{apiVersion: apps/v1, kind: Deployment, spec: {template: {" + spec + "}}}",
		"{apiVersion: batch/v1, kind: CronJob, spec: {jobTemplate: {spec: {template: {" + spec + "}}}}}",
	} {
		if _, err := r.Render(strings.NewReader(manifest)); !errors.Is(err, quantity.ErrAbsurd) || !strings.Contains(err.Error(), "spec.overhead") {
			t.Errorf("%s: got %v", manifest, err)
		}
	}
}
