package nodeapi

import (
	"maps"
	"testing"
)

func TestNovaSettingsKeepTheReleasedTextWithoutMemory(t *testing.T) {
	s := NovaSettings{NovaCPUs: NovaCPUs{Dedicated: "4-7"}}
	if got, want := Encode(s), `{"cpuDedicatedSet":"4-7","cpuSharedSet":""}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	s.NovaMemory = NovaMemory{ReservedMB: 4096, ReservedPages: "node:0,size:2048,count:64"}
	const want = `{"cpuDedicatedSet":"4-7","cpuSharedSet":"","reservedHostMemoryMB":4096,"reservedHugePages":"node:0,size:2048,count:64"}`
	if got := Encode(s); got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestConf(t *testing.T) {
	for memory, want := range map[NovaMemory]string{
		{}:                 "",
		{ReservedMB: 4096}: "[DEFAULT]\nreserved_host_memory_mb = 4096\n",
		{ReservedMB: 1, ReservedPages: "node:0,size:2048,count:64 node:1,size:1048576,count:2"}: "[DEFAULT]\nreserved_host_memory_mb = 1\n" +
			"reserved_huge_pages = node:0,size:2048,count:64\nreserved_huge_pages = node:1,size:1048576,count:2\n",
	} {
		if got := memory.Conf(); got != want {
			t.Errorf("%+v: got %q, want %q", memory, got, want)
		}
	}
}

func TestHugePagesAreSortedByNumberAndReadBack(t *testing.T) {
	const want = "node:2,size:2048,count:64 node:2,size:1048576,count:2 node:10,size:2048,count:1"
	pages := HugePages{{10, 2048}: 1, {2, 1048576}: 2, {2, 2048}: 64, {3, 2048}: 0}
	if got := pages.String(); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	delete(pages, PagePool{3, 2048})
	if got, err := ParseHugePages(want); err != nil || !maps.Equal(got, pages) {
		t.Errorf("read back %v and %v", got, err)
	}
	if got, err := ParseHugePages(""); err != nil || len(got) > 0 {
		t.Errorf("no text gives %v and %v", got, err)
	}
}

func TestParseHugePagesRefusesAnyOtherText(t *testing.T) {
	const good = "node:0,size:2048,count:64"
	for _, text := range []string{
		" ", good + " ", good + "\n", good + "x", good + "\ndebug=true", good + " " + good, "node:1,size:2048,count:1 " + good,
		"node:-1,size:2048,count:1", "node:0,size:0,count:1", "node:0,size:2048,count:0", "node:0,size:2048,count:-1",
		"node:0,size:2MB,count:1", "node:00,size:2048,count:1", "node:0,size:2048,count:99999999999999999999",
	} {
		if pages, err := ParseHugePages(text); err == nil {
			t.Errorf("%q was read as %v", text, pages)
		}
	}
}
