//go:build e2e

package fleet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// prometheus is a real one with the shipped rules, which scrapes the node's agent.
type prometheus struct{ address string }

func (n node) startPrometheus(t *testing.T) prometheus {
	t.Helper()
	relay := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		page, err := n.Try("curl -sf 127.0.0.1:9858/metrics")
		if err != nil {
			w.WriteHeader(http.StatusBadGateway)
		}
		_, _ = fmt.Fprintln(w, page)
	}))
	t.Cleanup(relay.Close)
	dir, p := t.TempDir(), prometheus{fmt.Sprint("127.0.0.1:", process.FreePort(t))}
	config := filepath.Join(dir, "prometheus.yaml")
	check(t, os.WriteFile(config, fmt.Appendf(nil, `global: {scrape_interval: 10s, evaluation_interval: 5s}
rule_files: [%q]
scrape_configs: [{job_name: kubelet-cpu-agent, static_configs: [{targets: [%q], labels: {node: lab}}]}]
`, tools.Repo(t, "deploy/monitoring/alerts.yaml"), relay.Listener.Addr()), 0o644))
	process.Start(t, tools.Path(t, "prometheus"), "--config.file="+config, "--storage.tsdb.path="+dir, "--web.listen-address="+p.address)
	return p
}

// await waits until a query has a result, and logs that.
func (p prometheus) await(t *testing.T, query string) {
	t.Helper()
	lab.Eventually(t, func() string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+p.address+"/api/v1/query?query="+url.QueryEscape(query), nil)
		check(t, err)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		var answer struct {
			Data struct{ Result []json.RawMessage }
		}
		if json.NewDecoder(response.Body).Decode(&answer) != nil || len(answer.Data.Result) == 0 {
			return "no result for " + query
		}
		t.Logf("%s", answer.Data.Result)
		return ""
	})
}
