package audit_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// summary gives the kinds and CPUs of an audit's breaches, and then those of its notes.
func summary(r *audit.Report) string {
	var parts []string
	for _, b := range r.Breaches {
		parts = append(parts, fmt.Sprintf("%s! %s", b.Kind, b.CPUs))
	}
	for _, b := range r.Notes {
		parts = append(parts, fmt.Sprintf("%s %s", b.Kind, b.CPUs))
	}
	for _, u := range r.Unseen {
		parts = append(parts, u.What+"?")
	}
	return strings.Join(parts, "; ")
}

func TestANodeThatWasNeverManaged(t *testing.T) {
	const sets = "[compute]\ncpu_dedicated_set = 4-9\ncpu_shared_set = 12-14\n"
	file := func(name, text string) func(fakenode.Host) { return func(h fakenode.Host) { h.Write(name, text) } }
	threads := func(cpus map[string]string) func(fakenode.Host) {
		return func(h fakenode.Host) {
			h.Spawn(fakenode.Process{PID: 300, Cgroup: "/system.slice/a.service", Argv: []string{"a"}, Threads: cpus})
		}
	}
	for name, c := range map[string]struct {
		change   func(fakenode.Host)
		isolated cpuset.CPUSet
		want     string
	}{
		"all is in order":                  {},
		"a service may run anywhere":       {change: threads(map[string]string{"a": "0-15"})},
		"one is pinned to a guest's CPU":   {change: threads(map[string]string{"a": "5"}), want: "service-reaches-pool! 5"},
		"a poll thread has a CPU":          {change: threads(map[string]string{"pmd-c15": "15", "main": "0"}), isolated: cpuset.New(15)},
		"it shares that with its program":  {change: threads(map[string]string{"pmd-c15": "15", "main": "0-15"}), isolated: cpuset.New(15), want: "poll-thread-shares 15"},
		"it spins in Nova's shared set":    {change: threads(map[string]string{"pmd-c12": "12"}), want: "poll-thread-misplaced! 12"},
		"an interrupt is sent to a guest":  {change: func(h fakenode.Host) { h.AddInterrupt(8, "eth1", "5") }, want: "irq-on-pool 5"},
		"the shared set is isolated":       {isolated: cpuset.New(13, 14), want: "shared-isolated! 13-14"},
		"systemd's affinity is too wide":   {change: file("/etc/systemd/system.conf", "[Manager]\nCPUAffinity=0-3 4\n"), want: "affinity-reaches-pool! 4"},
		"it has an isolated CPU":           {change: file("/proc/cmdline", "systemd.cpu_affinity=0-3"), isolated: cpuset.New(3), want: "affinity-isolated 3"},
		"a dedicated CPU saves power":      {change: file("/sys/devices/system/cpu/cpu5/cpufreq/scaling_governor", "powersave\n"), want: "slow-governor 5"},
		"Nova leaves the host little":      {change: file("/etc/nova/nova.conf", strings.Replace(sets, "4-9", "4-11,15", 1)), want: "few-host-cpus 0-3"},
		"Nova has only the older option":   {change: file("/etc/nova/nova.conf", "[DEFAULT]\nvcpu_pin_set = 4-9,12-14\n"), want: "old-nova-option 4-9,12-14"},
		"Nova has no sets":                 {change: file("/etc/nova/nova.conf", ""), want: "guest-outside-pool! 12-14; nova-outside-pool! 0-3,6-15"},
		"a set is no list":                 {change: file("/etc/nova/nova.conf", strings.Replace(sets, "4-9", "4-9\n[DEFAULT]\nvcpu_pin_set = x\n[compute]", 1)), want: "settings?"},
		"libvirt's definitions are hidden": {change: func(h fakenode.Host) { h.Remove("/etc/libvirt") }, want: "guests?"},
		"a cgroup's processes are hidden": {
			change: func(h fakenode.Host) {
				h.Write("/sys/fs/cgroup/cgroup.controllers", "cpuset\n")
				h.Write("/sys/fs/cgroup/runtime.slice/cgroup.events", "populated 1\n")
			},
			want: "processes?",
		},
	} {
		h, _ := cleanNode(t)
		runNova(h, sets)
		if c.change != nil {
			c.change(h)
		}
		in := input(t, h.Attach(nil))
		in.Layout, in.Topology.Isolated = nil, c.isolated
		if r := audit.Check(in); summary(r) != c.want || !r.IsAsFound {
			t.Errorf("%s: %q, want %q", name, summary(r), c.want)
		}
	}
}

// A controller's sosreport has a nova.conf too.
func TestASavedHostWithoutSetsIsABreachOnlyBesideNovaCompute(t *testing.T) {
	for program, want := range map[string]string{"nova-compute": "nova-outside-pool! 0-3,15", "nova-api": "nova-outside-pool 0-3,15"} {
		h, _ := cleanNode(t)
		h.Write("/etc/nova/nova.conf", "")
		h.Spawn(fakenode.Process{PID: 400, Cgroup: "/system.slice/nova.service", Argv: []string{program}, CPUs: "0-3"})
		saved := h.Attach(nil)
		saved.Live = false
		if got := summary(audit.Check(input(t, saved))); got != want {
			t.Errorf("beside %s: %q, want %q", program, got, want)
		}
	}
}
