package census_test

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestLoad(t *testing.T) {
	h, guest := fakenode.NewHost(t, fakenode.R), census.Guest{PID: 100}
	h.Spawn(fakenode.Process{PID: guest.PID, Cgroup: "/machine.slice", Argv: []string{"qemu-kvm"}})
	// In each second, CPU 0 runs a guest and has two threads waiting, and CPU 1 is idle. CPU 2 shows no queue.
	sample := func(seconds int) census.Sample {
		ticks, nanos := 100*seconds, int64(seconds)*1e9
		h.Write("/proc/stat", fmt.Sprintf("cpu0 %d 0 0 0 0 0 0 0 %[1]d 0\ncpu1 0 0 0 %[1]d 0 0 0 0 0 0\ncpu2 0 0 0 0 %[1]d 0 0 0 0 0\n", ticks))
		h.Write("/proc/schedstat", fmt.Sprintf("version 15\ncpu0 0 0 0 0 0 0 0 %d 0\ncpu1 0 0 0 0 0 0 0 0 0\n", 2*nanos))
		for thread, c := range map[int]struct {
			name   string
			waited int64
		}{101: {"CPU 0/KVM", nanos / 4}, 102: {"CPU 1/KVM", nanos / 2}, 103: {"worker", nanos}} {
			h.Write(fmt.Sprintf("/proc/100/task/%d/comm", thread), c.name+"\n")
			h.Write(fmt.Sprintf("/proc/100/task/%d/schedstat", thread), fmt.Sprintf("1 %d 1\n", c.waited))
		}
		s := census.TakeSample(host.Saved(h.Root), []census.Guest{guest})
		s.At = time.Unix(int64(seconds), 0)
		return s
	}
	load := census.Load{From: sample(10), To: sample(12)}
	var got []string
	for _, figure := range []*float64{
		load.Busy(cpuset.New(0, 1)), load.Wait(cpuset.New(0, 1)), load.WaitOf(guest), load.Busy(cpuset.New(2)),
		load.Wait(cpuset.New(1, 2)), load.Busy(cpuset.New(0, 3)), load.WaitOf(census.Guest{PID: 200}), census.Load{}.Busy(cpuset.New(0)),
	} {
		if got = append(got, "?"); figure != nil {
			got[len(got)-1] = fmt.Sprint(*figure)
		}
	}
	if want := "[0.5 1 0.5 0 ? ? ? ?]"; fmt.Sprint(got) != want {
		t.Errorf("got %v, want %s", got, want)
	}
}
