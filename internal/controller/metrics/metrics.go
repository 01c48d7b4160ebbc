// Package metrics defines the controller's Prometheus metrics.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
)

const prefix = "kubelet_cpu_agent_controller_"

// Metrics records what the controller does.
type Metrics struct {
	admissions                      *prometheus.CounterVec
	reconciles                      prometheus.Counter
	ready, workloads, needRestart   *prometheus.GaugeVec
	invalidNodes, certificateExpiry prometheus.Gauge
	nova                            *novaCollector
}

// New registers the metrics.
func New(registry prometheus.Registerer, version string) *Metrics {
	auto := promauto.With(registry)
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		return auto.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
	}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	gauge("build_info", "Always 1; the label has the version.", "version").WithLabelValues(version).Set(1)
	nova := newNovaCollector()
	registry.MustRegister(nova)
	// Prometheus uses "namespace" for where the controller itself runs.
	return &Metrics{
		nova:              nova,
		admissions:        counter("admissions_total", "Admission requests by result: changed, unchanged or failed.", "kind", "result"),
		reconciles:        counter("reconciles_total", "Passes over a namespace.").WithLabelValues(),
		ready:             gauge("policy_ready", "1 if nothing that the policy asks for is outstanding.", "policy_namespace"),
		workloads:         gauge("workloads", "Workloads by their state in the policy's status.", "policy_namespace", "state"),
		needRestart:       gauge("compute_pods_needing_restart", "nova-compute pods that run with other CPU sets than their Node's.", "policy_namespace"),
		invalidNodes:      gauge("invalid_nodes", "Nodes with an annotation that is ignored.").WithLabelValues(),
		certificateExpiry: gauge("certificate_expiry_timestamp_seconds", "When the certificate that the webhook serves expires.").WithLabelValues(),
	}
}

// Admitted counts an admission request.
func (m *Metrics) Admitted(kind, result string) { m.admissions.WithLabelValues(kind, result).Inc() }

// Reconciled counts a pass over a namespace.
func (m *Metrics) Reconciled(invalidNodes int) {
	m.reconciles.Inc()
	m.invalidNodes.Set(float64(invalidNodes))
}

// SetStatus mirrors the status of a namespace's policy.
func (m *Metrics) SetStatus(namespace string, s v1alpha1.Status, ready bool) {
	m.ready.WithLabelValues(namespace).Set(oneIf(ready))
	m.needRestart.WithLabelValues(namespace).Set(float64(s.NeedRestart))
	for state, count := range map[v1alpha1.State]int{v1alpha1.InEffect: s.InEffect, v1alpha1.Pending: s.Pending, v1alpha1.Skipped: s.Skipped} {
		m.workloads.WithLabelValues(namespace, string(state)).Set(float64(count))
	}
}

// Forget drops the series of a namespace that has no policy.
func (m *Metrics) Forget(namespace string) {
	for _, g := range []*prometheus.GaugeVec{m.ready, m.workloads, m.needRestart} {
		g.DeletePartialMatch(prometheus.Labels{"policy_namespace": namespace})
	}
}

// SetCertificateExpiry records the end of the served certificate.
func (m *Metrics) SetCertificateExpiry(t time.Time) { m.certificateExpiry.Set(float64(t.Unix())) }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
