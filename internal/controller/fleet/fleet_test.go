package fleet

import (
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func annotated(key, value string) Node {
	return Parse(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Annotations: map[string]string{key: value}}})
}

func TestRoles(t *testing.T) {
	n := annotated(nodeapi.PoolsAnnotation, `{"a":{"role":"vm","cpus":"4-7","new":1},"b":{"role":"vm","cpus":""},"c":{"role":"dpdk","cpus":""},"d":{"role":"future","cpus":"1"}}`)
	if !slices.Equal(n.Roles, []string{"vm"}) || n.Problem != "" {
		t.Errorf("got %+v", n)
	}
}

func TestCPUsAreReprinted(t *testing.T) {
	n := annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"8191,5,4,06-7,4-5","cpuSharedSet":"","new":[]}`)
	if want := (nodeapi.NovaCPUs{Dedicated: "4-7,8191"}); n.CPUs != want || !n.HasCPUs() {
		t.Errorf("got %+v", n)
	}
	if n := annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"","cpuSharedSet":""}`); n.HasCPUs() || !n.Withdrawn || n.Problem != "" {
		t.Errorf("two empty sets: got %+v", n)
	}
}

func TestBadAnnotationsAreReportedAndGrantNothing(t *testing.T) {
	const marker = "$(hostile)"
	lists := []string{marker, "8192", "0-5000000", "7-4", "-1", "+1", "1,", " 1", "^1", "1-2-3", `1\n[DEFAULT]`}
	texts := []string{marker, "", "[]", strings.Repeat("[", 16000), "{}" + strings.Repeat(" ", maxAnnotation)}
	bad := map[string][]string{
		nodeapi.PoolsAnnotation: slices.Clone(texts),
		nodeapi.NovaAnnotation:  append(texts, `{"cpuDedicatedSet":"1-2","cpuSharedSet":"2"}`, `{"cpuDedicatedSet":4}`),
	}
	for _, list := range lists {
		bad[nodeapi.PoolsAnnotation] = append(bad[nodeapi.PoolsAnnotation], `{"a":{"role":"vm","cpus":"1"},"b":{"role":"dpdk","cpus":"`+list+`"}}`)
		bad[nodeapi.NovaAnnotation] = append(bad[nodeapi.NovaAnnotation], `{"cpuDedicatedSet":"100","cpuSharedSet":"`+list+`"}`)
	}
	for key, values := range bad {
		for _, value := range values {
			n := annotated(key, value)
			if len(n.Roles) > 0 || n.HasCPUs() || n.Withdrawn || !strings.Contains(n.Problem, key) || strings.Contains(n.Problem, marker) {
				t.Errorf("%.80s: got %+v", value, n)
			}
		}
	}
}

func TestPoolSumsUpItsNodes(t *testing.T) {
	a, b := corev1.Taint{Key: "k", Value: "a"}, corev1.Taint{Key: "k", Value: "b"}
	f := New([]Node{
		{Name: "1", Roles: []string{"vm"}, Taints: []corev1.Taint{b}},
		{Name: "2", Roles: []string{"vm"}, Taints: []corev1.Taint{a, b}},
		{Name: "3", Taints: []corev1.Taint{{Key: "k", Value: "c"}}, Labels: map[string]string{nodeapi.PoolLabel("vm"): "true"}},
	})
	if pool, ok := f.Pool("vm"); !ok || pool.Labelled || !slices.Equal(pool.Taints["k"], []corev1.Taint{a, b}) {
		t.Errorf("got %+v", pool)
	}
	if _, ok := f.Pool("dpdk"); ok {
		t.Error("found a pool that no Node has")
	}
}
