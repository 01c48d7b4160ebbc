package view

import (
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func TestOnlyWhatAPolicyCanSeeCausesAReconcile(t *testing.T) {
	for name, c := range map[string]struct {
		edit func(*corev1.Node)
		want bool
	}{
		"heartbeat":    {func(n *corev1.Node) { n.Status.Conditions = []corev1.NodeCondition{{LastHeartbeatTime: metav1.Now()}} }, false},
		"NotReady":     {func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: corev1.TaintNodeNotReady}} }, false},
		"agent status": {func(n *corev1.Node) { n.Annotations[nodeapi.StatusAnnotation] = "{}" }, false},
		"agent news": {func(n *corev1.Node) {
			n.Annotations[nodeapi.StatusAnnotation] = `{"version":"2","warnings":["w"],"proposal":{}}`
		}, false},
		"handover":     {func(n *corev1.Node) { n.Annotations[nodeapi.StatusAnnotation] = `{"handover":{"step":"MovingCPUs"}}` }, true},
		"other label":  {func(n *corev1.Node) { n.Labels["rack"] = "2" }, false},
		"pool resized": {func(n *corev1.Node) { n.Annotations[nodeapi.PoolsAnnotation] = `{"a":{"role":"vm","cpus":"1-2"}}` }, false},
		"pool gone":    {func(n *corev1.Node) { n.Annotations[nodeapi.PoolsAnnotation] = "{}" }, true},
		"pool label":   {func(n *corev1.Node) { n.Labels[nodeapi.PoolLabel("vm")] = "true" }, true},
		"CPU sets":     {func(n *corev1.Node) { n.Annotations[nodeapi.NovaAnnotation] = `{"cpuSharedSet":"1"}` }, true},
		"taint":        {func(n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: "compute"}} }, true},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{
			Name: "n", ResourceVersion: "1", Labels: map[string]string{},
			Annotations: map[string]string{nodeapi.PoolsAnnotation: `{"a":{"role":"vm","cpus":"1"}}`},
		}}
		x, trim := newNodeIndex(), newTrimmer(newPodIndex())
		x.update(&trim.node(node).node, true)
		node.ResourceVersion = "2"
		c.edit(node)
		if got := x.update(&trim.node(node).node, true); got != c.want {
			t.Errorf("%s: changed = %v, want %v", name, got, c.want)
		}
	}
}

func TestTheRestOfTheAgentsStatusIsNotKept(t *testing.T) {
	withStatus := func(rest string) *cachedNode {
		status := `{` + rest + `"handover":{"id":"1","step":"MovingCPUs"}}`
		return newTrimmer(newPodIndex()).node(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n", Annotations: map[string]string{nodeapi.StatusAnnotation: status}}})
	}
	plain, wordy := withStatus(""), withStatus(`"state":"Pending","reason":"r","version":"2","warnings":["`+strings.Repeat("w", 2048)+`"],`)
	if !reflect.DeepEqual(plain, wordy) || plain.node.Handover.Step != nodeapi.StepMove {
		t.Errorf("these should be equal, and have the handover:\n%+v\n%+v", plain, wordy)
	}
}
