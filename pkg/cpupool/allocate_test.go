package cpupool_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"
	"pgregory.net/rapid"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/property"
)

func named(requests ...cpupool.Request) []cpupool.Request {
	for i, r := range requests {
		requests[i].Role = cpupool.RoleOf(r.Name)
	}
	return requests
}

func TestAllocate(t *testing.T) {
	// Node 0 has CPUs 0-5 and node 1 has 6-11.
	topology := read(t, fakenode.Machine{Sockets: 2, NodesPerSocket: 1, CoresPerNode: 6, Threads: 1, Isolated: "2"}.Sysfs())
	type r = cpupool.Request
	for want, requests := range map[string][]r{
		"default:default:1,3,7,9 dpdk:dpdk:5,11 exclusive:exclusive:2,8 platform:platform:0,6 vm:vm:4,10": named(
			r{Name: "exclusive", Cores: 1}, r{Name: "default", Cores: 1}, r{Name: "vm", Percent: 1}, r{Name: "platform", Cores: 1}, r{Name: "dpdk", Cores: 1}),
		"default:default:4-8 dpdk:dpdk:2 platform:platform:0-1,3 vm:vm:9-11": named(
			r{Name: "vm", Percent: 33, PerMachine: true}, r{Name: "platform", Cores: 3, PerMachine: true}, r{Name: "dpdk", Isolated: true}),
		"default:default:0-1 vm:vm:2-11": named(r{Name: "vm", Rest: true}, r{Name: "default", CPUs: cpuset.New(0, 1)}),
		"default:default:0-1":            named(r{Name: "default", CPUs: cpuset.New(0, 1)}),
	} {
		if pools, found := cpupool.Allocate(topology, requests); describe(pools) != want || len(found) > 0 {
			t.Errorf("got %s, %v\nwant %s", describe(pools), found, want)
		}
	}
	for cause, requests := range map[string][]r{
		`"vm" asks for 6 cores of NUMA node 0, which has 5 left`: named(r{Name: "vm", Cores: 6}, r{Name: "platform", Cores: 1}),
		"both ask for the rest":                                  named(r{Name: "a", Rest: true}, r{Name: "b", Rest: true}),
		"isolates none that is free":                             named(r{Name: "a", Isolated: true}, r{Name: "b", Isolated: true}),
	} {
		if _, found := cpupool.Allocate(topology, requests); !strings.Contains(fmt.Sprint(found.Errors()), cause) {
			t.Errorf("got %v, want %q", found, cause)
		}
	}
}

// allocatesWell reports whether the requests that it drew fitted the machine.
func allocatesWell(t *rapid.T, topology *cpupool.Topology) bool {
	requests := []cpupool.Request{}
	for _, name := range []string{"dpdk", "platform", "vm", "vm-shared", "default", "exclusive"} {
		r := cpupool.Request{Name: name, Role: cpupool.RoleOf(name), PerMachine: rapid.Bool().Draw(t, "per machine")}
		switch rapid.IntRange(0, 3).Draw(t, "way") {
		case 0:
			r.Cores = rapid.IntRange(1, 2).Draw(t, "cores")
		case 1:
			r.Percent = rapid.IntRange(1, 30).Draw(t, "percent")
		default:
			r.Isolated = name == "dpdk" && !topology.Isolated.IsEmpty()
			if !r.Isolated {
				continue
			}
		}
		requests = append(requests, r)
	}
	pools, faults := cpupool.Allocate(topology, requests)
	if len(faults) > 0 || len(requests) == 0 {
		return false
	}
	if again, _ := cpupool.Allocate(topology, rapid.Permutation(requests).Draw(t, "order")); describe(again) != describe(pools) {
		t.Fatalf("the order of the requests matters: %s, then %s", describe(pools), describe(again))
	}
	covered := cpuset.New()
	for _, pool := range pools {
		if !covered.Intersection(pool.CPUs).IsEmpty() {
			t.Fatalf("pools overlap: %s", describe(pools))
		}
		covered = covered.Union(pool.CPUs)
		for _, core := range topology.Cores {
			if part := core.CPUs.Intersection(pool.CPUs); !part.IsEmpty() && !part.Equals(core.CPUs) {
				t.Fatalf("core %s is split: %s", core.CPUs, describe(pools))
			}
		}
	}
	if !covered.Equals(topology.Online) {
		t.Fatalf("the pools cover %s of %s", covered, topology.Online)
	}
	defaultPool := pools.CPUs(cpupool.RoleDefault)
	kubeReserved := cpupool.Millicores(rapid.IntRange(0, (topology.Online.Size()-defaultPool.Size())*1000).Draw(t, "kube-reserved"))
	layout, found := cpupool.Resolve(topology, pools, cpupool.Options{KubeReserved: kubeReserved, AllowNoDefault: true})
	file, err := kubeletcfg.Edit([]byte(kubeletcfg.Header),
		kubeletcfg.Assignment{Key: kubeletcfg.SystemReservedCPU, Value: layout.Reservation.SystemReserved.String()},
		kubeletcfg.Assignment{Key: kubeletcfg.KubeReservedCPU, Value: kubeReserved.String()})
	config, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: file}})
	if got := config.CPU().Allocatable(topology.Online); err != nil || len(found.Errors()) > 0 || got != cpupool.Count(defaultPool) {
		t.Fatalf("allocatable is %s for the default pool %s: %v, %v", got, defaultPool, found, err)
	}
	return true
}

func checkAllocation(t *testing.T, machine func(*rapid.T) *cpupool.Topology) {
	fitted := 0
	property.Check(t, func(t *rapid.T) {
		if allocatesWell(t, machine(t)) {
			fitted++
		}
	})
	if fitted < 20 {
		t.Errorf("only %d of the draws fitted their machine", fitted)
	}
}

func TestAllocationOnGeneratedMachines(t *testing.T) {
	checkAllocation(t, func(r *rapid.T) *cpupool.Topology {
		files := fakenode.Machine{
			Sockets: rapid.IntRange(1, 4).Draw(r, "sockets"), NodesPerSocket: rapid.IntRange(1, 2).Draw(r, "nodes"),
			CoresPerNode: rapid.IntRange(4, 12).Draw(r, "cores"), Threads: rapid.SampledFrom([]int{1, 2, 4}).Draw(r, "threads"),
			Adjacent: rapid.Bool().Draw(r, "adjacent"), Isolated: rapid.SampledFrom([]string{"", "1", "2-3"}).Draw(r, "isolated"),
		}.Sysfs()
		online := files["sys/devices/system/cpu/online"]
		online.Data = fmt.Appendf(online.Data, ",^%d", rapid.IntRange(0, 40).Draw(r, "offline"))
		return read(t, files)
	})
}

func TestAllocationOnRealMachines(t *testing.T) {
	eachRealMachine(t, func(t *testing.T, _ string, topology *cpupool.Topology) {
		checkAllocation(t, func(*rapid.T) *cpupool.Topology { return topology })
	})
}
