package layout_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// imported gives each pool's CPUs, and how a config asks for them.
func imported(f layout.Found) string {
	var pools []string
	for _, pool := range f.Import().Pools {
		how := ""
		switch {
		case pool.PerMachine:
			how = fmt.Sprintf("(%d in all)", pool.Cores)
		case pool.Cores > 0:
			how = fmt.Sprintf("(%d each)", pool.Cores)
		}
		pools = append(pools, pool.Name+"="+pool.CPUs+how)
	}
	return strings.Join(append(pools, f.Conflicts...), " ")
}

func TestFind(t *testing.T) {
	// Node 0 has CPUs 0-3 and 8-11.
	machine := fakenode.Machine{Sockets: 2, NodesPerSocket: 1, CoresPerNode: 4, Threads: 2}
	const nova = "vm=2,6,10,14 vm-shared=7,15"
	const novas = "vm=2,6,10,14(1 each) vm-shared=7,15(1 in all) "
	for name, c := range map[string]struct {
		holdings, isolated string
		kubelet            kubeletcfg.CPU
		want               string
	}{
		"nothing":                      {want: "default=0-15"},
		"a reserved list":              {kubelet: kubeletcfg.CPU{Reserved: layout.CPUs("3-4,11-12")}, want: "platform=3-4,11-12(1 each) default=0-2,5-10,13-15"},
		"an amount":                    {kubelet: kubeletcfg.CPU{SystemReserved: 1500, KubeReserved: 500}, want: "platform=0,8(1 in all) default=1-7,9-15"},
		"one that splits a core":       {kubelet: kubeletcfg.CPU{SystemReserved: 3000}, want: "platform=0-1,8 default=2-7,9-15"},
		"a fraction":                   {kubelet: kubeletcfg.CPU{KubeReserved: 500}, want: "platform=0,8(1 in all) default=1-7,9-15"},
		"Nova alone":                   {holdings: nova, want: novas + "default=0-1,3-5,8-9,11-13"},
		"an amount that covers it":     {holdings: nova, kubelet: kubeletcfg.CPU{SystemReserved: 8000}, want: novas + "platform=0,8(1 in all) default=1,3-5,9,11-13"},
		"one for the host alone":       {holdings: nova, kubelet: kubeletcfg.CPU{SystemReserved: 1000}, want: novas + "platform=0,8(1 in all) default=1,3-5,9,11-13"},
		"one of two cores":             {holdings: "vm=2-3,10-11", kubelet: kubeletcfg.CPU{SystemReserved: 8000}, want: "vm=2-3,10-11(2 in all) platform=0-1,8-9(2 in all) default=4-7,12-15"},
		"systemd says where it is":     {holdings: nova + " platform=4,12", want: novas + "platform=4,12(1 in all) default=0-1,3,5,8-9,11,13"},
		"pods are confined":            {holdings: nova + " default=0-1,8-9", want: novas + "platform=3-5,11-13(3 in all) default=0-1,8-9"},
		"a poll thread":                {holdings: "dpdk=3", want: "dpdk=3 default=0-2,4-15"},
		"its sibling is kept free":     {holdings: "dpdk=3", isolated: "3,5,11,13", want: "dpdk=3,11(1 in all) isolated=5,13(1 in all) default=0-2,4,6-10,12,14-15"},
		"it spins in a set of Nova's":  {holdings: "dpdk=2,10 vm=2-3,10-11", want: "dpdk=2,10(1 in all) vm=3,11(1 in all) default=0-1,4-9,12-15 CPUs 2,10 are both in vm and among dpdk"},
		"isolated CPUs that pods have": {isolated: "3,11", kubelet: kubeletcfg.CPU{Reserved: layout.CPUs("0,8")}, want: "platform=0,8(1 in all) default=1-7,9-15"},
	} {
		machine.Isolated = c.isolated
		topology, err := cpupool.ReadTopology(machine.Sysfs())
		if err != nil {
			t.Fatal(err)
		}
		var survey layout.Survey
		for holding := range strings.FieldsSeq(c.holdings) {
			role, cpus, _ := strings.Cut(holding, "=")
			survey.Holdings = append(survey.Holdings, layout.Holding{Role: cpupool.Role(role), CPUs: layout.CPUs(cpus), Source: role})
		}
		if got := imported(layout.Find(topology, nil, survey, c.kubelet)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}
