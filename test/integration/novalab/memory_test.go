//go:build integration

package novalab_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

const (
	memoryFile = "/etc/nova/nova.conf.d/" + nodeapi.NovaMemoryFile

	twoMiB, oneGiB = 2 << 10, 1 << 20
)

// addMemoryHost adds a host with 16 GiB, of which 2 GiB are in pages of 2 MiB and 2 GiB in pages of 1 GiB.
func addMemoryHost(t *testing.T, cloud *novalab.Cloud, name string) compute {
	t.Helper()
	node := fakenode.NewLiveHost(t, novalab.Machine())
	memory := novalab.Memory{TotalMiB: 16384, HugePages: map[int64]int64{twoMiB: 1024, oneGiB: 2}}
	return compute{cloud.AddHost(t, novalab.HostOptions{Name: name, Node: node, Memory: memory}), node, t}
}

func (c compute) restartWithMemory(conf string) {
	c.t.Helper()
	c.node.Write(memoryFile, conf)
	check(c.t, c.restartWith("2-5", "6-13"))
}

func (c compute) wantMemory(reservedMB int64, ratio float32) {
	c.t.Helper()
	got, err := c.MemoryInventory(c.t.Context())
	check(c.t, err)
	if want := (novalab.MemoryInventory{TotalMB: 16384, ReservedMB: reservedMB, Ratio: ratio}); got != want {
		c.t.Fatalf("Placement has %+v for %s, want %+v", got, c.Name(), want)
	}
}

func (c compute) wantNoRoomFor(flavor novalab.Flavor) {
	c.t.Helper()
	if _, err := c.Boot(c.t.Context(), flavor); !errors.Is(err, novalab.ErrNoValidHost) {
		c.t.Fatalf("a guest with %+v gives %v, want no valid host", flavor, err)
	}
}

func testReservedMemory(t *testing.T, cloud *novalab.Cloud) {
	const ratio = "[DEFAULT]\nram_allocation_ratio = 1.0\n"
	c := addMemoryHost(t, cloud, "reserve")

	t.Log("An empty file leaves Nova's own reserve, and huge pages count in the total.")
	c.node.Write("/etc/nova/nova.conf", ratio+"reserved_host_memory_mb = 100\n")
	c.restartWithMemory(nodeapi.NovaMemory{}.Conf())
	c.wantMemory(100, 1)

	t.Log("Guests get the total less the reserve, and not one MiB more.")
	c.restartWithMemory(nodeapi.NovaMemory{ReservedMB: 10240}.Conf())
	c.wantMemory(10240, 1)
	c.wantNoRoomFor(novalab.Flavor{MemoryMiB: 6145})
	c.boot(novalab.Flavor{MemoryMiB: 6144})

	t.Log("Placement takes a share that is smaller than the guests.")
	c.restartWithMemory(nodeapi.NovaMemory{ReservedMB: 12288}.Conf())
	c.wantMemory(12288, 1)

	t.Log("A ratio above 1 undoes the split, and stays when it is taken out of the config.")
	c.node.Write("/etc/nova/nova.conf", "[DEFAULT]\nram_allocation_ratio = 2.0\n")
	check(t, c.RestartCompute(t.Context(), unitCommand()))
	c.boot(novalab.Flavor{MemoryMiB: 2048})
	c.node.Write("/etc/nova/nova.conf", "[DEFAULT]\n")
	check(t, c.RestartCompute(t.Context(), unitCommand()))
	c.wantMemory(12288, 2)

	t.Log("A nova.conf on the command line beats the default directory, as in older charts.")
	c.node.Write("/etc/nova/nova.conf", ratio+"reserved_host_memory_mb = 100\n")
	check(t, c.RestartCompute(t.Context(), unitCommand("--config-file", "/etc/nova/nova.conf")))
	c.wantMemory(100, 1)
}

func testReservedPages(t *testing.T, cloud *novalab.Cloud) {
	c := addMemoryHost(t, cloud, "pages")
	reserved := nodeapi.HugePages{{SizeKiB: twoMiB}: 768, {SizeKiB: oneGiB}: 1}
	c.restartWithMemory(nodeapi.NovaMemory{ReservedMB: 4096, ReservedPages: reserved.String()}.Conf())

	t.Log("Of each size, guests get the pages that are not reserved, and not one more.")
	onePageTooMany := novalab.Flavor{MemoryMiB: 514, PageSizeKiB: twoMiB}
	c.wantNoRoomFor(onePageTooMany)
	c.boot(novalab.Flavor{MemoryMiB: 512, PageSizeKiB: twoMiB})
	c.wantNoRoomFor(novalab.Flavor{MemoryMiB: 2048, PageSizeKiB: oneGiB})
	c.boot(novalab.Flavor{MemoryMiB: 1024, PageSizeKiB: oneGiB})

	t.Log("Without the reserve, the refused guest fits.")
	c.restartWithMemory(nodeapi.NovaMemory{ReservedMB: 4096}.Conf())
	c.boot(onePageTooMany)
}

func testMemoryMirror(t *testing.T, cloud *novalab.Cloud) {
	c := addMemoryHost(t, cloud, "shown")
	command := unitCommand()
	command.Files = map[string]string{setsFile: setsConfig("2-5", "6-7"), memoryFile: ""}
	check(t, c.StartCompute(t.Context(), command))
	check(t, c.ReplaceFile(memoryFile, "replaced"))
	c.boot(novalab.Flavor{MemoryMiB: 512, PageSizeKiB: twoMiB})

	shown := map[string]string{"the definitions": fmt.Sprint(c.node.Files(novalab.LibvirtDefinitions))}
	for name, parts := range map[string][]string{
		"/proc/meminfo":                                                             {"MemTotal:       16777216 kB\n", "MemAvailable:   12582912 kB\n"},
		"/sys/devices/system/node/node0/meminfo":                                    {"Node 0 MemTotal:       16777216 kB\n"},
		"/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages":                    {"1024\n"},
		"/sys/devices/system/node/node0/hugepages/hugepages-1048576kB/nr_hugepages": {"2\n"},
		fmt.Sprintf("/proc/%d/root%s", c.PID(), memoryFile):                         {"replaced"},
		"the definitions": {
			"<memory>524288</memory>", `<page size="2048" nodeset="0" unit="KiB"/>`,
			`<memnode cellid="0" mode="strict" nodeset="0"/>`, `<cell id="0" cpus="0" memory="524288" memAccess="shared"/>`,
		},
	} {
		text, isKnown := shown[name]
		if !isKnown {
			text = c.node.Read(name)
		}
		for _, part := range parts {
			if !strings.Contains(text, part) {
				t.Errorf("%q is missing from %s:\n%s", part, name, text)
			}
		}
	}
}
