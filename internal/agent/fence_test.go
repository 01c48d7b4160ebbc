package agent_test

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// blindSpot is a disk that cannot tell whether it has one file.
type blindSpot struct {
	host.Disk
	name string
}

func (b blindSpot) Stat(name string) (fs.FileInfo, error) {
	if name == b.name {
		return nil, syscall.EIO
	}
	return b.Disk.Stat(name)
}

func TestFences(t *testing.T) {
	runFence(t, "what an older systemd keeps of a pod is removed once that has ended, in silence", func(t *testing.T, f *fenceRig) {
		f.mustApply("fence=pods")
		const control = "/run/systemd/system.control/"
		f.runIn("/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod1.slice/a.scope", "web", "")
		for _, unit := range []string{"kubepods-burstable-pod1", "kubepods-burstable-pod2", "kubepods-besteffort", "a-pod"} {
			f.Write(control+unit+".slice.d/50-MemoryMax.conf", "[Slice]\n")
		}
		events := len(f.cluster.Events)
		result := f.mustApply("fence=pods")
		if left := f.Files(control); len(left) != 3 || f.Attach(nil).Exists(control+"kubepods-burstable-pod2.slice.d") {
			t.Errorf("%v is left", left)
		}
		if len(result.Steps) > 0 || len(f.cluster.Events) > events {
			t.Errorf("it has told of %v and %v", result.Steps, f.cluster.Events[events:])
		}
	})
	runFence(t, "a pod whose cgroup cannot be looked at keeps its settings", func(t *testing.T, f *fenceRig) {
		f.mustApply("fence=pods")
		const settings = "/run/systemd/system.control/kubepods-pod3.slice.d/50-MemoryMax.conf"
		f.Write(settings, "[Slice]\n")
		f.equip = func(a *agent.Agent) {
			a.Host.Disk = blindSpot{a.Host.Disk, "/sys/fs/cgroup/kubepods.slice/kubepods-pod3.slice"}
		}
		f.apply("fence=pods")
		if !f.Attach(nil).Exists(settings) {
			t.Error("they were removed")
		}
	})
	runFence(t, "they go on, follow the pools and come off, with no restart", func(t *testing.T, f *fenceRig) {
		if planned := f.agent(allFences).Plan(t.Context()); len(planned.Changes()) != 4 || len(planned.Steps) != 3 {
			t.Errorf("the plan has %v and %v", planned.Changes(), planned.Steps)
		}
		f.wantNoTrace()
		f.mustApply(allFences)
		f.wantFences(podsOfR, hostOfR)
		f.wantIsolation("pods,host,irq")
		if again := f.mustApply(allFences); len(again.Steps) > 0 || len(again.Findings) > 0 {
			t.Errorf("a second run has %v and %v", again.Steps, again.Findings)
		}

		f.Write(config.DefaultFacts, poolsSwapped)
		f.mustApply(allFences)
		f.wantFences("2-4,10-12", "0,2-4,8,10-12")
		f.mustApply("fence=host")
		f.wantCPUs(f.pod, allOfR)
		f.wantIsolation("host")
		f.mustApply()
		f.wantNoTrace()
		f.wantIsolation("")
		f.wantStarts(0)
	})
	runFence(t, "a pod that arrives while the fence goes on starts inside", func(_ *testing.T, f *fenceRig) {
		f.systemd.Before = func(_ context.Context, call string) error {
			if call == "set-property" {
				f.systemd.Before = nil
				f.wantCPUs(f.runPod("racer", ""), podsOfR)
			}
			return nil
		}
		f.mustApply("fence=pods")
	})
	runFence(t, "revert takes them off, even without their records", func(t *testing.T, f *fenceRig) {
		f.mustApply(allFences)
		f.setRecord("parts.pods-fence", "{}")
		f.setRecord("parts.host-fence", "{}")
		f.must(f.agent(allFences).Revert(t.Context()))
		f.wantNoTrace()
	})
	runFence(t, "a pod that fills the fence is not taken for a pinned one", func(_ *testing.T, f *fenceRig) {
		f.mustApply("fence=pods")
		f.Write(config.DefaultFacts, poolsSwapped)
		pinned := f.runPod("pinned", "1")
		f.refuse("strict-fences-task", []string{`: ns/pinned ("pinned" on CPUs 1)`}, "fence=pods", "reserve=strict")
		f.cgroups.End(pinned)
		f.mustApply("fence=pods", "reserve=strict")
		f.wantCPUs(f.pod, "2-4,10-12")
	})
	runFence(t, "the pods' fence has the exclusive and shared pools too", func(_ *testing.T, f *fenceRig) {
		f.Write(config.DefaultFacts, `{"platform": "0,8", "default": "1-3,9-11", "exclusive": "4,12", "shared": "5,13", "dpdk": "6,14", "vm-shared": "7,15"}`)
		f.mustApply(allFences)
		f.wantFences("1-5,9-13", "0-5,8-13")
	})
	runFence(t, "a rollback leaves them as they were", func(_ *testing.T, f *fenceRig) {
		const fatal = "kube-reserved=" + fakenode.FatalKubeReserved
		f.wantFinding(f.apply(allFences, fatal), "rolled-back")
		f.wantNoTrace()
		f.mustApply(allFences)
		f.Write(config.DefaultFacts, poolsWider)
		f.wantFinding(f.apply(allFences, fatal), "rolled-back")
		f.wantFences(podsOfR, hostOfR)
	})
	runFence(t, "they wait for a restart that is left to a person", func(_ *testing.T, f *fenceRig) {
		f.mustApply("fence=pods")
		f.Write(config.DefaultFacts, `{"platform": "0,8", "default": "1,9", "vm": "2-7,10-15"}`)
		f.wantFinding(f.mustApply("fence=pods", "restart=never"), "fence-pending")
		f.wantCPUs(f.pod, podsOfR)
		time.Sleep(time.Second)
		f.systemd.StartKubelet()
		f.mustApply("fence=pods", "restart=never")
		f.wantCPUs(f.pod, "1,9")
	})
	runFence(t, "drift is repaired, also while the input is refused", func(t *testing.T, f *fenceRig) {
		f.mustApply(allFences)
		f.cgroups.Write("/system.slice", layout.CPUs(allOfR))
		f.cgroups.Write(path.Dir(fakenode.PodCgroup(string(f.cluster.PodList[0].UID))), layout.CPUs("4-5"))
		f.Remove(podsDropIn)
		f.Write(f.nic, allOfR)
		if got := f.breaches(allFences); got != "pod-reaches-pool ns/web; service-reaches-pool sshd.service; irq-reaches-pool IRQ 30 (eth0)" {
			t.Errorf("the audit finds %s", got)
		}
		f.Write(config.DefaultFacts, "{")
		f.wantFinding(f.apply(allFences), "facts-invalid")
		f.wantFences(podsOfR, hostOfR)
	})
	runFence(t, "they are back after a boot", func(t *testing.T, f *fenceRig) {
		f.mustApply(allFences)
		f.systemd.PowerCycle()
		f.bootInterrupts()
		f.systemd.StartKubelet()
		f.pod, f.service = f.runPod("web", ""), f.runIn("/system.slice/sshd.service", "sshd", "")
		f.wantCPUs(f.pod, podsOfR)
		f.wantCPUs(f.service, hostOfR)
		f.mustApply(allFences)
		f.wantFences(podsOfR, hostOfR)
		if got := f.breaches(allFences); got != "" {
			t.Errorf("the audit finds %s", got)
		}
	})
	runFence(t, "systemd's word is not enough", func(_ *testing.T, f *fenceRig) {
		f.cgroups.Stuck = "system.slice"
		f.wantFinding(f.apply("fence=host"), "fence-failed", "system.slice the CPUs 0-15")
		f.wantIsolation("")
		f.cgroups.Stuck = ""
		f.mustApply()
		f.wantNoTrace()
	})
	runFence(t, "nor is a drop-in that another overrides", func(_ *testing.T, f *fenceRig) {
		f.Write(path.Dir(podsDropIn)+"/99-site.conf", "[Slice]\nAllowedCPUs=7\n")
		f.wantFinding(f.apply("fence=pods"), "fence-failed", "a new one would get AllowedCPUs=1-3,7,9-11")
		f.wantIsolation("")
	})
	runFence(t, "a slice that someone else has confined is never widened", func(_ *testing.T, f *fenceRig) {
		f.cgroups.Write("/system.slice", layout.CPUs("4-5"))
		f.refuse("fence-conflict", []string{"system.slice to 4-5"}, "fence=host")
		f.cgroups.Write("/system.slice", layout.CPUs("0,4"))
		f.mustApply("fence=host")
		f.wantCPUs(f.service, "0")
		f.mustApply()
		f.wantCPUs(f.service, "0,4")
	})
}

func TestAFenceHarmsNothing(t *testing.T) {
	runFence(t, "a pod that is pinned outside", func(_ *testing.T, f *fenceRig) {
		pid := f.runPod("ovs", "7")
		f.refuse("fence-moves-task", []string{`ns/ovs (thread "ovs" on CPUs 7)`, "docs/pools.md"}, "fence=pods")
		f.mustApply("fence=host")
		f.wantCPUs(pid, "7")
	})
	runFence(t, "a pod that is pinned to a CPU which leaves", func(_ *testing.T, f *fenceRig) {
		f.mustApply("fence=pods")
		f.runPod("cache", "1")
		f.Write(config.DefaultFacts, poolsSwapped)
		f.refuse("fence-moves-task", []string{"ns/cache"}, "fence=pods")
		f.mustApply("fence=pods", "override=fence-moves-task")
		f.wantCPUs(f.pod, "2-4,10-12")
	})
	runFence(t, "a service that is pinned outside, until it has a slice of its own", func(_ *testing.T, f *fenceRig) {
		pid := f.runIn("/system.slice/ovs.service", "pmd-c07", "7")
		f.refuse("fence-moves-task", []string{`ovs.service (thread "pmd-c07" on CPUs 7)`, "Slice="}, "fence=host")
		f.cgroups.End(pid)
		pid = f.runIn("/pinned.slice/ovs.service", "pmd-c07", "7")
		f.mustApply("fence=host")
		f.wantCPUs(pid, "7")
	})
	runFence(t, "drift that something has come to rely on", func(_ *testing.T, f *fenceRig) {
		f.mustApply("fence=host")
		f.cgroups.Write("/system.slice", layout.CPUs(allOfR))
		pid := f.runIn("/system.slice/ovs.service", "pmd-c07", "7")
		f.refuse("fence-moves-task", []string{"ovs.service"}, "fence=host")
		f.wantIsolation("")
		f.mustApply()
		f.wantCPUs(pid, "7")
	})
	runFence(t, "a guest in a service", func(_ *testing.T, f *fenceRig) {
		f.runIn("/system.slice/libvirtd.service", "qemu-kvm", "", "-name", "guest=instance-1", "-uuid", "the-uuid")
		f.refuse("fence-covers-guest", []string{`"the-uuid" (in libvirtd.service, `, "machine.slice"}, "fence=host")
	})
	runFence(t, "a libvirtd that would start guests in its own pod", func(_ *testing.T, f *fenceRig) {
		mounts := fmt.Sprintf("/proc/%d/mountinfo", f.runPod("libvirtd", ""))
		const own = "40 30 0:26 /kubepods.slice/a.scope /sys/fs/cgroup rw,nosuid - cgroup2 cgroup rw\n"
		for _, trap := range []string{own, "40 30 0:26 / /sys/fs/cgroup ro,nosuid - cgroup2 cgroup rw\n"} {
			f.Write(mounts, trap)
			f.refuse("fence-covers-guest", []string{"any that libvirtd starts (in ns/libvirtd)"}, "fence=pods", "nova-namespace=ns")
		}
		f.Write(mounts, own+"41 40 0:26 /../.. /sys/fs/cgroup rw - cgroup2 cgroup rw\n")
		f.mustApply("fence=pods", "nova-namespace=ns")
	})
	runFence(t, "an affinity that all have from PID 1 is no pin", func(t *testing.T, f *fenceRig) {
		for _, pid := range []int{1, f.service} {
			if err := f.cgroups.Pin(pid, layout.CPUs("0,4")); err != nil {
				t.Fatal(err)
			}
		}
		f.mustApply("fence=host")
		f.wantCPUs(f.service, "0")
		f.mustApply()
		f.wantCPUs(f.service, "0,4")
	})
	runFence(t, "pins inside outlast every move", func(_ *testing.T, f *fenceRig) {
		pins := map[int]string{f.runPod("cache", "2"): "2", f.runPod("whole", podsOfR): podsOfR, f.runIn("/system.slice/ntp.service", "ntpd", "0"): "0"}
		for _, edit := range []struct{ pools, fence string }{{poolsR, allFences}, {poolsWider, allFences}, {poolsWider, "fence=none"}} {
			f.Write(config.DefaultFacts, edit.pools)
			f.mustApply(edit.fence)
			for pid, want := range pins {
				f.wantCPUs(pid, want)
			}
		}
	})
	run(t, "an agent that could not put pins back changes nothing", func(_ *testing.T, r *rig) {
		r.mustApply()
		f := newFenceRig(r, true)
		pid := f.runPod("cache", "2")
		f.cgroups.LacksCapability = true
		f.wantFinding(f.apply("fence=pods"), "fence-failed", "CAP_SYS_NICE")
		f.wantCPUs(pid, "2")
		f.wantNoTrace()
	})
	runFence(t, "a poll thread that starts later is reported", func(t *testing.T, f *fenceRig) {
		f.mustApply("fence=pods")
		f.runPod("pmd-c07", "7")
		if got := f.breaches("fence=pods"); got != "pin-overruled ns/pmd-c07" {
			t.Errorf("the audit finds %s", got)
		}
	})
}

func TestStoppedServices(t *testing.T) {
	const dir, start = "/etc/systemd/system/", "[Service]\nExecStart=/bin/true\n"
	for name, c := range map[string]struct {
		files   map[string]string
		refusal string
	}{
		"outside":                   {map[string]string{"a.service": start + "CPUAffinity=6 7\n"}, "a.service (CPUAffinity=6-7)"},
		"partly outside":            {map[string]string{"a.service": start + "CPUAffinity=0\r\nCPUAffinity = 7\r\n"}, "a.service (CPUAffinity=0,7)"},
		"by AllowedCPUs":            {map[string]string{"a.service": start + "AllowedCPUs=\"7\"\n"}, "a.service (AllowedCPUs=7)"},
		"in a drop-in":              {map[string]string{"a.service": start, "a.service.d/x.conf": "[Service]\nCPUAffinity=7\n"}, "a.service"},
		"in a drop-in for a prefix": {map[string]string{"a-b.service": start, "a-.service.d/x.conf": "[Service]\nCPUAffinity=7\n"}, "a-b.service"},
		"for an instance":           {map[string]string{"a@.service": start, "a@1.service.d/x.conf": "[Service]\nCPUAffinity=7\n"}, "a@1.service"},
		"in a slice beneath":        {map[string]string{"a.service": start + "Slice=system-a.slice\nCPUAffinity=7\n"}, "a.service"},
		"unreadable":                {map[string]string{"a.service": "[Service\nCPUAffinity=7\n"}, "a.service, line 1"},
		"inside":                    {map[string]string{"a.service": start + "CPUAffinity=0,8\n"}, ""},
		"everywhere":                {map[string]string{"a.service": start + "CPUAffinity=0-63\n"}, ""},
		"in a comment":              {map[string]string{"a.service": start + "#CPUAffinity=7\n"}, ""},
		"reset":                     {map[string]string{"a.service": start + "CPUAffinity=7\n", "a.service.d/x.conf": "[Service]\nCPUAffinity=\n"}, ""},
		"in a slice of its own":     {map[string]string{"a.service": start + "CPUAffinity=7\nSlice=pinned.slice\n"}, ""},
		"masked":                    {map[string]string{"a.service": "", "a.service.d/x.conf": "[Service]\nCPUAffinity=7\n"}, ""},
	} {
		run(t, name, func(_ *testing.T, r *rig) {
			f := newFenceRig(r, false)
			for file, text := range c.files {
				f.Write(dir+file, text)
			}
			if c.refusal == "" {
				f.mustApply("fence=host")
				f.wantCPUs(f.service, hostOfR)
			} else {
				f.refuse("fence-breaks-unit", []string{c.refusal}, "fence=host")
			}
		})
	}
}

func TestWhereAFenceCannotWork(t *testing.T) {
	for name, c := range map[string]struct {
		spoil func(*fenceRig)
		why   string
	}{
		"cgroup v1":         {func(f *fenceRig) { f.Remove("/sys/fs/cgroup/cgroup.controllers") }, "cgroup v2"},
		"no cpusets":        {func(f *fenceRig) { f.Write("/sys/fs/cgroup/cgroup.controllers", "cpu memory\n") }, "cpuset controller"},
		"a root of its own": {func(f *fenceRig) { f.restartWith(applied + "cgroupRoot: /site\n") }, "cgroupRoot"},
		"cgroupfs": {func(f *fenceRig) {
			f.Remove("/sys/fs/cgroup/kubepods.slice")
			f.Write("/sys/fs/cgroup/kubepods/cgroup.procs", "")
		}, "cgroupfs"},
	} {
		runFence(t, name, func(_ *testing.T, f *fenceRig) {
			c.spoil(f)
			f.refuse("fence-unsupported", []string{c.why, "strict"}, "fence=pods")
		})
	}
}

func TestTheFenceAndTheStaticCPUManager(t *testing.T) {
	const byCPUSet = "reserve=cpuset"
	start := func(f *fenceRig, exclusive string) {
		f.restartWith(applied + "cpuManagerPolicy: static\n")
		f.mustApply(byCPUSet)
		pid, shared := f.runPod("guaranteed", ""), layout.CPUs(allOfR).Difference(layout.CPUs(exclusive))
		f.cgroups.Write(fakenode.PodCgroup(string(f.cluster.PodList[0].UID)), shared)
		f.cgroups.Write(fakenode.PodCgroup(string(f.cluster.PodList[1].UID)), layout.CPUs(exclusive))
		f.Write(fakenode.Checkpoint, fmt.Sprintf(`{"policyName":"static","defaultCpuSet":%q,"entries":{%q:{"main":%q}}}`, shared, f.cluster.PodList[1].UID, exclusive))
		f.wantCPUs(pid, exclusive)
	}
	runFence(t, "its sets are no pins of the pods' own", func(_ *testing.T, f *fenceRig) {
		start(f, "1,9")
		f.mustApply(byCPUSet, "fence=pods")
		f.wantCPUs(f.pod, "2-3,10-11")
		f.wantCPUs(f.lastPID, "1,9")
	})
	runFence(t, "other pods would fall onto the exclusive CPUs", func(t *testing.T, f *fenceRig) {
		start(f, podsOfR)
		f.refuse("fence-shares-pins", []string{podsOfR}, byCPUSet, "fence=pods")
		f.mustApply(byCPUSet, "fence=pods", "override=fence-shares-pins")
		f.wantFinding(f.mustApply(byCPUSet, "fence=pods"), "fence-shares-pins")
		if got := f.breaches(byCPUSet, "fence=pods"); got != "pin-overruled ns/web" {
			t.Errorf("the audit finds %s", got)
		}
	})
}

func TestFencesAndNova(t *testing.T) {
	fenced := func(n *novaRig) *fenceRig {
		f := newFenceRig(n.rig, true)
		n.settings = append(n.settings, allFences)
		n.must(n.again())
		n.meanwhile = func() {
			reach := f.cgroups.Reach("/kubepods.slice").Union(f.cgroups.Reach("/system.slice"), f.Affinity(f.nic))
			for _, sets := range []nodeapi.NovaCPUs{n.compute.Offered(), n.compute.Running} {
				if both := reach.Intersection(layout.CPUs(sets.Dedicated + "," + sets.Shared)); !both.IsEmpty() {
					n.t.Errorf("CPUs %s are Nova's, and inside a fence", both)
				}
			}
		}
		return f
	}
	const swapped = `{"platform": "0,8", "default": "2-4,10-12", "vm": "1,5,9,13", "vm-shared": "6-7,14-15"}`
	runNova(t, "a swap never has a CPU on both sides", automatic, func(_ *testing.T, n *novaRig) {
		f := fenced(n)
		n.must(n.edit(swapped))
		n.wantDone(nodeapi.NovaCPUs{Dedicated: "1,5,9,13", Shared: "6-7,14-15"}, "6")
		f.wantFences("2-4,10-12", "0,2-4,8,10-12")
	})
	runNova(t, "Nova gets nothing from a fence that has not moved", automatic, func(_ *testing.T, n *novaRig) {
		f := fenced(n)
		f.cgroups.Stuck = "system.slice"
		n.wantFinding(n.edit(`{"platform": "0,8", "default": "2-3,10-11", "vm": "1,4-5,9,12-13", "vm-shared": "6-7,14-15"}`), "fence-failed")
		n.wantSets(setsBoth)
	})
	runNova(t, "a fence does without a CPU until Nova has let go of it", []form{unitByHand}, func(_ *testing.T, n *novaRig) {
		f := fenced(n)
		n.must(n.edit(`{"platform": "4,12", "default": "1-3,9-11", "vm": "0,5,8,13", "vm-shared": "6-7,14-15"}`))
		f.wantFences(podsOfR, podsOfR)
		n.compute.Start()
		time.Sleep(time.Minute)
		n.must(n.again())
		f.wantFences(podsOfR, "1-4,9-12")
	})
}

// TestAFenceOutlastsAKill ends the agent at each of its calls, as it puts the fences on, moves them and lifts them.
func TestAFenceOutlastsAKill(t *testing.T) {
	for name, c := range map[string]struct{ first, pools, then, pods, others string }{
		"on":   {"fence=none", poolsR, allFences, podsOfR, hostOfR},
		"move": {allFences, poolsSwapped, allFences, "2-4,10-12", "0,2-4,8,10-12"},
		"off":  {allFences, poolsR, "fence=none", allOfR, allOfR},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for limit, wasKilled := 0, true; wasKilled && !t.Failed(); limit++ {
				synctest.Test(t, func(t *testing.T) {
					f := newFenceRig(newRig(t), true)
					pinned := f.runPod("cache", "2")
					f.mustApply(c.first)
					f.Write(config.DefaultFacts, c.pools)
					wasKilled = f.killAfter(limit, c.then)
					f.mustApply(c.then)
					f.wantFences(c.pods, c.others)
					f.wantCPUs(pinned, "2")
					f.mustApply()
					f.wantNoTrace()
					if t.Failed() {
						t.Logf("it was killed after %d calls", limit)
					}
				})
			}
		})
	}
}

// killAfter applies with an agent that can do nothing after some calls, and reports whether it got that far.
func (f *fenceRig) killAfter(limit int, setting string) bool {
	call := func() error {
		if limit--; limit < 0 {
			return errDown
		}
		return nil
	}
	f.fault = func(string, string) error { return call() }
	f.systemd.Before = func(context.Context, string) error { return call() }
	f.equip = func(a *agent.Agent) { a.Host.Scheduler = mortalScheduler{a.Host.Scheduler, call} }
	f.apply(setting)
	f.fault, f.systemd.Before, f.equip = nil, nil, nil
	return limit < 0
}

type mortalScheduler struct {
	host.Scheduler
	call func() error
}

func (m mortalScheduler) Pin(tid int, cpus cpuset.CPUSet) error {
	if err := m.call(); err != nil {
		return err
	}
	return m.Scheduler.Pin(tid, cpus)
}
