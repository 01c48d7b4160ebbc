package cpupool_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
)

// hybrid has the cores {0,1} {2,3} {4} {5}. CPU 5 is isolated and 6 is offline.
func hybrid(t *testing.T) *cpupool.Topology {
	return read(t, sysfs("cpu/present", "0-6", "cpu/online", "0-5", "cpu/isolated", "5\n",
		"cpu/cpu0/topology/thread_siblings_list", "0-1", "cpu/cpu2/topology/thread_siblings_list", "2-3"))
}

func TestTheFormulasEdges(t *testing.T) {
	for _, c := range []struct {
		facts          string
		options        cpupool.Options
		terms          string
		codes, mention string
	}{
		{"{platform: 0-1, default: 2-4, vm: 5}", cpupool.Options{KubeReserved: 250}, "{6 250m 3 2750m}", "", ""},
		{"{default: 2-4}", cpupool.Options{}, "{6 0 3 3}", "warning:unassigned-cpus", "CPUs 0-1,5"},
		{"{default: '0-4,6', vm: 5}", cpupool.Options{}, "{6 0 5 1}", "warning:offline-cpu", `CPUs 6 of pool "default"`},
		{"{default: 0-4, vm: 4-9}", cpupool.Options{}, "{6 0 5 1}", "error:pool-overlap error:unknown-cpu warning:offline-cpu", `"default" and "vm" both have CPUs 4`},
		{"{vm: 0-5}", cpupool.Options{}, "{6 0 0 6}", "error:no-default-pool", ""},
		{"{vm: 0-5}", cpupool.Options{AllowNoDefault: true}, "{6 0 0 6}", "", ""},
		{"{default: 0-4, vm: 5}", cpupool.Options{KubeReserved: 1500}, "{6 1500m 5 -500m}", "error:negative-reservation", "total 6 − kube-reserved 1500m − default pool 5"},
		{"{platform: 0, default: 1-4, vm: 5}", cpupool.Options{}, "{6 0 4 2}", "warning:split-core", "whole cores: 0-1."},
		{"{default: 0-5}", cpupool.Options{}, "{6 0 6 0}", "warning:isolated-in-default", "isolated CPUs 5"},
		{"{default: 0-1, caas_default: 2-4, vm: 5}", cpupool.Options{}, "{6 0 5 1}", "error:several-default-pools", ""},
	} {
		pools, _ := cpupool.ParseFacts("f", []byte(c.facts), nil)
		layout, found := cpupool.Resolve(hybrid(t), pools, c.options)
		if fmt.Sprint(layout.Reservation) != c.terms || codes(found) != c.codes || !strings.Contains(fmt.Sprint(found), c.mention) {
			t.Errorf("%s: %v, %s, %v", c.facts, layout.Reservation, codes(found), found)
		}
	}
}

func TestGuess(t *testing.T) {
	for want, topology := range map[string]*cpupool.Topology{
		"default:default:2-4 isolated:other:5 platform:platform:0-1": hybrid(t),
		"default:default:0-1":                  read(t, sysfs("cpu/online", "0-1", "cpu/cpu0/topology/thread_siblings_list", "0-1")),
		"default:default:2 isolated:other:0-1": read(t, sysfs("cpu/online", "0-2", "cpu/isolated", "0-1")),
	} {
		if got := describe(cpupool.Guess(topology)); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
