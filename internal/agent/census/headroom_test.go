package census_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestMemoryUse(t *testing.T) {
	h := fakenode.NewLiveHost(t, fakenode.Machine{Sockets: 2, NodesPerSocket: 1, CoresPerNode: 2, Threads: 1})
	h.SetRAM(fakenode.RAM{Total: 128 * ram.GiB, Nodes: 2, PagesPerNode: 4})
	h.SetSpare(0, 30*ram.GiB, 10*ram.GiB)
	h.SetSpare(1, 8*ram.GiB, 2*ram.GiB)
	h.UseMemory(census.PodsSlice, 20*ram.GiB)
	h.Write("/sys/fs/cgroup/machine.slice/memory.events", "oom 1\noom_kill 3\noom_group_kill 0\n")
	running := func(pid int, touched ram.Bytes, memory census.GuestMemory) census.Guest {
		h.Spawn(fakenode.Process{PID: pid, Cgroup: fmt.Sprintf("/machine.slice/machine-qemu-%d.scope/libvirt/emulator", pid), Argv: []string{"qemu-kvm"}})
		h.Touch(pid, touched)
		return census.Guest{PID: pid, Memory: memory}
	}
	onBoth := census.GuestMemory{Ordinary: 16 * ram.GiB, Bound: ram.ByNode{0: 8 * ram.GiB, 1: 8 * ram.GiB}}
	guests := []census.Guest{
		running(10, 10*ram.GiB, census.GuestMemory{Ordinary: 16 * ram.GiB, Bound: ram.ByNode{1: 16 * ram.GiB}}),
		// What its QEMU has beyond the guest's own is the host's.
		running(20, 5*ram.GiB, census.GuestMemory{Ordinary: 4 * ram.GiB, Bound: ram.ByNode{1: 4 * ram.GiB}}),
		running(30, ram.GiB, census.GuestMemory{Huge: 4 * ram.GiB, Bound: ram.ByNode{0: 0}}),
		running(40, 6*ram.GiB, census.GuestMemory{Ordinary: 32 * ram.GiB}),
		running(50, 8*ram.GiB, onBoth),
		running(60, 8*ram.GiB, onBoth),
		{Memory: census.GuestMemory{Ordinary: 2 * ram.GiB, Bound: ram.ByNode{1: 2 * ram.GiB}}},
	}
	h.Write("/sys/fs/cgroup/machine.slice/machine-qemu-60.scope/memory.numa_stat", fmt.Sprintf("anon N0=%d N1=%d\nfile N0=0 N1=%[1]d\n", 7*ram.GiB, ram.GiB))

	attached := h.Attach(nil)
	got := census.New(attached, nil).MemoryUse(ram.Read(attached.FS()), guests, []string{census.PodsSlice})
	want := census.MemoryUse{
		Nodes: []census.NodeMemory{
			{Node: 0, Ordinary: 60 * ram.GiB, Guests: 3, Bound: 16 * ram.GiB, Headroom: new((40 - 4 - 1) * ram.GiB)},
			{Node: 1, Ordinary: 60 * ram.GiB, Guests: 5, Bound: 38 * ram.GiB, Headroom: new((10 - 6 - 4 - 7 - 2) * ram.GiB)},
		},
		Host: new((120 - 50 - 20 - 36) * ram.GiB), Kills: 3,
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestHugePagesAreCountedOnce(t *testing.T) {
	const dir, charging = "/sys/fs/cgroup" + census.PodsSlice, "30 24 0:26 / /sys/fs/cgroup rw - cgroup2 cgroup2 rw,memory_hugetlb_accounting\n"
	for name, c := range map[string]struct {
		mounts, stat string
		want         ram.Bytes
	}{
		"the kernel does not charge them": {"", "", 28 * ram.GiB},
		"it does, and says how much":      {charging, fmt.Sprintln("hugetlb", int64(23*ram.GiB)), 5 * ram.GiB},
		"an earlier one does not say":     {charging, "", 4 * ram.GiB},
	} {
		h := fakenode.NewLiveHost(t, fakenode.R)
		h.Write("/proc/1/mountinfo", c.mounts)
		h.Write(dir+"/memory.stat", c.stat)
		for file, amount := range map[string]ram.Bytes{"memory": 28 * ram.GiB, "hugetlb.1GB": 20 * ram.GiB, "hugetlb.1GB.rsvd": 20 * ram.GiB, "hugetlb.2MB": 4 * ram.GiB} {
			h.Write(dir+"/"+file+".current", fmt.Sprintln(int64(amount)))
		}
		if got, _ := census.WorkingSet(h.Attach(nil), census.PodsSlice); got != c.want {
			t.Errorf("%s: pods use %s, want %s", name, got, c.want)
		}
	}
}
