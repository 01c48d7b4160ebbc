//go:build integration

package nova_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func eachNode(b *testing.B, from, to int, do func(*corev1.Node) error) {
	var g errgroup.Group
	g.SetLimit(8)
	for i := from; i < to; i++ {
		g.Go(func() error { return do(realSizeNode(i)) })
	}
	check(b, g.Wait())
}

// BenchmarkLargeFleet starts the controller on a policy with a pool rule, sends
// 2,000 heartbeats, and reads its memory.
func BenchmarkLargeFleet(b *testing.B) {
	const reconciles = "kubelet_cpu_agent_controller_reconciles_total"
	s := install(b, controlplane.Options{})
	n, have := s.newSpace(b), 0
	n.apply(b, daemonSet("nova", "compute"))
	measure := func(nodes int) (megabytes, caused float64) {
		eachNode(b, have, nodes, func(node *corev1.Node) error { return s.client.Create(b.Context(), node) })
		have = nodes
		r := s.startController(b)
		defer r.Stop()
		n.setPolicy(b, fmt.Sprintf("%s}], tolerations: {default: [{key: fleet-%d, operator: Exists}]}", vmRule, nodes))
		time.Sleep(3 * time.Second)
		before := r.metric(b, reconciles)
		for beat := range 4 {
			patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"status":{"conditions":[{"type":"Ready","status":"True","lastHeartbeatTime":%q}]}}`,
				time.Now().Add(time.Duration(beat)*time.Minute).UTC().Format(time.RFC3339)))
			eachNode(b, 0, 500, func(node *corev1.Node) error { return s.client.Status().Patch(b.Context(), node, patch) })
		}
		time.Sleep(2 * time.Second)
		if before < 1 {
			b.Fatal("this replica does not reconcile at all")
		}
		return r.metric(b, "process_resident_memory_bytes") / 1e6, r.metric(b, reconciles) - before
	}
	for b.Loop() {
		small, _ := measure(500)
		large, caused := measure(5000)
		bench.Row(b, "controller with 5,000 Nodes", fmt.Sprintf("%.0f MB; %.0f reconciles from heartbeats", large, caused),
			fmt.Sprintf("with 500: %.0f MB", small), "under 100 MB; 0", large < 100 && caused == 0)
	}
}

// realSizeNode is about 14 kB of JSON: node-feature-discovery's labels, and
// the 50 images that kubelet reports.
func realSizeNode(i int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("compute-%d", i)}}
	withVMPool(node)
	tainted(node)
	for j := range 60 {
		node.Labels[fmt.Sprintf("feature.node.kubernetes.io/cpu-cpuid.FLAG%d", j)] = "true"
	}
	for j := range 50 {
		image := fmt.Sprintf("registry.example.com/openstack/service-%d", j)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{
			Names: []string{image + "@sha256:" + strings.Repeat("0", 64), image + ":2026.1-ubuntu_noble"}, SizeBytes: 1 << 29,
		})
	}
	return node
}

func novaManifests(b *testing.B) []byte {
	manifests, err := os.ReadFile(tools.Corpus(b, "nova", "default.yaml"))
	check(b, err)
	return manifests
}

func BenchmarkWebhook(b *testing.B) {
	s := install(b, controlplane.Options{Durable: true})
	r := s.startController(b)
	n := s.newSpace(b)
	n.setPolicy(b, "priorityClassName: {default: platform}, tolerations: {default: []}")
	var deployment appsv1.Deployment
	for document := range strings.SplitSeq(string(novaManifests(b)), "\n---\n") {
		if strings.Contains(document, "kind: Deployment") && strings.Contains(document, "component: os-api") {
			check(b, yaml.Unmarshal([]byte(document), &deployment))
		}
	}
	deployment.Name, deployment.GenerateName = "", "nova-api-"
	create := func(namespace, wantClass string) func() {
		return func() {
			d := deployment.DeepCopy()
			d.Namespace = namespace
			check(b, s.client.Create(b.Context(), d))
			equal(b, "the class in "+namespace, wantClass, d.Spec.Template.Spec.PriorityClassName)
		}
	}
	for b.Loop() {
		times := bench.Medians(301, create(n.namespace, "platform"), create("default", ""))
		ratio := bench.Ratio(times[0], times[1])
		const handling = `controller_runtime_webhook_latency_seconds_%s{webhook="/workloads"}`
		b.Logf("the controller's handler took %.2f ms on average", 1000*r.metric(b, fmt.Sprintf(handling, "sum"))/r.metric(b, fmt.Sprintf(handling, "count")))
		bench.Row(b, "creating a Deployment through the webhook", fmt.Sprintf("%s, %.2f×", bench.Millis(times[0]), ratio),
			"without: "+bench.Millis(times[1]), "at most 1.5×", ratio <= 1.5)
	}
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
