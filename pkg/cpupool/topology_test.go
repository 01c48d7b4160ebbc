package cpupool_test

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func read(t testing.TB, root fs.FS) *cpupool.Topology {
	t.Helper()
	topology, err := cpupool.ReadTopology(root)
	if err != nil {
		t.Fatal(err)
	}
	return topology
}

// eachRealMachine gives a test each dump of the corpus, and its path without the ending.
func eachRealMachine(t *testing.T, test func(t *testing.T, name string, topology *cpupool.Topology)) {
	dumps, _ := filepath.Glob(filepath.Join(tools.Corpus(t, "topologies"), "*.tar.gz"))
	if len(dumps) == 0 {
		t.Fatal("the corpus has no topologies")
	}
	for _, dump := range dumps {
		name := strings.TrimSuffix(dump, ".tar.gz")
		t.Run(filepath.Base(name), func(t *testing.T) { test(t, name, read(t, fakenode.Unpack(t, dump))) })
	}
}

func TestRealMachines(t *testing.T) {
	type shape struct {
		Online               string
		CPUs, Cores, Sockets int
		NUMANodes            map[string]string
		Siblings             []string
	}
	eachRealMachine(t, func(t *testing.T, name string, topology *cpupool.Topology) {
		var want shape
		data, _ := os.ReadFile(name + ".expected.json")
		if err := json.Unmarshal(data, &want); err != nil {
			t.Fatal(err)
		}
		if filepath.Base(name) == "arm64-big-little-no-numa" {
			// Its kernel shows each cluster as a package; lscpu goes by the model.
			want.Sockets = 3
		}
		got := shape{topology.Online.String(), topology.Online.Size(), len(topology.Cores), topology.Sockets, map[string]string{}, nil}
		for node, cpus := range topology.Nodes {
			got.NUMANodes[fmt.Sprint(node)] = cpus.String()
		}
		for _, core := range topology.Cores {
			got.Siblings = append(got.Siblings, strings.ReplaceAll(strings.Trim(fmt.Sprint(core.CPUs.List()), "[]"), " ", ","))
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

// sysfs takes names under sys/devices/system, each followed by its content.
func sysfs(pairs ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for i := 0; i < len(pairs); i += 2 {
		files["sys/devices/system/"+pairs[i]] = &fstest.MapFile{Data: []byte(pairs[i+1])}
	}
	return files
}

func TestOldKernel(t *testing.T) {
	got := read(t, sysfs(
		"cpu/cpu0/topology/thread_siblings", "00000001,00000001\n", "cpu/cpu0/topology/physical_package_id", "36\n",
		"cpu/cpu1/online", "0\n", "cpu/cpu2/topology/physical_package_id", "8442\n",
		"cpu/cpu32/topology/physical_package_id", "36\n", "cpu/cpufreq/boost", "1", "node/node3/cpumap", "1,00000003\n\x00"))
	if text := fmt.Sprint(got.Present, got.Online, got.Cores, got.Sockets, got.Nodes); text != "0-2,32 0,2,32 [{0,32 3} {2 -1}] 2 map[3:0,32]" {
		t.Error(text)
	}
}

func TestBadSysfs(t *testing.T) {
	for cause, files := range map[string]fstest.MapFS{
		"no online CPU":                     sysfs(),
		`cpu/online: "0-9000" is past`:      sysfs("cpu/online", "0-9000"),
		`node0/cpumap: "xyz" is not a hexa`: sysfs("cpu/online", "0", "node/node0/cpumap", "xyz"),
	} {
		if _, err := cpupool.ReadTopology(files); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func FuzzReadTopology(f *testing.F) {
	f.Add("0-3", "0,2", "ff")
	f.Fuzz(func(t *testing.T, online, siblings, mask string) {
		topology, err := cpupool.ReadTopology(sysfs("cpu/online", online, "cpu/cpu1/topology/thread_siblings_list", siblings, "node/node0/cpumap", mask))
		if err != nil {
			return
		}
		threads := 0
		for _, core := range topology.Cores {
			threads += core.CPUs.Size()
		}
		if threads != topology.Online.Size() {
			t.Errorf("the cores have %d threads, and %s are online", threads, topology.Online)
		}
	})
}
