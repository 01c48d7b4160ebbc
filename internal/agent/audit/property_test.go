package audit_test

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func pick(random *rand.Rand, from ...string) string { return from[random.IntN(len(from))] }

func randomCgroup(random *rand.Rand) string {
	group := pick(random, "", "", "/../..")
	for range random.IntN(4) {
		group += "/" + pick(random, "system.slice", "user.slice", "runtime.slice", "a-b.slice", "machine.slice", "machine", "osh-libvirt", "init.scope",
			"a.service", "libpod-1.scope", `machine-qemu\x2d1.scope`, "qemu-1.libvirt-qemu", "kubepods", "kubepods-pod"+webUID+".slice", "odd name")
	}
	if group == "" {
		return "/"
	}
	return group
}

func TestEachThreadIsFoundExactlyOnce(t *testing.T) {
	for seed := range uint64(100) {
		random, h := rand.New(rand.NewPCG(seed, 0)), fakenode.NewLiveHost(t, fakenode.R)
		placed, used := map[int]string{}, cpuset.New()
		for i := range 1 + random.IntN(12) {
			pid := 100 * (i + 1)
			h.Spawn(fakenode.Process{
				PID: pid, Cgroup: randomCgroup(random), Flags: []int{0, 0, fakenode.KernelThread, fakenode.KernelThread | fakenode.Bound}[random.IntN(4)],
				Argv: []string{pick(random, "a", "pause", "qemu-kvm", "libvirtd", "ksmd"), "-name", pick(random, "guest=instance-1", "b")},
			})
			for tid := range 1 + random.IntN(4) {
				cpus := cpuset.New(random.IntN(16), random.IntN(16))
				placed[pid+tid], used = cpus.String(), used.Union(cpus)
				h.AddThread(pid, pid+tid, pick(random, "a", "CPU 0/KVM", "pmd-c01", "iou-wrk-1"), cpus.String())
			}
		}
		if found := threadsOf(t, census.New(h.Attach(nil), nil)); !maps.Equal(found, placed) {
			t.Fatalf("seed %d: the census has %v, want %v", seed, found, placed)
		}
		r, counted := check(t, h.Attach(nil)), 0
		for _, o := range r.Occupants {
			counted += o.Threads
		}
		if counted != len(placed) {
			t.Fatalf("seed %d: the audit accounts for %d of %d threads: %v", seed, counted, len(placed), r.Occupants)
		}
		for cpu := range 16 {
			if there := r.On(cpu); slices.ContainsFunc(there, func(o audit.Occupant) bool { return o.Threads > 0 }) != used.Contains(cpu) {
				t.Fatalf("seed %d: threads may run on CPUs %s, and CPU %d has %v", seed, used, cpu, there)
			}
		}
	}
}

// threadsOf adds up the CPUs of a thread that is found twice, so that they equal nothing.
func threadsOf(t *testing.T, c *census.Census) map[int]string {
	found := map[int]string{}
	processes, err := c.Processes().Get()
	for _, p := range processes {
		threads, unseen := p.Threads().Get()
		err = errors.Join(err, unseen)
		for _, thread := range threads {
			found[thread.ID] += thread.List
		}
	}
	if err != nil {
		t.Fatal(err)
	}
	return found
}
