// Package metrics serves the daemon's /metrics, /healthz and /readyz.
package metrics

import (
	"net/http"
	"runtime"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

const prefix = "kubelet_cpu_agent_"

// Metrics describes the daemon's last round.
type Metrics struct {
	registry *prometheus.Registry
	// mu keeps a scrape from seeing a round half recorded.
	mu    sync.Mutex
	ready bool

	pools, terms, allocatable, state, findings *prometheus.GaugeVec
	pending, lastSuccess, breaches, handover   *prometheus.GaugeVec
	fences, memory                             *prometheus.GaugeVec
	restarts                                   *prometheus.CounterVec
	duration                                   prometheus.Histogram
}

// New returns the metrics of an agent of this version.
func New(version string) *Metrics {
	m := &Metrics{registry: prometheus.NewRegistry()}
	gauge := func(name, help string, labels ...string) *prometheus.GaugeVec {
		g := prometheus.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
		m.registry.MustRegister(g)
		return g
	}
	gauge("build_info", "Always 1; the labels give the build.", "version", "goversion").WithLabelValues(version, runtime.Version()).Set(1)
	m.pools = gauge("pool_cpus", "Online CPUs in each planned pool.", "pool", "role")
	m.terms = gauge("reservation_cpus", "The terms of the formula: total, kube_reserved, default_pool and system_reserved.", "term")
	m.memory = gauge("memory_bytes", "The planned memory split: platform, default, vm, vm_huge_pages and other_huge_pages; absent without one.", "share")
	m.allocatable = gauge("allocatable_cpus", "Allocatable CPU as the Node reports it; absent without the API server.")
	m.state = gauge("state", "1 for the node's state, and 0 for the others.", "state")
	m.findings = gauge("findings", "Findings of the last reconcile.", "code", "severity")
	m.pending = gauge("restart_pending", "1 while kubelet does not run with the planned values.")
	m.lastSuccess = gauge("last_success_timestamp_seconds", "When a reconcile last ended without an error.")
	m.breaches = gauge("audit_breaches", "Breaches that the last audit found.", "kind")
	m.handover = gauge("nova_handover", "1 for the node's step in a change of Nova's CPU sets, and 0 for the others.", "step")
	m.fences = gauge("fence", "1 for a fence that is in effect, and 0 for the others.", "fence")
	m.restarts = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: prefix + "kubelet_restarts_total", Help: "Changes that restarted kubelet, by how they ended.",
	}, []string{"result"})
	m.duration = prometheus.NewHistogram(prometheus.HistogramOpts{
		Name: prefix + "reconcile_duration_seconds", Help: "Time that a reconcile took, with any restart.",
		Buckets: []float64{0.01, 0.1, 1, 10, 30, 120},
	})
	m.registry.MustRegister(m.restarts, m.duration, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	// A series that starts at zero lets increase() see its first step.
	for _, result := range []outcome.Restart{outcome.Verified, outcome.RolledBack, outcome.Stuck} {
		m.restarts.WithLabelValues(string(result))
	}
	m.lastSuccess.WithLabelValues()
	m.pending.WithLabelValues()
	return m
}

// Reconciled records a round.
func (m *Metrics) Reconciled(o *outcome.Outcome, took time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ready = o.Observed
	m.duration.Observe(took.Seconds())
	if o.Restart != "" {
		m.restarts.WithLabelValues(string(o.Restart)).Inc()
	}
	if !o.Failed() {
		m.lastSuccess.WithLabelValues().SetToCurrentTime()
	}
	m.setState(o.Status.State)
	for _, vec := range []*prometheus.GaugeVec{m.pools, m.terms, m.memory, m.allocatable, m.findings} {
		vec.Reset()
	}
	for _, f := range o.Findings {
		m.findings.WithLabelValues(f.Code, string(f.Severity)).Inc()
	}
	for _, step := range nodeapi.HandoverSteps() {
		m.handover.WithLabelValues(string(step)).Set(oneIf(step == o.Handover.Step))
	}
	for _, fence := range config.AllFences() {
		m.fences.WithLabelValues(string(fence)).Set(oneIf(o.Isolation.Has(fence)))
	}
	if o.Allocatable != nil {
		m.allocatable.WithLabelValues().Set(cpus(*o.Allocatable))
	}
	m.pending.WithLabelValues().Set(oneIf(o.After.RestartRequired))
	if o.Layout == nil {
		return
	}
	for _, pool := range o.Layout.Online.Pools {
		m.pools.WithLabelValues(pool.Name, string(pool.Role)).Set(float64(pool.CPUs.Size()))
	}
	terms := o.Layout.Online.Reservation
	m.terms.WithLabelValues("total").Set(cpus(terms.Total))
	m.terms.WithLabelValues("kube_reserved").Set(cpus(terms.KubeReserved))
	m.terms.WithLabelValues("default_pool").Set(cpus(terms.DefaultPool))
	m.terms.WithLabelValues("system_reserved").Set(cpus(terms.SystemReserved))
	if split := o.Layout.Memory; split != nil {
		novas := ram.Sum(split.NovaPages())
		for share, amount := range map[string]ram.Bytes{
			"platform": split.Platform(), "default": split.Default, "vm": split.VM, "vm_huge_pages": novas, "other_huge_pages": split.HugePages() - novas,
		} {
			m.memory.WithLabelValues(share).Set(float64(amount))
		}
	}
}

// Applying records that a step which disrupts the node has begun.
func (m *Metrics) Applying() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ready = true
	m.setState(nodeapi.Applying)
}

func (m *Metrics) setState(current nodeapi.State) {
	for _, state := range nodeapi.States() {
		m.state.WithLabelValues(string(state)).Set(oneIf(state == current))
	}
}

// Audited records an audit.
func (m *Metrics) Audited(r *audit.Report) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, kind := range audit.Kinds {
		m.breaches.WithLabelValues(string(kind)).Set(0)
	}
	for _, b := range r.Breaches {
		m.breaches.WithLabelValues(string(b.Kind)).Inc()
	}
}

// Handler serves the three routes. The daemon is ready once it has planned, also
// if the plan was refused: a blocked node must not hold up the agent's own rollout.
func (m *Metrics) Handler(alive func() bool) http.Handler {
	mux := http.NewServeMux()
	// Compressing a few kilobytes would take a megabyte for its tables.
	mux.Handle("GET /metrics", promhttp.HandlerFor(prometheus.GathererFunc(m.gather), promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 8}))
	mux.Handle("GET /healthz", check(alive, "a reconcile hangs"))
	mux.Handle("GET /readyz", check(m.isReady, "no plan yet, or another agent has this node"))
	return mux
}

func (m *Metrics) gather() ([]*dto.MetricFamily, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.registry.Gather()
}

func (m *Metrics) isReady() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ready
}

func check(ok func() bool, otherwise string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !ok() {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	}
}

func cpus(m cpupool.Millicores) float64 { return float64(m) / 1000 }

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
