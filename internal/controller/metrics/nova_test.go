package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/responder"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

func TestANodeHasOneSeriesUntilItIsInOrder(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	m := New(registry, "test")
	count := func() (series int) {
		families, err := registry.Gather()
		if err != nil {
			t.Fatal(err)
		}
		for _, family := range families {
			if strings.HasSuffix(family.GetName(), "cpu_sets_not_in_effect") {
				series += len(family.GetMetric())
			}
		}
		return series
	}
	pods := []v1alpha1.ComputePodStatus{{Name: "old", Node: "a", State: v1alpha1.NotWired}, {Name: "new", Node: "a", State: v1alpha1.NotWired}}
	m.SetNova("openstack", v1alpha1.Status{ComputePods: pods}, responder.Report{})
	m.Forget("openstack")
	if got := count(); got != 1 {
		t.Errorf("%d series for two pods of one Node, without a policy", got)
	}
	m.SetNova("openstack", v1alpha1.Status{}, responder.Report{})
	if got := count(); got != 0 {
		t.Errorf("%d series once the pods are gone", got)
	}
}
