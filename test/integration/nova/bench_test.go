//go:build integration

package nova_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func novaManifests(b *testing.B) []byte {
	manifests, err := os.ReadFile(tools.Corpus(b, "nova", "default.yaml"))
	check(b, err)
	return manifests
}

func BenchmarkRender(b *testing.B) {
	program := tools.Build(b, "./cmd/"+name)
	manifests, peak := novaManifests(b), map[int]float64{}
	render := func(copies int) func() {
		return func() {
			cmd := exec.Command(program, "render", "--policy", tools.Repo(b, "examples/nova/policy.yaml"), "--nodes", tools.Repo(b, "examples/nova/nodes.yaml"))
			cmd.Stdin = bytes.NewReader(bytes.Repeat(append(manifests, "---\n"...), copies))
			peak[copies] = bench.PeakMegabytes(b, cmd)
		}
	}
	for b.Loop() {
		times := bench.Medians(11, render(10), render(1))
		slower, larger := bench.Ratio(times[0], times[1]), peak[10]/peak[1]
		bench.Row(b, "`render` on 10× the Nova manifests", fmt.Sprintf("%s, %.1f×; %.0f MB, %.1f×", bench.Millis(times[0]), slower, peak[10], larger),
			fmt.Sprintf("once: %s; %.0f MB", bench.Millis(times[1]), peak[1]), "at most 11× each", slower <= 11 && larger <= 11)
	}
}

// BenchmarkRenderNodes gives render the Nodes of the large cluster, laid out as kubectl saves them.
func BenchmarkRenderNodes(b *testing.B) {
	list := corev1.NodeList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for i := range largeFleet {
		list.Items = append(list.Items, *realSizeNode(i))
	}
	program, manifests := tools.Build(b, "./cmd/"+name), novaManifests(b)
	measure := func(nodes []byte, err error) (megabytes float64, text string) {
		check(b, err)
		file := filepath.Join(b.TempDir(), "nodes")
		check(b, os.WriteFile(file, nodes, 0o600))
		cmd := exec.Command(program, "render", "--policy", tools.Repo(b, "examples/nova/policy.yaml"), "--nodes", file)
		cmd.Stdin = bytes.NewReader(manifests)
		megabytes = bench.PeakMegabytes(b, cmd)
		return megabytes, fmt.Sprintf("%.0f MB for a file of %d MB", megabytes, len(nodes)/1e6)
	}
	for b.Loop() {
		peak, asYAML := measure(yaml.Marshal(list))
		_, asJSON := measure(json.MarshalIndent(list, "", "    "))
		bench.Row(b, "`render --nodes` with 5,000 Nodes as YAML", asYAML, "as JSON: "+asJSON, "under 200 MB", peak < 200)
	}
}
