package workload

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/fleet"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func poolNode(name, role string, taints ...corev1.Taint) fleet.Node {
	return fleet.Node{Name: name, Roles: []string{role}, Labels: map[string]string{nodeapi.PoolLabel(role): "true"}, Taints: taints}
}

func clusterOf(nodes ...fleet.Node) Cluster { return Cluster{Fleet: fleet.New(slices.Clone(nodes))} }

func someNodes(t *rapid.T) []fleet.Node {
	// Some fleets have more values of one key than are tolerated one by one.
	nodes := make([]fleet.Node, rapid.SampledFrom([]int{1, 2, 4, 8 * maxTaintValues}).Draw(t, "Nodes"))
	for i := range nodes {
		nodes[i] = poolNode(fmt.Sprint("node-", i), rapid.SampledFrom([]string{"vm", "vm", "dpdk"}).Draw(t, "role"), corev1.Taint{
			Key:    rapid.SampledFrom([]string{"compute", "compute", "a", "unlisted"}).Draw(t, "key"),
			Value:  rapid.SampledFrom([]string{"", "true", fmt.Sprint(i)}).Draw(t, "value"),
			Effect: rapid.SampledFrom([]corev1.TaintEffect{"NoSchedule", "NoExecute"}).Draw(t, "effect"),
		})
	}
	return nodes
}

func TestNodesThatLeaveRollNothing(t *testing.T) {
	const selector = "selector: {matchLabels: {application: nova}}"
	rapid.Check(t, func(t *rapid.T) {
		w, p, nodes := someWorkload(t), somePolicy(t), someNodes(t)
		if w.Kind == CronJob {
			w.Kind = DaemonSet
		}
		p.Rollout = rapid.SampledFrom([]v1alpha1.Rollout{v1alpha1.Immediate, ""}).Draw(t, "rollout")
		p.Pools = policyOf(t, "pools: [{role: vm, "+selector+", tolerateTaints: [compute, a], requireNode: true, priorityClassName: p}, "+
			"{role: dpdk, "+selector+", tolerateTaints: [compute], runtimeClassName: r}]").Pools
		stored := admit(t, nil, w, p, clusterOf(nodes...))
		for len(nodes) > 0 {
			nodes = nodes[rapid.IntRange(1, len(nodes)).Draw(t, "leaving"):]
			for _, write := range []Workload{stored, w} {
				a, _ := Admit(&stored, write, p, clusterOf(nodes...))
				same(t, "what waits for a rollout", nil, a.Deferred)
				next := admit(t, &stored, write, p, clusterOf(nodes...))
				same(t, "the template", stored.Template, next.Template)
				stored = next
			}
		}
	})
}

func TestWhatANodeLeftBehindGoesWithTheNextChange(t *testing.T) {
	const rule = "rollout: Immediate, pools: [{role: vm, workloads: [nova_compute], "
	node := func(value string) fleet.Node {
		return poolNode(value, "vm", corev1.Taint{Key: "compute", Value: value, Effect: "NoSchedule"})
	}
	p, w := new(policyOf(t, rule+"tolerateTaints: [compute]}]")), nova(t, DaemonSet, "compute", "")
	stored := admit(t, nil, w, p, clusterOf(node("stays"), node("leaves")))
	upgraded := stored.clone()
	upgraded.Template.Spec.ServiceAccountName = "new"

	for name, c := range map[string]struct {
		got  Workload
		want []string
	}{
		"the Node is back":  {admit(t, &stored, stored, p, clusterOf(node("stays"), node("leaves"))), []string{"leaves", "stays"}},
		"another joins":     {admit(t, &stored, stored, p, clusterOf(node("stays"), node("joins"))), []string{"joins", "stays"}},
		"a new template":    {admit(t, &stored, upgraded, p, clusterOf(node("stays"))), []string{"stays"}},
		"a new class":       {admit(t, &stored, stored, new(policyOf(t, rule+"tolerateTaints: [compute], priorityClassName: p}]")), clusterOf(node("stays"))), []string{"stays"}},
		"the key is struck": {admit(t, &stored, stored, new(policyOf(t, rule+"requireNode: true}]")), clusterOf()), nil},
		"no policy":         {admit(t, &stored, stored, nil, clusterOf()), nil},
	} {
		var values []string
		for _, toleration := range c.got.Template.Spec.Tolerations {
			values = append(values, toleration.Value)
		}
		same(t, name, c.want, values)
	}

	a, err := Admit(&stored, stored, p, clusterOf())
	if err != nil || !strings.Contains(strings.Join(a.Warnings, ""), "no Node has a pool of role vm any more") {
		t.Errorf("with the pool gone, the warnings are %q and the error is %v", a.Warnings, err)
	}
}
