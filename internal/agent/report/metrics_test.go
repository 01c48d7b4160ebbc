package report_test

import (
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
)

func get(m *report.Metrics, path string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	m.Handler(nil).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer
}

// wantSeries takes whole lines without the prefix, and with a leading ! the name of a metric that must be absent.
func wantSeries(t *testing.T, m *report.Metrics, ready int, wants ...string) {
	t.Helper()
	text := strings.ReplaceAll(get(m, "/metrics").Body.String(), "kubelet_cpu_agent_", "")
	for _, want := range wants {
		name, isAbsent := strings.CutPrefix(want, "!")
		if isAbsent && strings.Contains(text, "\n"+name) || !isAbsent && !slices.Contains(strings.Split(text, "\n"), want) {
			t.Errorf("want %s in:\n%s", want, text)
		}
	}
	if got := get(m, "/readyz").Code; got != ready {
		t.Errorf("/readyz answers %d, want %d", got, ready)
	}
}

func applied() *outcome.Outcome {
	o := &outcome.Outcome{Observed: true, Restart: outcome.Verified, Allocatable: new(cpupool.Millicores(5500)), Layout: &layout.Layout{}}
	o.Status.State, o.Handover.Step, o.After.RestartRequired = nodeapi.Applied, nodeapi.StepMove, true
	o.Findings = finding.List{finding.Warning("ignored-key", "a", ""), finding.Warning("ignored-key", "b", "")}
	o.Layout.Online.Pools = cpupool.Pools{{Name: "guests", Role: cpupool.RoleVM, CPUs: cpuset.New(6, 7)}}
	o.Layout.Online.Reservation = cpupool.Reservation{Total: 8000, KubeReserved: 500, DefaultPool: 5500, SystemReserved: 2000}
	o.Layout.Memory = &ram.Split{Total: 10, Default: 3, VM: 5}
	return o
}

func TestAScrapeShowsTheLastRound(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const success = "last_success_timestamp_seconds 9.466848e+08"
		m := report.NewMetrics("test")
		wantSeries(t, m, http.StatusServiceUnavailable, "restart_pending 0", "last_success_timestamp_seconds 0",
			`kubelet_restarts_total{result="rolled_back"} 0`, "!state", "!fence", "!nova_handover", "!audit_breaches")

		m.Applying()
		wantSeries(t, m, http.StatusOK, `state{state="Applying"} 1`, `state{state="Applied"} 0`, "restart_pending 0", "!fence")

		m.Reconciled(applied(), time.Second)
		round := []string{
			`pool_cpus{pool="guests",role="vm"} 2`, "allocatable_cpus 5.5", "restart_pending 1", success,
			`reservation_cpus{term="total"} 8`, `reservation_cpus{term="kube_reserved"} 0.5`,
			`reservation_cpus{term="default_pool"} 5.5`, `reservation_cpus{term="system_reserved"} 2`,
			`memory_bytes{share="platform"} 2`, `memory_bytes{share="default"} 3`, `memory_bytes{share="vm"} 5`,
			`memory_bytes{share="vm_huge_pages"} 0`, `memory_bytes{share="other_huge_pages"} 0`,
			`findings{code="ignored-key",severity="warning"} 2`, `nova_handover{step="MovingCPUs"} 1`, `fence{fence="pods"} 0`,
			`kubelet_restarts_total{result="success"} 1`, "reconcile_duration_seconds_sum 1",
		}
		wantSeries(t, m, http.StatusOK, append(round, `state{state="Applied"} 1`, `state{state="Applying"} 0`)...)

		m.Applying()
		wantSeries(t, m, http.StatusOK, append(round, `state{state="Applied"} 0`, `state{state="Applying"} 1`)...)

		time.Sleep(time.Hour)
		m.Reconciled(&outcome.Outcome{Findings: finding.List{finding.Error("config-invalid", "c", "")}}, time.Second)
		wantSeries(t, m, http.StatusServiceUnavailable, `findings{code="config-invalid",severity="error"} 1`, `!findings{code="ignored-key"`,
			success, "restart_pending 0", `nova_handover{step="MovingCPUs"} 0`, "!pool_cpus", "!reservation_cpus", "!memory_bytes", "!allocatable_cpus")
	})
}

func TestAScrapeShowsTheLastAudit(t *testing.T) {
	m, first, second := report.NewMetrics("test"), audit.Kinds[0], audit.Kinds[1]
	series := func(kind audit.Kind, count string) string {
		return `audit_breaches{kind="` + string(kind) + `"} ` + count
	}
	m.Audited(&audit.Report{Breaches: []audit.Breach{{Kind: first}, {Kind: first}}})
	m.Reconciled(applied(), 0)
	wantSeries(t, m, http.StatusOK, series(first, "2"), series(second, "0"))
	m.Audited(&audit.Report{Breaches: []audit.Breach{{Kind: second}}})
	wantSeries(t, m, http.StatusOK, series(first, "0"), series(second, "1"))
}
