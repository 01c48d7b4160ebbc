package report

import (
	"net/http"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const metricPrefix = "kubelet_cpu_agent_"

// Metrics describes the daemon's last round. One goroutine records, while any number scrape.
type Metrics struct {
	registry *prometheus.Registry
	last     *collector

	lastSuccess prometheus.Gauge
	restarts    *prometheus.CounterVec
	duration    prometheus.Histogram
}

// snapshot is replaced whole, so that no scrape sees a round half recorded. It holds
// series and not the outcome, which has the text of kubelet's files.
type snapshot struct {
	isReady               bool
	state, outcome, audit []prometheus.Metric
}

// collector serves the snapshot that it holds.
type collector struct{ atomic.Pointer[snapshot] }

// Describe names no metric, which lets them come and go.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	last := c.Load()
	for _, series := range slices.Concat(last.state, last.outcome, last.audit) {
		out <- series
	}
}

// NewMetrics returns the metrics of an agent of this version.
func NewMetrics(version string) *Metrics {
	registry := prometheus.NewRegistry()
	auto := promauto.With(registry)
	m := &Metrics{
		registry: registry,
		last:     new(collector),
		lastSuccess: auto.NewGauge(prometheus.GaugeOpts{
			Name: metricPrefix + "last_success_timestamp_seconds", Help: "When a reconcile last ended without an error.",
		}),
		restarts: auto.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "kubelet_restarts_total", Help: "Changes that restarted kubelet, by how they ended.",
		}, []string{"result"}),
		duration: auto.NewHistogram(prometheus.HistogramOpts{
			Name: metricPrefix + "reconcile_duration_seconds", Help: "Time that a reconcile took, with any restart.",
			Buckets: []float64{0.01, 0.1, 1, 10, 30, 120},
		}),
	}
	auto.NewGauge(prometheus.GaugeOpts{
		Name: metricPrefix + "build_info", Help: "Always 1; the labels give the build.",
		ConstLabels: prometheus.Labels{"version": version, "goversion": runtime.Version()},
	}).Set(1)
	// A series that starts at zero lets increase() see its first step.
	for _, result := range []outcome.Restart{outcome.Verified, outcome.RolledBack, outcome.Stuck} {
		m.restarts.WithLabelValues(string(result))
	}
	m.last.Store(&snapshot{outcome: []prometheus.Metric{gauge(restartPending, 0)}})
	registry.MustRegister(m.last, collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

// Reconciled records a round.
func (m *Metrics) Reconciled(o *outcome.Outcome, took time.Duration) {
	next := *m.last.Load()
	next.isReady, next.state, next.outcome = o.Observed, stateSeries(o.Status.State), outcomeSeries(o)
	m.last.Store(&next)
	if o.Restart != "" {
		m.restarts.WithLabelValues(string(o.Restart)).Inc()
	}
	if !o.Failed() {
		m.lastSuccess.SetToCurrentTime()
	}
	m.duration.Observe(took.Seconds())
}

// Applying records that a step which disrupts the node has begun.
func (m *Metrics) Applying() {
	next := *m.last.Load()
	next.isReady, next.state = true, stateSeries(nodeapi.Applying)
	m.last.Store(&next)
}

// Audited records an audit.
func (m *Metrics) Audited(r *audit.Report) {
	next := *m.last.Load()
	next.audit = auditSeries(r)
	m.last.Store(&next)
}

// Handler serves the three routes. The daemon is ready once it has planned, also
// if the plan was refused: a blocked node must not hold up the agent's own rollout.
func (m *Metrics) Handler(alive func() bool) http.Handler {
	mux := http.NewServeMux()
	// Compressing a few kilobytes would take a megabyte for its tables.
	mux.Handle("GET /metrics", promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 8}))
	mux.Handle("GET /healthz", check(alive, "a reconcile hangs"))
	mux.Handle("GET /readyz", check(m.isReady, "no plan yet, or another agent has this node"))
	return mux
}

func (m *Metrics) isReady() bool { return m.last.Load().isReady }

func check(ok func() bool, otherwise string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if !ok() {
			http.Error(w, otherwise, http.StatusServiceUnavailable)
			return
		}
		_, _ = w.Write([]byte("ok\n"))
	}
}
