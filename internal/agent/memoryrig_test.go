package agent_test

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// The machine of the memory tests has a total that is no whole MiB, as real ones have.
const (
	total = 64*ram.GiB + 300*ram.KiB

	splitSmall = "memory: {platform: 8Gi, default: 16Gi, vm: rest}"
	splitLarge = "memory: {platform: 8Gi, default: 24Gi, vm: rest}"

	sitesRatio = "[DEFAULT]\nram_allocation_ratio = 1.0\n"

	staticMemory = original + "memoryManagerPolicy: Static\nreservedMemory:\n- numaNode: 0 # Ours too.\n  limits:\n    memory: 100Mi\n"
)

// Nova's settings under the two splits, without huge pages.
var (
	reserveSmall = nodeapi.NovaMemory{ReservedMB: 24 << 10}
	reserveLarge = nodeapi.NovaMemory{ReservedMB: 32 << 10}
)

func runMemory(t *testing.T, name string, test func(*testing.T, *rig), kubeletFlags ...string) {
	t.Helper()
	run(t, name, func(t *testing.T, r *rig) {
		r.install(fakenode.RAM{Total: total})
		test(t, r)
	}, kubeletFlags...)
}

// install gives the node memory, which kubelet then counts.
func (r *rig) install(memory fakenode.RAM) {
	r.optsOutOfFence = true
	r.SetRAM(memory)
	r.UseMemory(census.PodsSlice, 0)
	r.Remove(fakenode.MemoryCheckpoint)
	time.Sleep(time.Second)
	r.restartWith(r.Read(mainFile))
	r.systemd.Starts = 0
}

func (r *rig) split(text string, settings ...string) *outcome.Outcome {
	r.Write(config.DefaultPath, text)
	return r.apply(settings...)
}

// runPod adds a pod that requests next to nothing, and uses much.
func (r *rig) runPod(name string, used ram.Bytes) types.UID {
	uid := r.addPod(name, "10m").UID
	r.Spawn(fakenode.Process{PID: 300 + len(r.cluster.PodList), Cgroup: fakenode.PodCgroup(string(uid)), Argv: []string{name}})
	r.UseMemory(fakenode.PodCgroup(string(uid)), used)
	r.UseMemory(census.PodsSlice, used)
	return uid
}

// limitSystem has kubelet enforce its system reservation on services that use 7Gi.
func (r *rig) limitSystem() {
	r.restartWith(original + "systemReservedCgroup: /system.slice\nenforceNodeAllocatable: [pods, system-reserved]\n")
	r.UseMemory("/system.slice", 7*ram.GiB)
}

// failNextKubelet has one kubelet come up healthy, but with the wrong allocatable CPU.
func (r *rig) failNextKubelet(meanwhile func()) {
	r.systemd.Report = func(s fakenode.Status) {
		meanwhile()
		s.Allocatable++
		r.cluster.Report(s)
		r.systemd.Report = r.cluster.Report
	}
}

func (r *rig) podsMemory() ram.Bytes { return ram.Of(r.cluster.Object.Status.Allocatable.Memory()) }

func (r *rig) wantMemory(want ram.Bytes) {
	r.t.Helper()
	if got := r.podsMemory(); r.systemd.Config == nil || !got.IsNear(want) {
		r.t.Errorf("kubelet runs: %t, with allocatable memory %s; want it to run with %s", r.systemd.Config != nil, got, want)
	}
}

func (r *rig) wantNoFinding(result *outcome.Outcome, code string) {
	r.t.Helper()
	if result.Findings.Has(code) {
		r.t.Errorf("%s is among %v", code, result.Findings)
	}
}

// runSplit gives a test a Nova that has settled on a split, and fails it if memory is then ever promised twice.
func runSplit(t *testing.T, name string, forms []form, first string, test func(*testing.T, *novaRig)) {
	t.Helper()
	runNova(t, name, forms, func(t *testing.T, n *novaRig) {
		n.Write(fakenode.NovaConf, sitesRatio)
		n.install(fakenode.RAM{Total: total})
		if n.resplit(first); n.compute.OfferedMemory() != n.compute.RunningMemory {
			n.restartCompute()
		}
		n.must(n.again())
		n.compute.Stop()
		n.compute.Starts, n.systemd.Starts = 100, 0
		n.restartCompute()
		n.must(n.again())
		n.meanwhile = n.checkPromises
		test(t, n)
	})
}

func (n *novaRig) resplit(text string) *outcome.Outcome { return n.split(text, n.settings...) }

func (n *novaRig) restartCompute() {
	time.Sleep(time.Second)
	n.compute.Start()
	time.Sleep(time.Minute)
}

// checkPromises holds for splits that leave the platform 8Gi.
func (n *novaRig) checkPromises() {
	for _, nova := range []nodeapi.NovaMemory{n.compute.OfferedMemory(), n.compute.RunningMemory} {
		if reserved := ram.Bytes(nova.ReservedMB) * ram.MiB; reserved > 0 && (n.podsMemory() + 8*ram.GiB).Exceeds(reserved) {
			n.t.Errorf("pods have %s, and Nova reserves only %s", n.podsMemory(), reserved)
		}
	}
}

func (n *novaRig) wantSplit(pods ram.Bytes, nova nodeapi.NovaMemory) {
	n.t.Helper()
	if n.compute.OfferedMemory() != nova || n.compute.RunningMemory != nova {
		n.t.Errorf("Nova is offered %v and runs with %v, want %v", n.compute.OfferedMemory(), n.compute.RunningMemory, nova)
	}
	n.wantMemory(pods)
	n.wantHandover("")
}

// wantRestarts counts those since runSplit began the test.
func (n *novaRig) wantRestarts(kubelet, compute int) {
	n.t.Helper()
	if n.wantStarts(kubelet); n.compute.Starts-101 != compute {
		n.t.Errorf("nova-compute was restarted %d times, want %d", n.compute.Starts-101, compute)
	}
}
