package agent_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/outcome"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/state"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/systemd"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// setPressure leaves the Node with Ready and these conditions.
func (r *rig) setPressure(kinds ...corev1.NodeConditionType) {
	status := &r.cluster.Object.Status
	status.Conditions = status.Conditions[:1]
	for _, kind := range kinds {
		status.Conditions = append(status.Conditions, corev1.NodeCondition{Type: kind, Status: corev1.ConditionTrue})
	}
}

// addRunningPod is addPod with the status that a real kubelet gives.
func (r *rig) addRunningPod(name, cpu string) *corev1.Pod {
	pod := r.addPod(name, cpu)
	pod.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}}}
	return pod
}

// onNextStart does something as the next kubelet comes up, and no later one.
func (r *rig) onNextStart(do func()) {
	r.systemd.Report = func(s fakenode.Status) {
		r.systemd.Report = r.cluster.Report
		r.cluster.Report(s)
		do()
	}
}

// podEvent is a change of the pods, some time after kubelet has started.
type podEvent struct {
	after time.Duration
	do    func()
}

// afterNextStart makes each change before the first call to the API server that follows its time.
func (r *rig) afterNextStart(events ...podEvent) {
	r.onNextStart(func() {
		started := time.Now()
		r.cluster.Before = func(string) error {
			for len(events) > 0 && time.Since(started) >= events[0].after {
				events[0].do()
				events = events[1:]
			}
			return nil
		}
	})
}

func (r *rig) rejectFirstPod() {
	r.cluster.PodList[0].Status = corev1.PodStatus{Phase: corev1.PodFailed, Reason: "UnexpectedAdmissionError", Message: "Pod was rejected: no reason"}
}

// blankFirstPod is what a rejection first shows.
func (r *rig) blankFirstPod() {
	r.cluster.PodList[0].Status = corev1.PodStatus{Phase: corev1.PodRunning}
}

func TestReadmissionGates(t *testing.T) {
	run(t, "pressure is waited out", func(_ *testing.T, r *rig) {
		r.addPod("web", "1")
		r.setPressure(corev1.NodeDiskPressure)
		r.refuse("node-pressure", []string{"DiskPressure", "ns/web"})
		r.wantState(nodeapi.Pending)
		r.setPressure(corev1.NodeMemoryPressure)
		r.mustApply()
	})
	run(t, "pressure stops no write that restarts nothing", func(_ *testing.T, r *rig) {
		r.addPod("web", "1")
		r.setPressure(corev1.NodeDiskPressure)
		r.apply("restart=never")
		r.wantFile(mainFile, applied)
	})
	run(t, "a NoExecute taint", func(_ *testing.T, r *rig) {
		r.addPod("web", "1")
		r.cluster.Object.Spec.Taints = []corev1.Taint{{Key: "repair", Effect: corev1.TaintEffectNoExecute}}
		r.refuse("pod-not-tolerating", []string{"ns/web (repair:NoExecute)"})
	})
	run(t, "a pod that cannot be pinned", func(_ *testing.T, r *rig) {
		r.addPod("db", "5").Status.QOSClass = corev1.PodQOSGuaranteed
		r.Write(config.DefaultPath, "kubelet: {common: {cpuManagerPolicyOptions: {full-pcpus-only: 'true'}}}")
		r.refuse("pod-cannot-pin", []string{"ns/db", "multiple of 2"}, "reserve=strict", "role=worker")
	})
	run(t, "only a plugin's resource is a device", func(_ *testing.T, r *rig) {
		const checkpoint = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
		r.addPod("vnf", "1").Spec.Containers[0].Resources.Limits = corev1.ResourceList{"example.com/sriov": resource.MustParse("1")}
		r.Write(checkpoint, `{"Data":{"PodDeviceEntries":null,"RegisteredDevices":{"example.com/sriov":["0"]}},"Checksum":1}`)
		r.refuse("device-pod-not-running", []string{"ns/vnf (container main, with example.com/sriov)"})
		r.Write(checkpoint, `{"Data":{"PodDeviceEntries":null,"RegisteredDevices":{}},"Checksum":1}`)
		r.mustApply()
	})
	const hugePages = "/sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"
	run(t, "huge pages added since kubelet started", func(_ *testing.T, r *rig) {
		r.addPod("db", "1").Spec.Containers[0].Resources.Requests[corev1.ResourceMemory] = resource.MustParse("10Gi")
		r.Write("/proc/meminfo", "MemTotal:       16777216 kB\n")
		r.Write(hugePages, "8\n")
		r.refuse("pods-do-not-fit", []string{"10Gi of memory", "only 8092Mi", "ns/db"})
		r.Write(hugePages, "4\n")
		r.mustApply()
	})
	run(t, "and the memory manager's checkpoint", func(_ *testing.T, r *rig) {
		r.restartWith(original + "memoryManagerPolicy: Static\n")
		r.Write("/var/lib/kubelet/memory_manager_state", "{}")
		r.Write(hugePages, "8\n")
		r.refuse("memory-checkpoint", []string{"8Gi of hugepages-1Gi"})
		r.cluster.Object.Status.Capacity["hugepages-1Gi"] = resource.MustParse("8Gi")
		r.mustApply()
	})
	run(t, "a role's maxPods and thresholds", func(_ *testing.T, r *rig) {
		r.addPod("old", "0")
		r.addPod("new", "0")
		r.Write("/proc/meminfo", "MemTotal: 16777216 kB\nMemAvailable: 1048576 kB\n")
		r.Write(config.DefaultPath, "kubelet: {worker: {maxPods: 1}, master: {evictionHard: {memory.available: 2Gi}}}")
		r.refuse("pods-do-not-fit", []string{"maxPods", "would fail ns/new"}, "role=worker")
		r.refuse("node-pressure", []string{"2Gi of memory", "ns/old"}, "role=master")
	})
	run(t, "conmon is no task of its pod", func(t *testing.T, r *rig) {
		r.Spawn(fakenode.Process{PID: 500, Cgroup: fakenode.PodCgroup(string(r.addPod("web", "1").UID)), Argv: []string{"/usr/bin/conmon"}, CPUs: "4"})
		r.mustApply("reserve=strict")
		topology, err := cpupool.ReadTopology(fakenode.R.Sysfs())
		check(t, err)
		pools := cpupool.Pools{{Name: "vm", Role: cpupool.RoleVM, CPUs: topology.Online}}
		if breaches := r.agent().Audit(t.Context(), topology, &layout.Layout{Online: cpupool.Layout{Pools: pools}}).Breaches; len(breaches) > 0 {
			t.Errorf("the audit finds %v", breaches)
		}
	})
}

func TestFullPool(t *testing.T) {
	run(t, "is a warning while kubelet runs, and repaired before it starts", func(_ *testing.T, r *rig) {
		r.mustApply("reserve=strict")
		uid := string(r.addPod("pinned", "6").UID)
		r.Spawn(fakenode.Process{PID: 500, Cgroup: fakenode.PodCgroup(uid), Argv: []string{"db"}, CPUs: "1-3,9-11"})
		full := `{"policyName":"static","defaultCpuSet":"","entries":{"` + uid + `":{"main":"1-3,9-11"}}}`
		r.Write(fakenode.Checkpoint, full)
		r.wantFinding(r.mustApply("reserve=strict"), "checkpoint-stale", "empty shared set")
		r.wantFile(fakenode.Checkpoint, full)
		r.systemd.StopKubelet()
		r.mustApply("reserve=strict")
		r.wantFile(state.OldCheckpoint, full)
		r.systemd.StartKubelet()
		r.wantRunning("6")
	})
	run(t, "is not Applied until a kubelet that has started on it is Ready", func(_ *testing.T, r *rig) {
		r.mustApply("reserve=strict")
		wantWhenReady := func(ready corev1.ConditionStatus, want nodeapi.State, reason string) {
			r.cluster.Object.Status.Conditions[0].Status = ready
			r.mustApply("reserve=strict")
			r.wantStatus(want, reason)
		}
		// A real kubelet runs for some seconds before it reads the file.
		r.systemd.PowerCycle()
		r.Write(fakenode.Checkpoint, `{"policyName":"static","defaultCpuSet":"","entries":{"uid":{"main":"1-3,9-11"}}}`)
		r.systemd.Report = nil
		r.systemd.Adopt(900, 0)
		wantWhenReady(corev1.ConditionTrue, nodeapi.Pending, "kubelet-unsettled")
		r.systemd.Report = r.cluster.Report
		r.systemd.Adopt(901, 0)
		time.Sleep(time.Minute)
		wantWhenReady(corev1.ConditionFalse, nodeapi.Pending, "kubelet-unsettled")
		wantWhenReady(corev1.ConditionTrue, nodeapi.Applied, "is 6")
	})
}

func TestPodsAreVerified(t *testing.T) {
	patient := []string{"settle=10s", "verify-timeout=1m"}
	run(t, "a rejected pod fails the change and halts the rollout", func(t *testing.T, r *rig) {
		r.mayLease = true
		r.addRunningPod("web", "1")
		r.onNextStart(r.rejectFirstPod)
		r.wantFinding(r.apply(), "rolled-back", "ns/web (UnexpectedAdmissionError: Pod was rejected: no reason)")
		r.wantFile(mainFile, original)
		r.wantRunning("15")
		if !strings.Contains(r.cluster.Server.Halted(), "ns/web") {
			t.Errorf("the slots are %v", r.cluster.Server.Leases)
		}
	})
	run(t, "the reason follows the first sign", func(_ *testing.T, r *rig) {
		r.addRunningPod("web", "1")
		r.afterNextStart(podEvent{time.Second, r.blankFirstPod}, podEvent{6 * time.Second, r.rejectFirstPod})
		r.wantFinding(r.apply(patient...), "rolled-back", "no reason")
	})
	run(t, "its controller deletes it while kubelet settles", func(_ *testing.T, r *rig) {
		r.addRunningPod("web", "1")
		r.afterNextStart(podEvent{time.Second, r.blankFirstPod}, podEvent{4 * time.Second, func() { r.cluster.PodList = nil }})
		r.wantFinding(r.apply(patient...), "rolled-back", "ns/web (rejected")
	})
	run(t, "a Node that turns Ready late", func(_ *testing.T, r *rig) {
		r.addRunningPod("web", "1")
		report := func() { r.cluster.Object.Status.Conditions[0].LastHeartbeatTime = metav1.Now() }
		r.afterNextStart(podEvent{10 * time.Second, report}, podEvent{15 * time.Second, r.rejectFirstPod})
		r.wantFinding(r.apply(patient...), "rolled-back", "ns/web")
	})
	run(t, "what is no doing of the restart", func(_ *testing.T, r *rig) {
		r.addRunningPod("failed-before", "1")
		r.rejectFirstPod()
		r.addRunningPod("job", "1").Spec.RestartPolicy = corev1.RestartPolicyNever
		r.addRunningPod("deleted", "1").Spec.RestartPolicy = corev1.RestartPolicyNever
		r.onNextStart(func() {
			r.cluster.PodList[1].Status.Phase = corev1.PodSucceeded
			r.cluster.PodList = r.cluster.PodList[:2]
		})
		r.mustApply()
	})
	run(t, "a loss that an override has accepted", func(_ *testing.T, r *rig) {
		r.addRunningPod("big", "7")
		r.onNextStart(r.rejectFirstPod)
		r.mustApply("override=pods-do-not-fit")
	})
	run(t, "a loss that an override has only risked", func(_ *testing.T, r *rig) {
		r.addRunningPod("web", "1")
		r.setPressure(corev1.NodeDiskPressure)
		r.onNextStart(r.rejectFirstPod)
		r.wantFinding(r.apply("override=node-pressure"), "rolled-back", "ns/web")
	})
	run(t, "a loss to the rollback's own restart", func(_ *testing.T, r *rig) {
		r.addRunningPod("web", "1")
		// The first kubelet dies before it reports.
		r.onNextStart(r.rejectFirstPod)
		r.wantFinding(r.apply(fatal), "rolled-back", "kubelet exited", "on the old config", "ns/web")
	})
	run(t, "pods that cannot be listed are waited for, and no fault", func(t *testing.T, r *rig) {
		r.addRunningPod("web", "1").Spec.RestartPolicy = corev1.RestartPolicyNever
		r.onNextStart(func() { r.onCall("pods", func() error { return errDown }) })
		start := time.Now()
		r.mustApply(patient...)
		if took := time.Since(start); took < time.Minute {
			t.Errorf("it gave up after %s", took)
		}
	})
	run(t, "the guard sees what the agent did not live to", func(t *testing.T, r *rig) {
		r.addRunningPod("web", "1")
		r.onNextStart(func() { r.rejectFirstPod(); panic(errKilled) })
		process(func() { r.apply() })
		check(t, r.agent().Guard(t.Context(), false))
		r.wantFile(mainFile, original)
		r.wantState(nodeapi.RolledBack)
	})
}

func TestRollbackSparesPods(t *testing.T) {
	postpone := func(r *rig) {
		r.addRunningPod("lost", "1")
		r.addRunningPod("left", "1")
		r.onNextStart(func() { r.rejectFirstPod(); r.setPressure(corev1.NodeDiskPressure) })
		r.wantFinding(r.apply("reserve=strict"), "rollback-waits", "ns/lost", "DiskPressure", "ns/left")
		r.wantFile(mainFile, original)
		r.wantState(nodeapi.RolledBack)
		r.wantClosed(true)
		r.wantStarts(1)
	}
	finish := func(r *rig) {
		check(r.t, r.agent().Guard(r.t.Context(), false))
		r.wantWhole("in the end", original+"|")
		r.wantClosed(false)
		r.wantFinding(r.apply("reserve=strict"), "rolled-back", "ns/lost")
	}
	run(t, "until the pressure ends", func(t *testing.T, r *rig) {
		postpone(r)
		r.cutAPI()
		if r.agent().Guard(t.Context(), false) == nil {
			t.Error("the guard has given up")
		}
		r.wantStarts(1)
		r.heal()
		r.setPressure()
		finish(r)
	})
	run(t, "or kubelet dies", func(_ *testing.T, r *rig) {
		postpone(r)
		r.systemd.StopKubelet()
		finish(r)
	})
	run(t, "but not at the price of a kubelet that is unwell", func(_ *testing.T, r *rig) {
		r.addRunningPod("web", "1")
		r.onNextStart(func() {
			r.setPressure(corev1.NodeDiskPressure)
			r.health = errDown
			r.onNextStart(func() { r.health = nil })
		})
		r.wantFinding(r.apply(), "rolled-back", "not healthy")
	})
}

// supervised is a unit whose main process is not kubelet. It ends kubelet's process and starts another at the given times.
type supervised struct {
	*fakenode.Systemd
	rig   *rig
	exits []time.Time
}

func (s *supervised) Status(ctx context.Context, name string) (systemd.Status, error) {
	if len(s.exits) > 0 && time.Now().After(s.exits[0]) && s.rig.Read(mainFile) != original {
		s.exits = slices.Delete(s.exits, 0, 1)
		s.StartKubelet()
	}
	status, err := s.Systemd.Status(ctx, name)
	status.MainPID = 50
	return status, err
}

func TestSupervisedKubelet(t *testing.T) {
	apply := func(r *rig, exits int) *outcome.Outcome {
		s := &supervised{Systemd: r.systemd, rig: r}
		for i := range exits {
			s.exits = append(s.exits, time.Now().Add(time.Duration(i+1)*4*time.Second))
		}
		a := r.agent("settle=10s", "verify-timeout=30s")
		a.Systemd = s
		return a.Apply(r.t.Context(), false)
	}
	run(t, "a crash loop is rolled back", func(_ *testing.T, r *rig) {
		r.wantFinding(apply(r, 100), "rolled-back", "does not stay up for 10s")
		r.wantRunning("15")
	})
	run(t, "one exit only starts the settling time anew", func(t *testing.T, r *rig) {
		start := time.Now()
		r.must(apply(r, 1))
		if took := time.Since(start); took < 14*time.Second {
			t.Errorf("it was verified after %s", took)
		}
	})
}
