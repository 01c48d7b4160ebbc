package agent_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func TestPodsGetTheirShareOfMemory(t *testing.T) {
	runMemory(t, "with the CPUs in one restart, and back", func(t *testing.T, r *rig) {
		r.must(r.split(splitLarge))
		r.wantMemory(24 * ram.GiB)
		r.wantRunning("6")
		r.wantStarts(1)
		r.wantFile(mainFile, applied+"  memory: \"41840940Ki\"\n")
		r.wantAnnotation(nodeapi.ReservationAnnotation, `{"total":"16","kubeReserved":"1","defaultPool":"6","systemReserved":"9",`+
			`"memory":{"total":"64Gi","hugePages":"0","platform":"8Gi","default":"24Gi","vm":"32Gi","vmHugePages":"0"}}`)
		if r.mustApply().Acted() {
			t.Error("the same split was applied again")
		}
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(mainFile, original)
		r.wantMemory(total - 100*ram.MiB)
	})
	runMemory(t, "the keys go when the split does", func(_ *testing.T, r *rig) {
		r.must(r.split(splitLarge))
		r.must(r.split("memory: off"))
		r.wantFile(mainFile, applied)
		r.wantMemory(total - 100*ram.MiB)
	})
	runMemory(t, "a node without Nova keeps all of it for pods", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.wantFile(mainFile, applied)
		r.wantState(nodeapi.Applied)
	})
	for name, text := range map[string]string{
		"kube-reserved and a threshold":       "  memory: 1500M\nevictionHard: {memory.available: 0.5Gi}\n",
		"a threshold in percent":              "evictionHard: {memory.available: 5%}\n",
		"thresholds that have none of memory": "evictionHard: {nodefs.available: 5%}\n",
		"an earlier reservation":              "systemReserved: {memory: 2Gi, pid: \"1000\"}\n",
	} {
		runMemory(t, "beside "+name, func(t *testing.T, r *rig) {
			r.Write(mainFile, original+text)
			r.install(fakenode.RAM{Total: total, PagesPerNode: 16})
			r.must(r.split(splitLarge))
			r.wantMemory(24 * ram.GiB)

			// A few kB less after a boot change nothing.
			r.SetRAM(fakenode.RAM{Total: total - 700*ram.KiB, PagesPerNode: 16})
			r.systemd.PowerCycle()
			r.systemd.StartKubelet()
			if r.mustApply().Acted() {
				t.Error("the agent followed the difference")
			}
			r.must(r.agent().Revert(t.Context()))
			r.wantFile(mainFile, original+text)
		})
	}
	for _, shares := range []string{"{platform: 8Gi, default: 24Gi, vm: rest}", "{platform: 8Gi, default: rest, vm: 16Gi}"} {
		runMemory(t, "the split follows new huge pages: "+shares, func(_ *testing.T, r *rig) {
			r.must(r.split("memory: " + shares))
			r.SetRAM(fakenode.RAM{Total: total, PagesPerNode: 16})
			r.mustApply()
			r.mustApply()
			r.wantMemory(24 * ram.GiB)
			r.wantStarts(2)
		})
	}
	runMemory(t, "but not those that the kernel adds on demand", func(_ *testing.T, r *rig) {
		r.SetRAM(fakenode.RAM{Total: total, PagesPerNode: 4})
		r.Write("/sys/devices/system/node/node0/hugepages/hugepages-1048576kB/surplus_hugepages", "4\n")
		r.must(r.split(splitLarge))
		written := r.Read(mainFile)
		r.mustApply()
		r.wantStarts(1)
		r.SetRAM(fakenode.RAM{Total: total})
		r.mustApply()
		r.mustApply()
		r.wantFile(mainFile, written)
		r.wantMemory(24 * ram.GiB)
		r.wantStarts(2)
	})
	runMemory(t, "in a whole file, beside the template's reserve", func(_ *testing.T, r *rig) {
		r.must(r.split(splitLarge + "\nrole: worker\nkubelet: {common: {kubeReserved: {cpu: '1', memory: 3Gi}}}"))
		r.wantMemory(24 * ram.GiB)
		r.mustApply()
		r.wantStarts(1)
	})
	runMemory(t, "keys that an installer has dropped come back without a restart", func(_ *testing.T, r *rig) {
		r.must(r.split(splitLarge))
		written := r.Read(mainFile)
		r.Write(mainFile, original)
		r.Write(config.DefaultPath, "memory: {platform: 8Gi, default: 240Gi, vm: rest}")
		r.wantFinding(r.apply(), "memory-split")
		r.wantFile(mainFile, written)
		r.wantStarts(1)
	})
	runMemory(t, "someone's waiting edit still stops a restart, and the agent's own does not", func(_ *testing.T, r *rig) {
		r.wantFinding(r.split(splitLarge, "restart=never"), "restart-due")
		r.must(r.split(splitSmall))
		r.wantMemory(16 * ram.GiB)
		r.Write(mainFile, r.Read(mainFile)+"maxPods: 50\n")
		r.mustApply()
		r.wantFinding(r.split(splitLarge), "pending-edits", "maxPods")
	})
	runMemory(t, "a kubelet that comes up with other memory is rolled back", func(_ *testing.T, r *rig) {
		r.systemd.Report = func(s fakenode.Status) {
			s.Memory.Allocatable = total - 100*ram.MiB
			r.cluster.Report(s)
		}
		r.wantFinding(r.split(splitLarge), "rolled-back", "allocatable memory is 65436Mi and not 24Gi")
		r.wantFile(mainFile, original)
		r.apply()
		r.wantStarts(2)
		r.systemd.Report = r.cluster.Report
		r.must(r.split(splitSmall))
	})
	runMemory(t, "a platform that is too small for kubelet's own reserve", func(_ *testing.T, r *rig) {
		r.restartWith(original + "  memory: 8Gi\n")
		r.Write(config.DefaultPath, splitLarge)
		r.refuse("memory-split", []string{"platform 8Gi", "8Gi + its eviction threshold 100Mi = 8292Mi"})
	})
	runMemory(t, "a flag that has the last word", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, splitLarge)
		r.refuse("flag-overrides", []string{"systemReserved.memory"}, "reserve=cpuset")
	}, "--system-reserved=memory=1Gi")
}

func TestAShrinkOfMemoryKillsNothing(t *testing.T) {
	runMemory(t, "a pod uses more than it requests", func(_ *testing.T, r *rig) {
		r.must(r.split(splitLarge))
		r.runPod("cache", 15*ram.GiB)
		r.Write(config.DefaultPath, splitSmall)
		r.refuse("memory-in-use", []string{"use 15Gi", "17Gi with a margin", "limit them to 16Gi", "ns/cache (15Gi)"})
		r.UseMemory(census.PodsSlice, 14*ram.GiB)
		r.mustApply()
		r.wantMemory(16 * ram.GiB)
	})
	runMemory(t, "a pod requests more than it uses", func(_ *testing.T, r *rig) {
		r.addPod("idle", "1").Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("17Gi")
		r.Write(config.DefaultPath, splitSmall)
		r.refuse("pods-do-not-fit", []string{"17Gi of memory", "ns/idle"})
	})
	runMemory(t, "it grows after the last look", func(_ *testing.T, r *rig) {
		r.runPod("cache", ram.GiB)
		r.systemd.Before = func(_ context.Context, call string) error {
			if call == "reset-failed" && r.cluster.Object.Spec.Unschedulable {
				r.UseMemory(census.PodsSlice, 20*ram.GiB)
			}
			return nil
		}
		r.wantFinding(r.split(splitSmall), "memory-in-use")
		r.wantStarts(0)
		r.wantFile(mainFile, original)
		r.wantClosed(false)
	})
	runMemory(t, "use that cannot be measured opens no gate", func(_ *testing.T, r *rig) {
		r.runPod("cache", ram.GiB)
		r.Remove("/sys/fs/cgroup")
		r.Write(config.DefaultPath, splitSmall)
		r.refuse("memory-use-unknown", nil)
		r.Write("/sys/fs/cgroup/memory/kubepods/memory.usage_in_bytes", fmt.Sprint(int64(20*ram.GiB)))
		r.refuse("memory-in-use", nil)
	})
	runMemory(t, "while kubelet is down", func(_ *testing.T, r *rig) {
		r.runPod("cache", 20*ram.GiB)
		r.systemd.StopKubelet()
		r.Write(config.DefaultPath, splitSmall)
		r.refuse("memory-in-use", nil)
	})
	runMemory(t, "by a whole file, with no split", func(_ *testing.T, r *rig) {
		r.runPod("cache", 20*ram.GiB)
		r.Write(config.DefaultPath, "role: worker\nkubelet: {common: {systemReserved: {memory: 50Gi}}}")
		r.refuse("memory-in-use", nil)
	})
	runMemory(t, "of the system's own cgroup", func(_ *testing.T, r *rig) {
		r.limitSystem()
		r.must(r.split(splitLarge))
		r.Write(config.DefaultPath, "memory: {platform: 4Gi, default: rest, vm: 1Gi}")
		r.refuse("memory-in-use", []string{"systemReservedCgroup"})
	})
	runMemory(t, "of the system's own cgroup, by a whole file that only begins to enforce it", func(_ *testing.T, r *rig) {
		const reserve = "systemReserved: {memory: 2Gi}, systemReservedCgroup: /system.slice"
		r.must(r.split("role: worker\nkubelet: {common: {" + reserve + "}}"))
		r.UseMemory("/system.slice", 7*ram.GiB)
		r.Write(config.DefaultPath, "role: worker\nkubelet: {common: {"+reserve+", enforceNodeAllocatable: [pods, system-reserved]}}")
		r.refuse("memory-in-use", []string{"systemReservedCgroup"})
	})
}

func TestARollbackOfMemoryMeasuresAgain(t *testing.T) {
	const wholeFile = "role: worker\nkubelet: {common: {systemReserved: {memory: %s}}}"
	for name, c := range map[string]struct {
		old, next, group string
		grown            ram.Bytes
		mention          string
	}{
		"pods that have grown":      {splitSmall, splitLarge, census.PodsSlice, 20 * ram.GiB, "pods use, with a margin, more memory than the 16Gi"},
		"pods that are close to it": {splitSmall, splitLarge, census.PodsSlice, 15 * ram.GiB, "16Gi"},
		"pods under a whole file":   {fmt.Sprintf(wholeFile, "50Gi"), fmt.Sprintf(wholeFile, "40Gi"), census.PodsSlice, 20 * ram.GiB, "pods use"},
		"the system's own cgroup":   {splitLarge, splitSmall, "/system.slice", 44 * ram.GiB, "systemReservedCgroup use"},
	} {
		runMemory(t, "it waits for "+name, func(t *testing.T, r *rig) {
			r.limitSystem()
			r.must(r.split(c.old))
			before, starts := r.podsMemory(), r.systemd.Starts
			r.failNextKubelet(func() { r.UseMemory(c.group, c.grown) })
			r.wantFinding(r.split(c.next), "rollback-waits", c.mention)
			if r.agent().Guard(t.Context(), false) == nil {
				t.Error("the guard went ahead")
			}
			r.wantStarts(starts + 1)
			r.UseMemory(c.group, ram.GiB)
			check(t, r.agent().Guard(t.Context(), false))
			r.wantMemory(before)
		})
	}
	runMemory(t, "it waits while the use cannot be measured", func(_ *testing.T, r *rig) {
		r.must(r.split(splitSmall))
		r.failNextKubelet(func() { r.Remove("/sys/fs/cgroup") })
		r.wantFinding(r.split(splitLarge), "rollback-waits", "does not show how much they use")
		r.wantStarts(2)
	})
	runMemory(t, "it waits for a healthy kubelet that has not settled yet", func(_ *testing.T, r *rig) {
		r.must(r.split(splitSmall))
		r.afterNextStart(podEvent{3 * time.Second, func() {
			r.UseMemory(census.PodsSlice, 20*ram.GiB)
			r.systemd.StartKubelet()
		}})
		r.addRunningPod("web", "1")
		r.wantFinding(r.split(splitLarge, "settle=10s"), "rollback-waits", "started it again", "16Gi")
		r.wantStarts(3)
	})
	runMemory(t, "a kubelet that dies meanwhile comes back, and the finding says what that cost", func(t *testing.T, r *rig) {
		r.must(r.split(splitSmall))
		r.failNextKubelet(func() { r.UseMemory(census.PodsSlice, 20*ram.GiB) })
		r.wantFinding(r.split(splitLarge), "rollback-waits")
		r.systemd.StopKubelet()
		check(t, r.agent().Guard(t.Context(), false))
		r.wantMemory(16 * ram.GiB)
		r.wantFinding(r.apply(), "rolled-back", "pods used 20Gi of memory when the old config limited them to 16484Mi again")
	})
	runMemory(t, "a kubelet that never came up is replaced at once, and no kill is reported", func(t *testing.T, r *rig) {
		r.must(r.split(splitSmall))
		r.runPod("full", 16*ram.GiB+50*ram.MiB)
		result := r.split(splitLarge, "kube-reserved="+fakenode.FatalKubeReserved)
		r.wantFinding(result, "rolled-back")
		r.wantMemory(16 * ram.GiB)
		if text := fmt.Sprint(result.Findings); strings.Contains(text, "killed") {
			t.Error(text)
		}
	})
}

func TestTheStaticMemoryManager(t *testing.T) {
	runStatic := func(name string, test func(*testing.T, *rig), kubeletFlags ...string) {
		runMemory(t, name, func(t *testing.T, r *rig) {
			r.Write(mainFile, staticMemory)
			r.install(fakenode.RAM{Total: total, Nodes: 2, PagesPerNode: 4})
			test(t, r)
		}, kubeletFlags...)
	}
	for _, flag := range []string{"--v=1", "--config-dir=" + dropInDir} {
		runStatic("its reserve follows, with "+flag, func(t *testing.T, r *rig) {
			r.must(r.split(splitLarge))
			r.wantMemory(24 * ram.GiB)
			if got := r.systemd.Config.NUMAReserve().String(); got != `[{"limits":{"memory":"16777516Ki"},"numaNode":0},{"limits":{"memory":"16Gi"},"numaNode":1}]` {
				t.Errorf("reservedMemory is %s", got)
			}
			r.must(r.split(splitSmall))
			r.mustApply()
			r.wantStarts(2)
			r.must(r.agent().Revert(t.Context()))
			r.wantFile(mainFile, staticMemory)
			r.wantMemory(total - 8*ram.GiB - 100*ram.MiB)
		}, flag)
	}
	runStatic("a pod keeps its pinned memory", func(_ *testing.T, r *rig) {
		r.PinMemory(r.runPod("dpdk", ram.GiB))
		r.Write(config.DefaultPath, splitLarge)
		r.refuse("pinned-pods", []string{"pinned memory", "ns/dpdk"})
	})
	runStatic("so does one that arrives as kubelet stops", func(_ *testing.T, r *rig) {
		var pinned string
		r.systemd.Before = func(_ context.Context, call string) error {
			if call == "stop" && pinned == "" {
				r.PinMemory(r.runPod("late", ram.GiB))
				pinned = r.Read(fakenode.MemoryCheckpoint)
			}
			return nil
		}
		r.wantFinding(r.split(splitLarge), "pinned-pods", "ns/late")
		r.wantFile(fakenode.MemoryCheckpoint, pinned)
		r.wantFile(mainFile, staticMemory)
		r.wantRunning("15")
	})
	runStatic("the entry of a pod that is gone stops nothing", func(_ *testing.T, r *rig) {
		r.PinMemory("gone")
		r.must(r.split(splitLarge))
	})
	runStatic("a restart by hand cannot reset the checkpoint", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, splitLarge)
		r.refuse("checkpoint-needs-stop", []string{"memory_manager_state"}, "restart=never")
	})
	runStatic("a boot with other huge pages is repaired", func(_ *testing.T, r *rig) {
		r.must(r.split(splitLarge))
		r.SetRAM(fakenode.RAM{Total: total, Nodes: 2, PagesPerNode: 6})
		r.systemd.PowerCycle()
		r.mustApply()
		r.systemd.StartKubelet()
		r.wantMemory(24 * ram.GiB)
	})
	runStatic("so is one with a few kB less", func(_ *testing.T, r *rig) {
		r.must(r.split(splitLarge))
		written := r.Read(mainFile)
		r.PinMemory(r.runPod("dpdk", ram.GiB))
		r.SetRAM(fakenode.RAM{Total: total - 8*ram.KiB, Nodes: 2, PagesPerNode: 4})
		r.systemd.PowerCycle()
		r.mustApply()
		r.systemd.StartKubelet()
		r.wantMemory(24 * ram.GiB)
		r.wantFile(mainFile, written)
	})
	runStatic("a threshold in percent cannot be matched", func(_ *testing.T, r *rig) {
		r.systemd.StopKubelet()
		r.Write(mainFile, staticMemory+"evictionHard: {memory.available: 5%}\n")
		r.Write(config.DefaultPath, splitLarge)
		r.refuse("memory-split", []string{"5%"})
	})
}

func TestPodsThatHoldNovasPages(t *testing.T) {
	const keepsFour = splitLarge + "\nhugePages: {default: {size: 1Gi, perNode: 4}}"
	runMemory(t, "are reported, and keep more from going to Nova", func(_ *testing.T, r *rig) {
		r.install(fakenode.RAM{Total: total, PagesPerNode: 16})
		uid := r.runPod("dpdk", ram.GiB)
		hold := func(pages ram.Bytes) {
			for _, group := range []string{census.PodsSlice, fakenode.PodCgroup(string(uid))} {
				r.Write("/sys/fs/cgroup"+group+"/hugetlb.1GB.current", fmt.Sprint(int64(pages*ram.GiB)))
			}
		}
		hold(4)
		r.wantNoFinding(r.must(r.split(keepsFour)), "pods-hold-nova-pages")
		hold(5)
		r.wantFinding(r.mustApply(), "pods-hold-nova-pages", "ns/dpdk (5Gi)", "all but 4Gi")
		hold(4)
		r.Write(config.DefaultPath, splitLarge)
		r.refuse("pods-hold-nova-pages", nil)
		r.Write("/sys/fs/cgroup"+census.PodsSlice+"/hugetlb.1GB.current", "junk")
		r.refuse("tasks-unknown", []string{"hugetlb.1GB.current"})
	})
}
