package ram_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/fstest"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
)

func TestCells(t *testing.T) {
	nodes := map[int]ram.Bytes{0: 64 * ram.GiB, 1: 64 * ram.GiB}
	for name, c := range map[string]struct {
		pods    ram.Bytes
		podCPUs map[int]int
		want    string
	}{
		"pods are where their CPUs are": {24 * ram.GiB, map[int]int{0: 6, 1: 2}, "[{0 4Gi 18Gi 42Gi} {1 4Gi 6Gi 54Gi}]"},
		"and elsewhere if that is full": {70 * ram.GiB, map[int]int{0: 6}, "[{0 4Gi 60Gi 0} {1 4Gi 10Gi 50Gi}]"},
		"or if that has no memory":      {24 * ram.GiB, map[int]int{2: 6}, "[{0 4Gi 12Gi 48Gi} {1 4Gi 12Gi 48Gi}]"},
	} {
		split := ram.Split{Total: 128 * ram.GiB, Default: c.pods, VM: 120*ram.GiB - c.pods}
		if got := fmt.Sprint(split.Cells(nodes, c.podCPUs)); got != c.want {
			t.Errorf("%s: got %s, want %s", name, got, c.want)
		}
	}
}

func TestCellsAddUp(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		nodes, podCPUs := ram.ByNode{}, map[int]int{}
		for node := range 2 + random.IntN(7) {
			nodes[node], podCPUs[node] = ram.Bytes(1+random.Int64N(1<<26))*4*ram.KiB, max(0, random.IntN(40)-20)
		}
		mebibytes := int64(nodes.Total() / ram.MiB)
		pods := random.Int64N(mebibytes)
		split := ram.Split{Total: nodes.Total(), Default: ram.Bytes(pods) * ram.MiB, VM: ram.Bytes(random.Int64N(mebibytes-pods)) * ram.MiB}
		var forGuests ram.Bytes
		for _, c := range split.Cells(nodes, podCPUs) {
			forGuests += c.VM
			if min(c.Platform, c.Default, c.VM) < 0 || c.Platform+c.Default+c.VM != nodes[c.Node] {
				t.Fatalf("%+v on %v gives %+v", split, nodes, c)
			}
		}
		// Each share is rounded to a MiB on each node.
		if extra := forGuests - split.VM; extra < 0 || extra > 2*ram.Bytes(len(nodes))*ram.MiB {
			t.Fatalf("%+v on %v leaves guests %s", split, nodes, forGuests)
		}
	}
}

func TestOnlyRAMIsSplit(t *testing.T) {
	const nodes = "sys/devices/system/node/"
	files := fstest.MapFS{"proc/meminfo": {Data: fmt.Appendf(nil, "MemTotal: %d kB\n", 192<<20)}}
	for node, cpus := range []string{"0-3", "", ""} {
		files[fmt.Sprint(nodes, "node", node, "/meminfo")] = &fstest.MapFile{Data: fmt.Appendf(nil, "Node %d MemTotal: %d kB\n", node, 64<<20)}
		files[fmt.Sprint(nodes, "node", node, "/cpulist")] = &fstest.MapFile{Data: []byte(cpus + "\n")}
	}
	// Nova has switched this node's CPUs off.
	files[nodes+"node1/cpu4"] = &fstest.MapFile{}

	request := ram.Request{Platform: ram.Share{IsGiven: true, Size: 8 * ram.GiB}, Default: ram.Share{IsGiven: true, Percent: 25}, VM: ram.Share{IsGiven: true, IsRest: true}}
	split, found := request.Resolve(ram.Read(files), []int{0, 1}, true)
	got := fmt.Sprint(split.Platform(), split.Default, split.VM, split.Withheld(), split.Nova().ReservedMB, found)
	if want := "8Gi 32Gi 88Gi 160Gi 106496 []"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	derived, err := ram.Derive(split, ram.Sizes{Pods: 4, Guests: 4}, ram.Demand{Least: ram.GiB, Withheld: ram.GiB}, nil)
	if err != nil || derived.Default+derived.VM > 127*ram.GiB || derived.VM < 60*ram.GiB {
		t.Errorf("the agent's own split is %+v: %v", derived, err)
	}
}
