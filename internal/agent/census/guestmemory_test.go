package census_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestTheMemoryOfGuests(t *testing.T) {
	const cells = "<memory unit='GiB'>6</memory><cpu><numa><cell id='0' memory='4194304' unit='KiB'/><cell id='1' memory='2' unit='G'/></numa></cpu>"
	const bound = "<numatune><memory mode='strict' nodeset='1,3'/><memnode cellid='0' nodeset='1'/><memnode cellid='1' nodeset='3'/></numatune>"
	backing := func(pages string) string {
		return "<memoryBacking><hugepages>" + pages + "</hugepages></memoryBacking>"
	}
	for name, c := range map[string]struct {
		definition string
		options    []string
		want       census.GuestMemory
	}{
		"in KiB by default":    {definition: "<memory>2097152</memory>", want: census.GuestMemory{Ordinary: 2 * ram.GiB}},
		"with a NUMA topology": {definition: cells + bound, want: census.GuestMemory{Ordinary: 6 * ram.GiB, Bound: ram.ByNode{1: 4 * ram.GiB, 3: 2 * ram.GiB}}},
		"bound as a whole": {
			definition: "<memory unit='G'>1</memory><numatune><memory nodeset='1'/></numatune>",
			want:       census.GuestMemory{Ordinary: ram.GiB, Bound: ram.ByNode{1: ram.GiB}},
		},
		"a node that it only prefers": {
			definition: "<memory unit='G'>1</memory><numatune><memory mode='preferred' nodeset='1'/></numatune>", want: census.GuestMemory{Ordinary: ram.GiB},
		},
		"with an NVDIMM and a plain module": {
			definition: "<memory unit='G'>138</memory><devices><memory model='nvdimm'><target><size unit='G'>128</size></target></memory>" +
				"<memory model='dimm'><target><size unit='G'>2</size></target></memory></devices>",
			want: census.GuestMemory{Ordinary: 10 * ram.GiB},
		},
		"pages of no given size": {definition: cells + backing(""), want: census.GuestMemory{Huge: 6 * ram.GiB}},
		"pages that are unbound": {
			definition: cells + backing("<page size='2048'/>"),
			want:       census.GuestMemory{Huge: 6 * ram.GiB, Pages: nodeapi.HugePages{}},
		},
		"a size for each cell": {
			definition: cells + bound + backing("<page size='1048576' unit='KiB' nodeset='0'/><page size='2048' unit='KiB'/>"),
			want:       census.GuestMemory{Huge: 6 * ram.GiB, Pages: nodeapi.HugePages{{Node: 1, SizeKiB: 1 << 20}: 4, {Node: 3, SizeKiB: 2048}: 1024}, Bound: ram.ByNode{1: 0, 3: 0}},
		},
		"pages for one cell": {
			definition: cells + bound + backing("<page size='1' unit='GiB' nodeset='1'/>"),
			want:       census.GuestMemory{Ordinary: 4 * ram.GiB, Huge: 2 * ram.GiB, Pages: nodeapi.HugePages{{Node: 3, SizeKiB: 1 << 20}: 2}, Bound: ram.ByNode{1: 4 * ram.GiB, 3: 0}},
		},
		"a process alone":      {options: []string{"-m", "2048"}, want: census.GuestMemory{Ordinary: 2 * ram.GiB}},
		"a process with pages": {options: []string{"-m", "size=2097152k", "-object", `{"mem-path":"/dev/hugepages/libvirt"}`}, want: census.GuestMemory{Huge: 2 * ram.GiB}},
		"a process with more":  {definition: "<memory>1024</memory>", options: []string{"-m", "3G"}, want: census.GuestMemory{Ordinary: 3 * ram.GiB}},
	} {
		h := fakenode.NewLiveHost(t, fakenode.R)
		h.Spawn(fakenode.Process{PID: 1, Argv: []string{"systemd"}})
		if c.definition != "" {
			h.Write("/etc/libvirt/qemu/g.xml", "<domain><name>g</name>"+c.definition+"</domain>")
		}
		if c.options != nil {
			h.Spawn(fakenode.Process{PID: 7, Argv: append([]string{"qemu-kvm", "-name", "g"}, c.options...)})
		}
		guests, err := census.New(h.Attach(nil), nil).Guests().Get()
		if err != nil || len(guests) != 1 {
			t.Fatalf("%s: there are the guests %v, and %v", name, guests, err)
		}
		if diff := cmp.Diff(c.want, guests[0].Memory, cmpopts.EquateEmpty()); diff != "" {
			t.Errorf("%s:\n%s", name, diff)
		}
	}
}
