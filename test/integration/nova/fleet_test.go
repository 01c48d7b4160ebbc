//go:build integration

package nova_test

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
)

// BenchmarkLargeFleet starts the controller in a cluster of 5,000 Nodes of a
// real size, and reports its memory.
func BenchmarkLargeFleet(b *testing.B) {
	s := install(b, controlplane.Options{})
	var g errgroup.Group
	g.SetLimit(8)
	for i := range 5000 {
		g.Go(func() error { return s.client.Create(b.Context(), realSizeNode(i)) })
	}
	check(b, g.Wait())
	for b.Loop() {
		r := s.startController(b)
		b.ReportMetric(r.metric(b, "process_resident_memory_bytes")/1e6, "resident-MB")
		r.Stop()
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
