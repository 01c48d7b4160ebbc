package ram_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

func TestParseShare(t *testing.T) {
	for text, want := range map[string]ram.Share{
		"24Gi": {Size: 24 * ram.GiB}, "24 GiB": {Size: 24 * ram.GiB}, "24gi": {Size: 24 * ram.GiB}, "1.5Ti": {Size: 1536 * ram.GiB},
		"24G": {Size: 24e9}, "24 GB": {Size: 24e9}, "500M": {Size: 500e6}, "500 mb": {Size: 500e6}, "2048Ki": {Size: 2 * ram.MiB},
		"0": {}, "10%": {Percent: 10}, "12.5 %": {Percent: 12.5}, "Rest": {IsRest: true},
	} {
		want.IsGiven = true
		if got, err := ram.ParseShare(text); got != want || err != nil {
			t.Errorf("%q gives %+v, %v; want %+v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"24": "as in 24Gi or 24Mi", "24m": "write 24Mi", "24Ki": "less than 1Mi", "24 B": "not a unit", "24 gigs": "not a unit", "101%": "0% to 100%",
		"-1Gi": "want a size", "1e999999999": "want a size", "24,5Gi": "want a size", "999999999999999Ti": "limit",
	} {
		if _, err := ram.ParseShare(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v, want %q", text, err, want)
		}
	}
}

func share(t *testing.T, text string) ram.Share {
	t.Helper()
	if text == "" {
		return ram.Share{}
	}
	s, err := ram.ParseShare(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// large has 256 GiB, of which 64 GiB are huge pages.
var large = ram.Machine{
	Total: 256 * ram.GiB, Nodes: map[int]ram.Bytes{0: 128 * ram.GiB, 1: 128 * ram.GiB},
	Pages: nodeapi.HugePages{{Node: 0, SizeKiB: 1 << 20}: 32, {Node: 1, SizeKiB: 1 << 20}: 32},
}

func TestResolve(t *testing.T) {
	request := ram.Request{Platform: share(t, "8Gi"), Default: share(t, "12.5%"), VM: share(t, "rest"), Pages: []ram.PageRequest{{Size: ram.GiB, PerNode: 2}}}
	// Node 2 has CPUs, and no memory.
	s, found := request.Resolve(large, []int{0, 1, 2}, true)
	if s.Default != 24*ram.GiB || s.VM != 160*ram.GiB || s.Withheld() != 168*ram.GiB || len(found) > 0 {
		t.Errorf("the split is %+v, with %v", s, found)
	}
	if want := (nodeapi.NovaMemory{ReservedMB: 36 << 10, ReservedPages: "node:0,size:1048576,count:2 node:1,size:1048576,count:2"}); s.Nova() != want {
		t.Errorf("Nova gets %+v", s.Nova())
	}
}

func TestASplitThatDoesNotAddUp(t *testing.T) {
	for _, c := range []struct {
		platform, pods, vm string
		pages              int64
		code, text         string
	}{
		{"8Gi", "24Gi", "200Gi", 0, "memory-split", "platform 8Gi + default 24Gi + vm 200Gi = 232Gi, and the machine has 192Gi (256Gi less 64Gi of huge pages)"},
		{"60%", "rest", "50%", 0, "memory-split", "Take 19660Mi"},
		{"50%", "rest", "50%", 0, "memory-split", "leaves pods nothing"},
		{"8Gi", "rest", "", 0, "memory-split", "gives its guests nothing"},
		{"8Gi", "rest", "0", 32, "memory-split", "gives its guests nothing"},
		{"8Gi", "24Gi", "rest", 33, "memory-split", "33 pages of 1Gi on NUMA node 1, which has 32"},
		{"8Gi", "24Gi", "100Gi", 0, "memory-unassigned", "keeps 60Gi more"},
	} {
		request := ram.Request{Platform: share(t, c.platform), Default: share(t, c.pods), VM: share(t, c.vm), Pages: []ram.PageRequest{{Size: ram.GiB, PerNode: c.pages}}}
		if _, found := request.Resolve(large, []int{0, 1}, true); !found.Has(c.code) || !strings.Contains(fmt.Sprint(found), c.text) {
			t.Errorf("%+v gives %v", c, found)
		}
	}
}

func TestNothingIsPromisedTwice(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	upTo := func(most ram.Bytes) ram.Bytes { return ram.Bytes(random.Int64N(int64(most))) }
	for range 2000 {
		m := large
		m.Total -= upTo(8*ram.GiB) / ram.KiB * ram.KiB
		resolve := func() ram.Split {
			shares := []ram.Share{{IsGiven: true, Size: ram.GiB + upTo(90*ram.GiB)}, {IsGiven: true, Percent: 1 + 45*random.Float64()}, {IsGiven: true, IsRest: true}}
			random.Shuffle(3, func(i, j int) { shares[i], shares[j] = shares[j], shares[i] })
			request := ram.Request{Platform: shares[0], Default: shares[1], VM: shares[2], Pages: []ram.PageRequest{{Size: ram.GiB, PerNode: random.Int64N(33)}}}
			s, found := request.Resolve(m, []int{0, 1}, true)
			if len(found) > 0 {
				t.Fatalf("%+v gives %v", request, found)
			}
			return s
		}
		s, other := resolve(), resolve()
		// These are kubelet's and Placement's own sums.
		pods, nova := m.Total-64*ram.GiB-s.Withheld(), (m.Total/ram.MiB-ram.Bytes(s.Nova().ReservedMB))*ram.MiB
		if pods+nova+s.Platform()+ram.Sum(ram.Pages(s.KeptPages)) != m.Total || s.Under(s.Nova()) != s {
			t.Fatalf("%+v gives pods %s and Nova %s", s, pods, nova)
		}
		if both := s.Common(other); both.Nova().ReservedMB < max(s.Nova().ReservedMB, other.Nova().ReservedMB) || both.Common(s) != both {
			t.Fatalf("%+v is not within %+v and %+v", both, s, other)
		}
		sizes, sum := map[int]ram.Bytes{0: ram.GiB + upTo(ram.GiB<<8), 1: upTo(ram.GiB << 8), 3: upTo(ram.MiB)}, ram.Bytes(0)
		amount := upTo(sizes[0] + sizes[1] - ram.GiB/2)
		for node, part := range ram.Spread(amount, sizes) {
			if sum += part; part <= 0 || part > sizes[node] {
				t.Fatalf("of %d, node %d of %v gets %d", amount, node, sizes, part)
			}
		}
		if sum != amount {
			t.Fatalf("%d was spread as %d", amount, sum)
		}
	}
}

func TestRead(t *testing.T) {
	files := fstest.MapFS{}
	put := func(name, text string) { files[name] = &fstest.MapFile{Data: []byte(text)} }
	put("proc/meminfo", "MemTotal:        8388608 kB\nMemFree:  1 kB\nMemAvailable:    1024 kB\n")
	put("sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages", "30\n")
	put("sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages", "0\n")
	want := ram.Machine{
		Total: 8 * ram.GiB, Available: ram.MiB, Nodes: map[int]ram.Bytes{0: 8 * ram.GiB},
		Devices: map[int]bool{}, Spare: map[int]ram.Bytes{0: ram.KiB},
		Pages: nodeapi.HugePages{{SizeKiB: 2048}: 30}, Counted: map[ram.Bytes]int64{2 * ram.MiB: 30, ram.GiB: 0},
	}
	if diff := cmp.Diff(want, ram.Read(files)); diff != "" {
		t.Errorf("without NUMA:\n%s", diff)
	}
	put("sys/devices/system/node/online", "0,2\n")
	put("sys/devices/system/node/node0/meminfo", "Node 0 MemTotal:        0 kB\n")
	put("sys/devices/system/node/node2/meminfo", "Node 2 MemTotal:        8388608 kB\n")
	put("sys/devices/system/node/node2/hugepages/hugepages-2048kB/nr_hugepages", "30\n")
	put("sys/devices/system/node/node2/hugepages/hugepages-2048kB/surplus_hugepages", "10\n")
	want.Devices, want.Spare = map[int]bool{2: false}, map[int]ram.Bytes{}
	want.Nodes, want.Pages = map[int]ram.Bytes{2: 8 * ram.GiB}, nodeapi.HugePages{{Node: 2, SizeKiB: 2048}: 20}
	if diff := cmp.Diff(want, ram.Read(files)); diff != "" {
		t.Errorf("with NUMA:\n%s", diff)
	}
}
