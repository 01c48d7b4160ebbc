package novaconf_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	mainFile = "/etc/nova/nova.conf"
	ownFile  = "/etc/nova/nova.conf.d/90-cpu-pools.conf"
	mark     = "\ufeff"
)

// loader returns a function that loads the config of a host with one file.
func loader(t testing.TB, name, text string) func() novaconf.Config {
	h := fakenode.HostAt(t, t.TempDir())
	h.Write(name, text)
	root := h.Attach(nil)
	return func() novaconf.Config { return novaconf.Load(root, []string{"nova-compute"}, nil, ownFile) }
}

// The values are those that oslo.config gives.
func TestValues(t *testing.T) {
	for _, c := range []struct {
		text   string
		option novaconf.Option
		want   string
	}{
		{"[compute]\r\ncpu_shared_set: 1\r\n", novaconf.SharedSet, "1"},
		{"[Compute]\rcpu_shared_set = '1'", novaconf.SharedSet, "1"},
		{"[compute]\ncpu_shared_set = \"1\n", novaconf.SharedSet, `"1`},
		{"[compute]\ncpu_shared_set = 1,\n\t2\n \nother = 3\n 4\n", novaconf.SharedSet, "1,\n2"},
		{"[compute]\ncpu_shared_set = 1,\n 2\n[api]\n[compute]\ncpu_shared_set = 3\n", novaconf.SharedSet, "3"},
		{"[compute]\n;cpu_shared_set = 1\n#cpu_shared_set = 2\n", novaconf.SharedSet, ""},
		{"[compute]\n" + mark + "cpu_shared_set = 1\n", novaconf.SharedSet, ""},
		{"[DEFAULT]\nvcpu_pin_set = 1\n", novaconf.VCPUPinSet, "1"},
		{"[default]\nvcpu_pin_set = 1\n", novaconf.VCPUPinSet, ""},
		{"[DEFAULT]\nreserved_huge_pages = a\nreserved_huge_pages = b\n", novaconf.ReservedPages, "a\nb"},
	} {
		if config := loader(t, mainFile, c.text)(); config.Get(c.option).Text != c.want || config.Fault != nil {
			t.Errorf("%q: got %q, %v; want %q", c.text, config.Get(c.option).Text, config.Fault, c.want)
		}
	}
}

// Oslo.config refuses each of these.
func TestAFileThatStopsNovaIsAFault(t *testing.T) {
	for text, want := range map[string]string{
		mark + "[DEFAULT]\npassword = hunter2\n":     "line 1 starts with a byte order mark",
		mark + "# See: hunter2\n[DEFAULT]\n":         "line 1 starts with a byte order mark",
		"[DEFAULT]\n" + mark + "[compute]\n":         "line 2 starts with a byte order mark",
		"\xff\xfe[\x00a\x00]\x00":                    "line 1 is not UTF-8",
		"[DEFAULT]\npassword = hunter2\xe9\n":        "line 2 is not UTF-8",
		"password = hunter2\n":                       "line 1 comes before the first section",
		"[DEFAULT]\nhunter2\n":                       "line 2 is not of the form key = value",
		"[DEFAULT]\n= hunter2\n":                     "line 2 is not of the form key = value",
		"[DEFAULT]\n  password = hunter2\n":          "line 2 is indented",
		"[DEFAULT]\r\na = 1\r\n#\r\n hunter2\r\n":    "line 4 is indented",
		"[DEFAULT] # hunter2\npassword = hunter2\n":  "line 1 is not of the form [section]",
		"[DEFAULT]\npassword = hunter2\n[]\na = 1\n": "line 3 is not of the form [section]",
	} {
		got := fmt.Sprint(loader(t, mainFile, text)().Fault)
		if !strings.Contains(got, mainFile+": "+want) || strings.Contains(got, "hunter2") {
			t.Errorf("%q: got %s, want %q", text, got, want)
		}
	}
}

func TestDamageToTheAgentsOwnFileIsNoFault(t *testing.T) {
	if config := loader(t, ownFile, mark+"[compute]\n")(); config.Fault != nil || len(config.Files) != 1 {
		t.Errorf("got the files %v and %v", config.Files, config.Fault)
	}
}

// largeFiles are ways to fill a file with n lines.
func largeFiles(n int) map[string]string {
	return map[string]string{
		"a long value":       "[compute]\ncpu_shared_set = 1\n" + strings.Repeat(" 1\n", n),
		"another long value": "[DEFAULT]\nhost = a\n" + strings.Repeat(" 1\n", n),
		"a repeated option":  "[DEFAULT]\n" + strings.Repeat("reserved_huge_pages = a\n", n),
		"a long section":     "[" + strings.Repeat("s", 10*n) + "]\n" + strings.Repeat("a=1\nb=1\nc=1\n", n/3),
	}
}

func TestAValueIsNotCopiedForEachLine(t *testing.T) {
	for name, text := range largeFiles(10_000) {
		load := loader(t, mainFile, text)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		config := load()
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; used > 100*uint64(len(text)) || config.Fault != nil {
			t.Errorf("%s: %d bytes were allocated for a file of %d; %v", name, used, len(text), config.Fault)
		}
	}
}

func BenchmarkLargeFiles(b *testing.B) {
	for name, text := range largeFiles(40_000) {
		b.Run(name, func(b *testing.B) {
			load := loader(b, mainFile, text)
			b.SetBytes(int64(len(text)))
			for b.Loop() {
				load()
			}
		})
	}
}
