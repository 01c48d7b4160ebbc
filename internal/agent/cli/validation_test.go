package cli_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/cli"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/property"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func loaderFor(t *testing.T, root, text string) *config.Loader {
	t.Helper()
	path := filepath.Join(t.TempDir(), "config.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return &config.Loader{Host: host.Saved(root), Path: path}
}

func codes(result cli.Validation) string {
	var names []string
	for _, f := range result.Findings {
		names = append(names, fmt.Sprint(f.Severity, " ", f.Code))
	}
	return strings.Join(names, ", ")
}

func TestANodeRefusesWithTheSameCode(t *testing.T) {
	node := fakenode.NewHost(t, fakenode.R)
	if err := os.CopyFS(filepath.Join(node.Root, "etc/ansible"), os.DirFS(tools.Repo(t, "examples/host/etc/ansible"))); err != nil {
		t.Fatal(err)
	}
	node.SetRAM(fakenode.RAM{Total: 64 * ram.GiB})
	node.Write("/sys/fs/cgroup/cgroup.controllers", "cpuset")
	const pools, worker = "pools: {platform: {cores: 1}}\n", "role: worker\nkubelet:\n  common: "
	for text, code := range map[string]string{
		"\n":                                                     "settings-invalid",
		"pools: {a: {cores: 1, role: guests}}":                   "settings-invalid",
		"pools: {vm: {percent: 101}}":                            "settings-invalid",
		"novaRestart: auto\nnova: false":                         "settings-invalid",
		"pools: {platform: 0-1, default: 1-3}":                   "pool-overlap",
		"pools: {vm: rest, default: rest}":                       "pool-request",
		"pools: {vm: isolated, dpdk: isolated}":                  "pool-request",
		"pools: {VM: 0-1, vm: 2-3, default: rest}":               "pool-request",
		"pools: {platform: {cores: 1}, default: {percent: 100}}": "pool-request",
		"pools: {platform: 0-1, vm: 2-3}":                        "no-default-pool",
		"pools: {platform: {cores: 1}, vm: rest}":                "no-default-pool",
		"pools: {vm: {percent: 100}}":                            "no-default-pool",
		pools + "roles: {default: other}":                        "no-default-pool",
		pools + "defaultPool: pods":                              "no-default-pool",
		"pools: {default: 0-1, caas_default: 2-3}":               "several-default-pools",
		"pools: {platform: 0, default: rest}\nkubeReserved: 2":   "negative-reservation",
		pools + "profile: compute":                               "profile-unknown",

		"memory: {platform: 60%, default: 50%, vm: 1Gi}":                     "memory-split",
		"memory: {platform: 8Gi, default: 50%, vm: 50%}":                     "memory-split",
		"memory: {platform: 8Gi, default: 0, vm: rest}":                      "memory-split",
		"memory: {platform: 50%, default: rest, vm: 50%}":                    "memory-split",
		"memory: {platform: 8Gi, default: rest}\npools: {vm: {cores: 1}}":    "memory-split",
		"reserve: strict\nkubeletVersion: 1.31":                              "strict-unsupported",
		"reserve: strict\npools: {exclusive: {cores: 1}}":                    "strict-fences-pool",
		"fence: pods\nallowNoDefaultPool: true\npools: {platform: rest}":     "fence-conflict",
		"fence: pods\n" + worker + "{cgroupDriver: systemd, cgroupRoot: /k}": "fence-unsupported",

		"role: worker":                        "template-missing",
		worker + "{maxpods: 5}":               "template-invalid",
		worker + "{cpuManagerPolicy: Static}": "config-rejected",
		"reserve: count\n" + worker + "{cpuManagerPolicy: static}":                     "static-policy",
		worker + "{reservedSystemCPUs: '0'}":                                           "reserved-cpus-set",
		pools + "reserve: cpuset\n" + worker + "{systemReservedCgroup: /system.slice}": "reserved-cgroup",
	} {
		if got := cli.Validate(loaderFor(t, t.TempDir(), text)); got.Valid || codes(got) != "error "+code {
			t.Errorf("%q: want only the error %s, and got %v", text, code, got.Findings)
		}
		if strings.Contains(text, "pools:") && !strings.Contains(text, "facts:") {
			text += "\nfacts: off"
		}
		if got := agent.New(loaderFor(t, node.Root, text), nil).Plan(t.Context()).Findings; !got.Errors().Has(code) {
			t.Errorf("%q: the node does not find %s, but %v", text, code, got)
		}
	}
}

func TestWhatSomeNodeAccepts(t *testing.T) {
	const worker = "role: worker\nkubelet:\n  common: "
	for text, want := range map[string]string{
		"{}":                              "",
		"pools: {default: 4000-8191}":     "",
		"pools: {platform: {cores: 500}}": "",
		"pools: {dpdk: isolated}\nkubeReserved: 30":                                           "",
		"pools: {vm: {cores: 1}}\ndefaultPool: default":                                       "",
		"pools: {vm: rest}\nallowNoDefaultPool: true":                                         "",
		"pools: {vm: {percent: 70}, default: {percent: 60}}":                                  "warning pool-request",
		"memory: {platform: 33.3%, default: 33.3%, vm: 33.4%}":                                "",
		"memory: {platform: 8Gi, default: 900Ti, vm: 0}\npools: {vm: {cores: 1}}":             "",
		"memory: {platform: 8Gi, default: rest}\npools: {default: 0-3, vm: rest}":             "warning memory-split",
		"reserve: strict\n" + worker + "{cpuManagerPolicyOptions: {full-pcpus-only: 'true'}}": "",
		"reserve: cpuset\n" + worker + "{systemReservedCgroup: /system.slice}":                "warning reserved-cgroup",
		"fence: pods\n" + worker + "{cgroupDriver: cgroupfs}":                                 "",
		worker + "{systemReserved: {cpu: lots}}":                                              "",
		worker + "{}\n  worker: {maxPods: 5}\n  master: {maxpods: 5}":                         "",
	} {
		if got := cli.Validate(loaderFor(t, t.TempDir(), text)); !got.Valid || codes(got) != want {
			t.Errorf("%q: want %q, and got %v", text, want, got.Findings)
		}
	}
}

func TestEachProfileAndRoleIsChecked(t *testing.T) {
	const profile = "profiles:\n  a: {nodeLabels: {x: '1'}, pools: {vm: {cores: 1}}}\n"
	for text, want := range map[string]string{
		profile + "memory: {platform: 8Gi, default: rest}":                      "error memory-split",
		profile + "  b: {nodeLabels: {x: '1', z: '2'}, pools: {default: rest}}": "error several-profiles",
		profile + "  b: {nodeLabels: {z: '2'}, pools: {default: rest}}":         "",
		"kubelet: {master: {maxpods: 5}}":                                       "error template-invalid",
		"kubelet: {common: {maxpods: 5}}":                                       "error template-invalid",
	} {
		if got := cli.Validate(loaderFor(t, t.TempDir(), text)); codes(got) != want {
			t.Errorf("%q: want %q, and got %v", text, want, got.Findings)
		}
	}
}

func TestNoMachineAcceptsWhatIsRejected(t *testing.T) {
	var machines []*cpupool.Topology
	for _, m := range []fakenode.Machine{
		{Sockets: 1, NodesPerSocket: 1, CoresPerNode: 2, Threads: 1}, fakenode.R, {Sockets: 2, NodesPerSocket: 1, CoresPerNode: 16, Threads: 2},
	} {
		plain, err := cpupool.ReadTopology(m.Sysfs())
		if err != nil {
			t.Fatal(err)
		}
		isolating := *plain
		isolating.Isolated = plain.Cores[1].CPUs
		machines = append(machines, plain, &isolating)
	}
	names := rapid.SampledFrom([]string{"default", "caas_default", "platform", "vm", "dpdk", "pods"})
	sizes := rapid.SampledFrom([]string{"rest", "isolated", "0", "1", "0-3", "4-7", "{cores: 1}", "{cores: 2, per: machine}", "{percent: 60}", "{percent: 100}"})
	extras := rapid.SampledFrom([]string{
		"kubeReserved: 2", "defaultPool: pods", "allowNoDefaultPool: true", "roles: {pods: default}", "memory: {platform: 10%, default: rest}",
	})
	rejected := 0
	property.Check(t, func(rt *rapid.T) {
		text := "pools:\n"
		for _, name := range rapid.SliceOfNDistinct(names, 1, 4, rapid.ID).Draw(rt, "names") {
			text += "  " + name + ": " + sizes.Draw(rt, name) + "\n"
		}
		loader := loaderFor(t, t.TempDir(), text+strings.Join(rapid.SliceOfNDistinct(extras, 0, 2, rapid.ID).Draw(rt, "extras"), "\n"))
		result := cli.Validate(loader)
		if result.Valid {
			return
		}
		rejected++
		settings, err := loader.Load()
		if err != nil {
			rt.Fatal(err)
		}
		for _, machine := range machines {
			node := &layout.Input{Settings: settings, Topology: machine, RAM: ram.Machine{Total: 64 * ram.GiB}, CallsForSplit: func() bool { return false }}
			node.Found, node.Uses = func() layout.Found { return layout.Found{} }, func() []layout.Use { return nil }
			if len(layout.Choose(node).Findings.Errors()) == 0 {
				rt.Fatalf("a machine with CPUs %s accepts what got %v", machine.Online, result.Findings)
			}
		}
	})
	if rejected < 20 {
		t.Errorf("only %d configs were rejected", rejected)
	}
}
