//go:build integration

// Package ovs_test runs the agent's client against a real Open vSwitch with dummy ports, on CPUs 0 and 1 of this machine.
package ovs_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ovs"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

type realSwitch struct {
	ovs.Client
	t   *testing.T
	dir string
}

func start(t *testing.T) realSwitch {
	s, tool := realSwitch{t: t, dir: t.TempDir()}, tools.Path(t, "openvswitch")
	if _, err := s.Settings(t.Context(), s.dir); err == nil {
		t.Error("a switch that does not run has answered")
	}
	s.run(`ovsdb-tool create conf.db "$OVS_SCHEMA"`)
	process.Start(t, tool, s.shell("exec ovsdb-server conf.db --remote=punix:db.sock")...)
	s.run("ovs-vsctl --retry --timeout=30 --no-wait init")
	process.Start(t, tool, s.shell("exec ovs-vswitchd --enable-dummy --disable-system --disable-system-route --pidfile")...).
		Await(t, "ovs-vswitchd", time.Minute, func(ctx context.Context) error { _, err := s.Threads(ctx, s.dir); return err })
	return s
}

// shell returns the arguments that run a script with all of the switch's files in its own directory.
func (s realSwitch) shell(script string) []string {
	return []string{"sh", "-ec", `cd "$0"; export OVS_RUNDIR=$0 OVS_DBDIR=$0 OVS_LOGDIR=$0 OVS_SYSCONFDIR=$0; ` + script, s.dir}
}

func (s realSwitch) run(script string) {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), tools.Path(s.t, "openvswitch"), s.shell(script)...)
	if out, err := cmd.CombinedOutput(); err != nil {
		s.t.Fatalf("%s: %v\n%s", script, err, out)
	}
}

func (s realSwitch) swap(from, to string) {
	s.t.Helper()
	if err := s.SwapMask(s.t.Context(), s.dir, from, to); err != nil {
		s.t.Fatal(err)
	}
	if got, err := s.Settings(s.t.Context(), s.dir); err != nil || got.Mask != to {
		s.t.Fatalf("the mask is %q, want %q: %v", got.Mask, to, err)
	}
}

// await takes each thread's CPU and queues.
func (s realSwitch) await(want string) {
	s.t.Helper()
	tools.Eventually(s.t, 20*time.Second, 50*time.Millisecond, func() string {
		threads, err := s.Threads(s.t.Context(), s.dir)
		got := ""
		for _, thread := range threads {
			got += fmt.Sprintf("%d%v", thread.CPU, thread.Queues)
		}
		if err != nil || got != want {
			return fmt.Sprintf("the threads are %s, want %s: %v", got, want, err)
		}
		return ""
	})
}

func TestARealSwitch(t *testing.T) {
	const first, second = `queue 0 of "p0"`, `queue 1 of "p0"`
	s := start(t)
	s.swap("", "0x2")
	s.await("")
	s.run(`ovs-vsctl -t 30 add-br br0 -- set Bridge br0 datapath_type=dummy -- set Open_vSwitch . 'other_config:note="a \"b\""' \
		-- add-port br0 p0 -- set Interface p0 type=dummy-pmd options:n_rxq=2 options:numa_id=0`)
	s.await("1[" + first + " " + second + "]")

	if err := s.SwapMask(t.Context(), s.dir, "0x4", "0x1"); !errors.Is(err, ovs.ErrChanged) {
		t.Errorf("a write over another mask gives %v", err)
	}
	s.swap("0x2", "0x1")
	s.await("0[" + first + " " + second + "]")
	s.run("ovs-vsctl get Open_vSwitch . other_config:note")

	t.Log("the switch accepts masks that poll nothing, or not every queue")
	s.swap("0x1", "zz")
	s.await("")
	s.swap("zz", "1")
	s.run("ovs-vsctl -t 30 set Interface p0 other_config:pmd-rxq-affinity=1:0")
	s.await("0[" + second + "]")
	ports, err := s.Ports(t.Context(), s.dir)
	ports = slices.DeleteFunc(ports, func(p ovs.Port) bool { return p.Name == "br0" })
	if diff := cmp.Diff([]ovs.Port{{Name: "p0", Node: 0, Pins: map[int]int{1: 0}}}, ports); err != nil || diff != "" {
		t.Error(err, diff)
	}

	for _, c := range []struct {
		setting, queues string
		isolates        bool
	}{{"pmd-rxq-isolate=false", second, true}, {"pmd-rxq-assign=group", first + " " + second, false}} {
		s.run("ovs-vsctl -t 30 set Open_vSwitch . other_config:" + c.setting)
		s.await("0[" + c.queues + "]")
		if settings, err := s.Settings(t.Context(), s.dir); err != nil || settings.Isolates != c.isolates {
			t.Error(c.setting, settings, err)
		}
	}
	s.swap("1", "")
}
