package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/responder"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

// novaCollector swaps all of a namespace's series at once. A scrape that fell between
// deleting and setting them would restart the wait of each alert.
type novaCollector struct {
	withoutSets, handover, reachable, stranded *prometheus.Desc

	mu     sync.Mutex
	series map[string][]prometheus.Metric
}

func newNovaCollector() *novaCollector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(prefix+name, help, append([]string{"policy_namespace"}, labels...), nil)
	}
	// The PodMonitor uses "node" for where the controller itself runs.
	return &novaCollector{
		withoutSets: desc("cpu_sets_not_in_effect", "1 for a Node whose nova-compute pod lacks its CPU sets or memory settings: NeedsRestart, NoCPUSets, NotWired or MemoryNotWired.", "compute_node", "state"),
		handover:    desc("handover", "1 for the step of a Node whose Nova CPU sets are changing.", "compute_node", "step"),
		reachable:   desc("cloud_reachable", "1 if the last use of OpenStack worked."),
		stranded:    desc("service_left_disabled", "1 if a compute service may have the controller's disable, and the controller cannot lift it."),
		series:      map[string][]prometheus.Metric{},
	}
}

func (c *novaCollector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.withoutSets, c.handover, c.reachable, c.stranded} {
		out <- desc
	}
}

func (c *novaCollector) Collect(out chan<- prometheus.Metric) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, list := range c.series {
		for _, series := range list {
			out <- series
		}
	}
}

// SetNova records the state of a namespace's nova-compute pods, which outlasts its policy.
func (m *Metrics) SetNova(namespace string, s v1alpha1.Status, cloud responder.Report) {
	c := m.nova
	var list []prometheus.Metric
	add := func(desc *prometheus.Desc, value float64, labels ...string) {
		list = append(list, prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{namespace}, labels...)...))
	}
	// A Node can have two such pods, and a repeated series would fail the whole scrape.
	seen := map[v1alpha1.ComputePodStatus]bool{}
	for _, pod := range s.ComputePods {
		if key := (v1alpha1.ComputePodStatus{Node: pod.Node, State: pod.State}); !seen[key] {
			seen[key] = true
			add(c.withoutSets, 1, pod.Node, string(pod.State))
		}
	}
	for _, h := range s.Handovers {
		add(c.handover, 1, h.Node, h.Step)
	}
	if cloud.Used {
		add(c.reachable, oneIf(cloud.Problem == ""))
		add(c.stranded, oneIf(cloud.Stranded))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.series[namespace] = list
}
