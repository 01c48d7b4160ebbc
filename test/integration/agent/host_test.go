//go:build integration

// Package agent tests the agent against real kubelets' config loaders, a real
// API server and Nova's own config parser.
package agent

import (
	"encoding/json"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	sixForPods   = `{"platform": "0,8", "default": "1-3,9-11", "vm": "4-7,12-15"}`
	eightForPods = `{"platform": "0,8", "default": "1-4,9-12", "vm": "5-7,13-15"}`
)

func newHost(t testing.TB, kubeletConfig string) fakenode.Host {
	h := fakenode.NewHost(t, fakenode.R)
	h.Write(config.DefaultFacts, sixForPods)
	h.Write(fakenode.KubeletConfig, kubeletConfig)
	h.Write("/etc/systemd/system/multi-user.target.wants/kubelet-cpu-agent.service", "")
	return h
}

func binary(t testing.TB) string { return tools.Build(t, "./cmd/kubelet-cpu-agent") }

// command runs the binary on a host. A refusal shows in the findings.
func command(t *testing.T, h fakenode.Host, args ...string) report.Document {
	t.Helper()
	out, err := exec.Command(binary(t), append(args, "--host-root", h.Root, "-o", "json")...).Output()
	var doc report.Document
	if jsonErr := json.Unmarshal(out, &doc); jsonErr != nil {
		t.Fatalf("%v: %v, %v", args, err, jsonErr)
	}
	return doc
}

func mustApply(t *testing.T, h fakenode.Host, args ...string) {
	t.Helper()
	doc := command(t, h, append([]string{"apply"}, args...)...)
	if refusals := doc.Findings.Errors(); len(refusals) > 0 {
		t.Fatal(refusals)
	}
}

// eventually waits until check returns "", and else fails with what it returns.
func eventually(t testing.TB, check func() string) {
	t.Helper()
	tools.Eventually(t, 5*time.Minute, 250*time.Millisecond, check)
}

func TestAPinnedAgentSeesTheWholeMachine(t *testing.T) {
	topology := func(argv ...string) string {
		argv = append(argv, binary(t), "plan", "--facts", "sysfs", "-o", "json")
		out, _ := exec.Command(argv[0], argv[1:]...).Output()
		var doc report.Document
		if err := json.Unmarshal(out, &doc); err != nil || doc.Topology.CPUs == 0 {
			t.Fatalf("%v in %s", err, out)
		}
		return doc.Topology.Online + " " + doc.Reservation.Total
	}
	free := topology()
	first := strings.FieldsFunc(free, func(r rune) bool { return r < '0' || r > '9' })[0]
	if pinned := topology("taskset", "-c", first); pinned != free {
		t.Errorf("pinned, it sees %s; free, %s", pinned, free)
	}
}

func TestNovaReadsTheHostFile(t *testing.T) {
	const script = `
from oslo_config import cfg
import sys
cfg.CONF.register_opts([cfg.StrOpt("cpu_dedicated_set"), cfg.StrOpt("cpu_shared_set")], group="compute")
cfg.CONF(sys.argv[1:])
print(repr(cfg.CONF.compute.cpu_dedicated_set), repr(cfg.CONF.compute.cpu_shared_set))`
	for pools, want := range map[string]string{
		sixForPods: "'4-7,12-15' ''",
		`{"platform": "0,8", "default": "1,9", "vm": "4-7,12-15,^4,^12", "vm-shared": "2-4,10-12"}`: "'5-7,13-15' '2-4,10-12'",
	} {
		h := newHost(t, kubeletcfg.Header)
		h.Write(config.DefaultFacts, pools)
		h.Write("/etc/nova/nova.conf", "[compute]\ncpu_shared_set = 0-15\n")
		mustApply(t, h, "--nova-config", "/etc/nova/nova.conf.d/90-cpu-pools.conf")
		out, err := exec.Command(tools.Path(t, "python3-oslo.config"), "-c", script,
			"--config-file", h.Path("/etc/nova/nova.conf"), "--config-dir", h.Path("/etc/nova/nova.conf.d")).CombinedOutput()
		if got := strings.TrimSpace(string(out)); err != nil || got != want {
			t.Errorf("oslo.config reads %s, want %s (%v)", got, want, err)
		}
	}
}
