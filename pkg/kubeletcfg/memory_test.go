package kubeletcfg_test

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
)

func TestReservedMemoryIsEditedAsAList(t *testing.T) {
	reserve := kubeletcfg.NUMAReserve{0: 1 << 30, 1: 1500e6}
	keys := []kubeletcfg.Assignment{{Key: kubeletcfg.ReservedMemory, Value: reserve.String()}, {Key: kubeletcfg.SystemReservedMemory, Value: "1Gi"}}
	const static = kubeletcfg.Header + "memoryManagerPolicy: Static\n"
	for _, before := range []string{
		static,
		static + "reservedMemory:\n- numaNode: 0 # Ours.\n  limits:\n    memory: 100Mi\nmaxPods: 7\n",
		static + "reservedMemory:\n  - {numaNode: 0, limits: {memory: 100Mi}}\n",
		static + "reservedMemory: []\n",
		`{"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration", "memoryManagerPolicy": "Static", "reservedMemory": [{"numaNode": 0}]}`,
	} {
		after, err := kubeletcfg.Edit([]byte(before), keys...)
		if err != nil {
			t.Fatalf("%s: %v", before, err)
		}
		was, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: []byte(before)}})
		c, found := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: after}})
		if len(found) > 0 || !maps.Equal(c.NUMAReserve(), reserve) || c.Digest() == was.Digest() || c.DigestWithoutMemory() != was.DigestWithoutMemory() {
			t.Errorf("the result has %v and %v:\n%s", c.NUMAReserve(), found, after)
		}
		// Someone's later edit has Undo work key by key.
		edited, _ := kubeletcfg.Edit(after, kubeletcfg.Assignment{Key: "address", Value: "::"})
		undone, err := kubeletcfg.Undo([]byte(before), after, edited)
		if c, _ := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: undone}}); err != nil || !slices.Equal(c.Differences(was), []string{"address"}) {
			t.Errorf("undoing gives %v:\n%s", err, undone)
		}
	}
}

func TestMemoryKeysThatMeanTheSameStay(t *testing.T) {
	const file = kubeletcfg.Header + "systemReserved: {memory: 1024Mi}\nreservedMemory: [{numaNode: 1, limits: {memory: 2048Ki}}, {numaNode: 0, limits: {memory: 1Mi}}]\n"
	after, err := kubeletcfg.Edit([]byte(file), kubeletcfg.Assignment{Key: kubeletcfg.SystemReservedMemory, Value: "1Gi"},
		kubeletcfg.Assignment{Key: kubeletcfg.ReservedMemory, Value: kubeletcfg.NUMAReserve{0: 1 << 20, 1: 2 << 20}.String()})
	if string(after) != file || err != nil {
		t.Errorf("the file became %s, with %v", after, err)
	}
}

func TestTheReservedMemoryFlag(t *testing.T) {
	c, _ := kubeletcfg.Load(kubeletcfg.Sources{Args: kubeletcfg.Args{
		"--memory-manager-policy=Static", "--reserved-memory", "0:hugepages-1Gi=1Gi,memory=1Ki;1:memory=2Ki", "--reserved-memory=2:memory=3Ki",
	}})
	if got := c.NUMAReserve(); !maps.Equal(got, kubeletcfg.NUMAReserve{0: 1024, 1: 2048, 2: 3072}) || !c.Get(kubeletcfg.ReservedMemory).FromFlag() {
		t.Errorf("the flag gives %v", got)
	}
}

func TestMemoryCheckpoint(t *testing.T) {
	const file = `{"policyName":"Static","machineState":{"0":{"memoryMap":{"hugepages-2Mi":{"total":4096},"memory":{"total":9999,"systemReserved":1024}}},` +
		`"1":{"memoryMap":{"memory":{"total":9999,"systemReserved":0}}}},"entries":{"b":{"main":[]},"a":{"main":[]}},"checksum":1}`
	config := func(flags ...string) *kubeletcfg.Config {
		c, _ := kubeletcfg.Load(kubeletcfg.Sources{Args: flags})
		return c
	}
	const static = "--memory-manager-policy=Static"
	for _, text := range []string{file, `{"data":` + strconv.Quote(file) + `}`} {
		checkpoint, err := kubeletcfg.ParseMemoryCheckpoint([]byte(text))
		if err != nil || !slices.Equal(checkpoint.Pinned, []string{"a", "b"}) || !maps.Equal(checkpoint.Totals, map[int]int64{0: 9999, 1: 9999}) {
			t.Fatalf("%s gives %+v, %v", text, checkpoint, err)
		}
		for want, conflict := range map[string]error{
			"<nil>":          checkpoint.Conflict(config(static, "--reserved-memory=0:memory=1Ki"), 4096),
			"huge pages":     checkpoint.Conflict(config(static, "--reserved-memory=0:memory=1Ki"), 0),
			"reservedMemory": checkpoint.Conflict(config(static, "--reserved-memory=1:memory=1Ki"), 4096),
			"policy":         checkpoint.Conflict(config(), 4096),
		} {
			if !strings.Contains(fmt.Sprint(conflict), want) {
				t.Errorf("the conflict is %v, want %s", conflict, want)
			}
		}
	}
	for _, text := range []string{"", "{}", file[:50]} {
		if _, err := kubeletcfg.ParseMemoryCheckpoint([]byte(text)); err == nil {
			t.Errorf("%q passes for a checkpoint", text)
		}
	}
}
