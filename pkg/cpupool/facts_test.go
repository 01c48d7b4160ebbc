package cpupool_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/finding"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func TestParseList(t *testing.T) {
	for list, want := range map[string]string{
		"": "", "0-3,8\n": "0-3,8", " 0 - 3 , 8 ": "0-3,8", "0 1 2": "0-2", "^2,0-3": "0-1,3", "0-9,^ 2-4,3": "0-1,5-9",
		"3,1,1,": "1,3", "08-010": "8-10", "8191": "8191", "0,\u00a01": "0-1",
	} {
		if got, err := cpupool.ParseList(list); err != nil || got.String() != want {
			t.Errorf("%q gives %q, %v; want %q", list, got, err, want)
		}
	}
	for list, cause := range map[string]string{
		"3-1": "backwards", "-1": "not a CPU id", "1-": "not a CPU id", "1.0": "not a CPU id", "0-7:2": "not a CPU id", "+1": "not a CPU id",
		"0–3": "not a CPU id", "8192": "limit", "0-5000000": "limit", strings.Repeat("9", 30): "limit",
	} {
		if _, err := cpupool.ParseList(list); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %v; want %q", list, err, cause)
		}
	}
}

func FuzzParseList(f *testing.F) {
	f.Add("0-3, 8, ^2")
	f.Add("0-3,8")
	f.Fuzz(func(t *testing.T, list string) {
		if plain, err := cpupool.ParsePlainList(list); err == nil {
			loose, looseErr := cpupool.ParseList(list)
			kubelets, kubeletsErr := cpuset.Parse(list)
			if looseErr != nil || kubeletsErr != nil || !plain.Equals(loose) || !plain.Equals(kubelets) {
				t.Errorf("%q is %q when plain, %q (%v) when loose, and %q (%v) for kubelet", list, plain, loose, looseErr, kubelets, kubeletsErr)
			}
		}
		if cpus, err := cpupool.ParseList(list); err == nil {
			if again, err := cpupool.ParseList(cpus.String()); err != nil || !again.Equals(cpus) {
				t.Errorf("%q printed as %q, which gives %q, %v", list, cpus, again, err)
			}
		}
	})
}

func TestParseMillicores(t *testing.T) {
	for text, want := range map[string]cpupool.Millicores{"2": 2000, "500m": 500, "1.5": 1500, "0.0001": 1, "0": 0, "1e1": 10_000} {
		if got, err := cpupool.ParseMillicores(text); got != want || err != nil {
			t.Errorf("%q gives %d, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "m", "-1", "abc", "1,5", "500M", "1e999999999", "1Gi"} {
		if got, err := cpupool.ParseMillicores(text); err == nil {
			t.Errorf("%q gives %d", text, got)
		}
	}
}

func describe(pools cpupool.Pools) string {
	var parts []string
	for _, pool := range pools {
		parts = append(parts, fmt.Sprintf("%s:%s:%s", pool.Name, pool.Role, pool.CPUs))
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

const recFact = `{
  "platform": {"set": [0, 8], "list": "0,8"},
  "caas_default": {"set": [1, 2, 9, 10], "list": "1-2,9-10"}
}
`

var sameFacts = map[string]string{
	"REC":           recFact,
	"sloppy REC":    "{\n\t\" Platform \": {\"SET\": [\"0\", \" 8\"], \"List\": \" 0, 8 \"},\n\t\"CAAS_DEFAULT\": {\"list\": \"1 - 2,9-10\", \"set\": null},\n}\n",
	"short JSON":    `{"platform": "0,8", "caas_default": [1, 2, "9-10"]}` + "\n",
	"short YAML":    "---\n# Ours.\nplatform: 0,8   \ncaas_default: 1-10,^3-8\n...\n",
	"setup":         `{"ansible_facts": {"ansible_local": {"cpu_allocation": ` + recFact + `}}, "changed": false}`,
	"setup, ad hoc": "[WARNING]: No inventory: using localhost\nlocalhost | SUCCESS => {\"ansible_facts\": {\"ansible_local\": {\"cpu_allocation\": " + recFact + "}}}\n",
}

func TestFactsAsPeopleSaveThem(t *testing.T) {
	topology := read(t, fakenode.R.Sysfs())
	for name, text := range sameFacts {
		for how, save := range fakenode.Saves() {
			pools, found := cpupool.ParseFacts("f", []byte(save(text)), topology)
			if got := describe(pools); len(found) > 0 || got != "caas_default:default:1-2,9-10 platform:platform:0,8" {
				t.Errorf("%s, %s: %s, %v", name, how, got, found)
			}
		}
	}
}

func TestRoles(t *testing.T) {
	pools, _ := cpupool.ParseFacts("f", []byte("{ovs_dpdk: 0, vm: 1, VM_shared: 2, caas_exclusive: 3, caas_shared: 4, Mine: 5, x: {cpus: 6, role: VM}}"), nil)
	if got, want := describe(pools), "Mine:other:5 caas_exclusive:exclusive:3 caas_shared:shared:4 ovs_dpdk:dpdk:0 vm:vm:1 vm_shared:vm-shared:2 x:vm:6"; got != want {
		t.Errorf("got %s", got)
	}
	pools, _ = cpupool.ParseFacts("f", []byte("pools: {exclusive1: {cpus: '2,3'}, sharedpool: {cpus: 1}, rest: {cpus: 0}}"), read(t, fakenode.R.Sysfs()))
	if got, want := describe(pools), "exclusive1:exclusive:2-3,10-11 rest:default:0 sharedpool:shared:1"; got != want {
		t.Errorf("got %s", got)
	}
}

func TestBadFacts(t *testing.T) {
	var many string
	for i := range 65 {
		many += fmt.Sprintf("p%d: 0\n", i)
	}
	for text, causes := range map[string][]string{
		"":                                  {"the file is empty"},
		"[0, 1]":                            {"holds no pools"},
		"{}":                                {"holds no pools"},
		`{"vm": {"set": [0`:                 {"not valid YAML or JSON"},
		"a: 0\n---\nb: 1":                   {"line 3: a second document"},
		`{"ansible_facts": {}}`:             {"lack ansible_local.cpu_allocation"},
		"a | SUCCESS => {}\nb | SUCCESS =>": {"more than one host"},
		many:                                {"limit of 64"},
		`{"vm": {"set": [0], "list": "1"}}`: {`pool "vm": "set" has CPUs [0] but "list" has [1]`},
		"vm: 0\nVM: 1\n\"a\\eb\": 2\nx: {}\ny: [[1]]\nz: 1-": {
			`line 2: pool "VM" is given twice`, `line 3: the pool name "a\x1bb"`, `line 4: pool "x" needs its CPUs`, `line 5: pool "y"`, `line 6: pool "z": "1-"`,
		},
	} {
		_, found := cpupool.ParseFacts("pools.json", []byte(text), nil)
		if len(found.Errors()) != len(causes) {
			t.Errorf("%.40q gives %v", text, found)
			continue
		}
		for i, cause := range causes {
			if f := found[i]; !strings.HasPrefix(f.Message, "pools.json: ") || !strings.Contains(f.Message, cause) || f.Remedy == "" {
				t.Errorf("%.40q gives %v; want %q", text, f, cause)
			}
		}
	}
}

func codes(found finding.List) string {
	var all []string
	for _, f := range found {
		all = append(all, string(f.Severity)+":"+f.Code)
	}
	return strings.Join(slices.Compact(all), " ")
}

func TestRealPoolConfigs(t *testing.T) {
	topology := read(t, fakenode.Machine{Sockets: 2, NodesPerSocket: 1, CoresPerNode: 20, Threads: 1}.Sysfs())
	for name, want := range map[string]string{
		"poolconfig-crlf-overlap.yaml":  "error:pool-overlap warning:unassigned-cpus",
		"poolconfig-dpdk.yaml":          "warning:unassigned-cpus error:no-default-pool",
		"poolconfig-multithreaded.yaml": "",
	} {
		data, _ := os.ReadFile(tools.Corpus(t, "pools", name))
		pools, faults := cpupool.ParseFacts(name, data, topology)
		if _, found := cpupool.Resolve(topology, pools, cpupool.Options{}); len(pools) != 3 || len(faults) > 0 || codes(found) != want {
			t.Errorf("%s: %s, %v, %v", name, describe(pools), faults, found)
		}
	}
}

func FuzzParseFacts(f *testing.F) {
	for _, text := range sameFacts {
		f.Add([]byte(text))
	}
	topology := read(f, fakenode.R.Sysfs())
	f.Fuzz(func(t *testing.T, data []byte) {
		pools, faults := cpupool.ParseFacts("f", data, topology)
		if len(pools) == 0 && len(faults) == 0 {
			t.Error("neither pools nor a reason")
		}
		layout, found := cpupool.Resolve(topology, pools, cpupool.Options{})
		if len(found.Errors()) > 0 {
			return
		}
		if r := layout.Reservation; r.DefaultPool <= 0 || r.SystemReserved < 0 || r.SystemReserved+r.KubeReserved+r.DefaultPool != r.Total {
			t.Errorf("accepted the sums %+v", r)
		}
		free := topology.Online
		for _, pool := range layout.Pools {
			if !pool.CPUs.IsSubsetOf(free) {
				t.Errorf("pool %q has CPUs %s, and only %s were left", pool.Name, pool.CPUs, free)
			}
			free = free.Difference(pool.CPUs)
		}
	})
}

func TestFactsInAnyJSON(t *testing.T) {
	const fact = "\t{\"platform\"\n:\t{\"a | SUCCESS => b\": \"\\/\\ud83d\\ude00\x7f\u0085\", \"list\": \"0\\u002d1\"}}"
	for _, text := range []string{fact, "node-1 | SUCCESS => " + fact} {
		pools, found := cpupool.ParseFacts("fact", []byte(text), nil)
		if len(found) > 0 || len(pools) != 1 || pools[0].CPUs.String() != "0-1" {
			t.Errorf("%q: got %v, %v", text, pools, found)
		}
	}
}
