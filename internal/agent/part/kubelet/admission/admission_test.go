package admission_test

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"
	"sigs.k8s.io/yaml"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/kubeletfacts"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/part/kubelet/admission"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	value := new(T)
	if err := yaml.UnmarshalStrict([]byte("{"+text+"}"), value); err != nil {
		t.Fatalf("%s: %v", text, err)
	}
	return value
}

// pods returns pods named a, b and so on, with those names as their UIDs.
func pods(t *testing.T, texts ...string) []*corev1.Pod {
	t.Helper()
	var all []*corev1.Pod
	for i, text := range texts {
		name := string(rune('a' + i))
		pod := parse[corev1.Pod](t, text)
		pod.Name, pod.UID, pod.Spec.NodeName = name, types.UID(name), "node"
		all = append(all, pod)
	}
	return all
}

func load(t *testing.T, text string, flags ...string) *kubeletcfg.Config {
	t.Helper()
	c, found := kubeletcfg.Load(kubeletcfg.Sources{Main: &kubeletcfg.File{Data: []byte(kubeletcfg.Header + text)}, Args: flags})
	if len(found) > 0 {
		t.Fatal(found)
	}
	return c
}

// wantRejected compares the names of the rejected pods, run together.
func wantRejected(t *testing.T, what string, got admission.Objections, want string) {
	t.Helper()
	var names string
	for _, objection := range got {
		for _, pod := range objection.Pods {
			names += pod.Name
		}
	}
	if names != want {
		t.Errorf("%s: rejected %q, want %q: %v", what, names, want, got.Findings())
	}
}

func TestPressureAndTaints(t *testing.T) {
	all := pods(t,
		"status: {qosClass: BestEffort}",
		"status: {qosClass: Burstable}",
		"status: {qosClass: BestEffort}, spec: {tolerations: [{operator: Exists}]}",
		"status: {qosClass: BestEffort}, spec: {priority: 2000000000}",
		"status: {qosClass: BestEffort}, metadata: {annotations: {kubernetes.io/config.mirror: x}}",
		"status: {qosClass: BestEffort}, metadata: {deletionTimestamp: '2025-01-01T00:00:00Z'}")
	const memory = "{type: MemoryPressure, status: 'True'}"
	for node, want := range map[string]string{
		"status: {conditions: [" + memory + "]}":                                                             "a",
		"status: {conditions: [{type: DiskPressure, status: 'True'}]}":                                       "abc",
		"status: {conditions: [" + memory + ", {type: PIDPressure, status: 'True'}]}":                        "abc",
		"status: {conditions: [{type: DiskPressure, status: 'False'}, {type: Ready, status: 'True'}]}":       "",
		"spec: {taints: [{key: k, effect: NoExecute}]}":                                                      "abd",
		"spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}": "",
	} {
		wantRejected(t, node, admission.CheckMoment(parse[corev1.Node](t, node), census.Devices{}, all), want)
	}
}

func TestDevices(t *testing.T) {
	const gpu, running = "{name: gpu, resources: {limits: {example.com/gpu: 1}}}", "{name: gpu, state: {running: {}}}"
	node := parse[corev1.Node](t, "status: {capacity: {example.com/gpu: 2}}")
	for pod, want := range map[string]string{
		"spec: {containers: [" + gpu + "]}, status: {containerStatuses: [" + running + "]}":                   "",
		"spec: {containers: [" + gpu + ", {name: other}]}, status: {containerStatuses: [" + running + "]}":    "",
		"spec: {containers: [" + gpu + "]}, status: {containerStatuses: [{name: gpu, state: {waiting: {}}}]}": "a",
		"spec: {containers: [" + gpu + "]}": "a",
		"spec: {initContainers: [" + gpu + "]}, status: {initContainerStatuses: [{name: gpu, state: {terminated: {}}}]}": "a",
		"spec: {containers: [{name: c, resources: {limits: {example.com/gpu: 0, example.com/licence: 1, cpu: 1}}}]}":     "",
		"spec: {containers: [{name: c, resources: {claims: [{name: gpu}]}}]}":                                            "",
	} {
		wantRejected(t, pod, admission.CheckMoment(node, census.Devices{}, pods(t, pod)), want)
	}
}

func TestAllocatable(t *testing.T) {
	m := kubeletfacts.Machine{Online: cpuset.New(0, 1, 2, 3), Capacity: *parse[corev1.ResourceList](t, "memory: 10Gi, ephemeral-storage: 100Gi, hugepages-1Gi: 2Gi")}
	for _, c := range []struct{ config, flag, want string }{
		{"", "", "8092Mi 90Gi 110"},
		{"systemReserved: {memory: 1Gi}\nkubeReserved: {memory: 924Mi, ephemeral-storage: 10Gi}", "", "6Gi 80Gi 110"},
		{"evictionHard: {memory.available: 10%}", "", "7Gi 100Gi 110"},
		{"evictionHard: {memory.available: 1Gi}\nmergeDefaultEvictionSettings: true", "", "7Gi 90Gi 110"},
		{"evictionHard: {nodefs.available: 100%}", "", "8Gi 100Gi 110"},
		{"evictionHard: {nodefs.available: 1Gi}", "--eviction-hard=memory.available<2Gi,imagefs.available<5%", "6Gi 100Gi 110"},
		{"systemReserved: {memory: 1Ti}\nmaxPods: 50", "", "0 90Gi 50"},
		{"maxPods: 50\npodsPerCore: 10", "", "8092Mi 90Gi 40"},
		{"maxPods: 50", "--max-pods=200", "8092Mi 90Gi 200"},
	} {
		offered := m.Allocatable(load(t, c.config, c.flag))
		if got := fmt.Sprint(offered.Memory(), offered.StorageEphemeral(), offered.Pods()); got != c.want {
			t.Errorf("%q %s: got %s, want %s", c.config, c.flag, got, c.want)
		}
	}
}

func TestFit(t *testing.T) {
	asks := func(requests string) string {
		return "spec: {containers: [{name: c, resources: {requests: {" + requests + "}}}]}"
	}
	const holdsTwo = "containerStatuses: [{name: c, allocatedResources: {cpu: 2}, resources: {requests: {cpu: 2}}}]"
	pending := func(reason string) string {
		return ", status: {conditions: [{type: PodResizePending, status: 'True', reason: " + reason + "}], " + holdsTwo + "}"
	}
	allocatable := *parse[corev1.ResourceList](t, "cpu: 6, memory: 4Gi, hugepages-2Mi: 0, pods: 3, example.com/gpu: 0")
	for _, c := range []struct {
		name string
		pods []string
		want string
	}{
		{"oldest first", []string{asks("memory: 3Gi"), asks("memory: 2Gi"), asks("memory: 1Gi")}, "b"},
		{"huge pages that are gone", []string{asks("hugepages-2Mi: 2Mi")}, "a"},
		{"too many", []string{"", "", "", ""}, "d"},
		{"a plugin that is away", []string{asks("example.com/gpu: 1")}, ""},
		{"limits stand in for requests", []string{"spec: {containers: [{resources: {requests: {cpu: 1}, limits: {memory: 5Gi}}}]}"}, "a"},
		{"a deferred resize", []string{asks("cpu: 3"), asks("cpu: 4") + pending("Deferred")}, ""},
		{"an infeasible resize", []string{asks("cpu: 3"), asks("cpu: 40") + pending("Infeasible")}, ""},
		{"what that pod holds", []string{asks("cpu: 5"), asks("cpu: 40") + pending("Infeasible")}, "b"},
		{"a deferred resize on 1.32", []string{asks("cpu: 3"),
			asks("cpu: 4") + ", status: {resize: Deferred, containerStatuses: [{name: c, resources: {requests: {cpu: 2}}}]}"}, ""},
		{"a deferred resize of the pod", []string{asks("cpu: 3"), "spec: {resources: {requests: {cpu: 4}}}, " +
			"status: {conditions: [{type: PodResizePending, status: 'True'}], allocatedResources: {cpu: 2}, resources: {requests: {cpu: 2}}}"}, ""},
		{"a resize under way", []string{asks("cpu: 3"), asks("cpu: 4") + ", status: {" + holdsTwo + "}"}, "b"},
		{"a DRA claim", []string{asks("cpu: 3"), asks("cpu: 1") +
			", status: {nodeAllocatableResourceClaimStatuses: [{resourceClaimName: x, containers: [c], mapping: [{name: cpu, quantity: 3}]}]}"}, "b"},
	} {
		wantRejected(t, c.name, admission.CheckFit(allocatable, pods(t, c.pods...)), c.want)
	}
}

// guaranteed returns a pod whose containers ask for these CPUs. One that starts with i is an init container, and with s a sidecar.
func guaranteed(containers string) string {
	var inits, others []string
	for i, word := range strings.Fields(containers) {
		text := fmt.Sprintf("name: c%d, resources: {limits: {memory: 1Gi, cpu: %s}}", i, strings.TrimLeft(word, "is"))
		switch word[0] {
		case 'i':
			inits = append(inits, "{"+text+"}")
		case 's':
			inits = append(inits, "{restartPolicy: Always, "+text+"}")
		default:
			others = append(others, "{"+text+"}")
		}
	}
	return fmt.Sprintf("spec: {initContainers: [%s], containers: [%s]}", strings.Join(inits, ","), strings.Join(others, ","))
}

func TestPins(t *testing.T) {
	// NUMA node 0 has CPUs 0-3,8-11. The pool has two of those, and four of node 1's.
	topology, err := cpupool.ReadTopology(fakenode.Machine{Sockets: 2, NodesPerSocket: 1, CoresPerNode: 4, Threads: 2}.Sysfs())
	if err != nil {
		t.Fatal(err)
	}
	const (
		static     = "cpuManagerPolicy: static\nreservedSystemCPUs: 0-2,6-10,14-15\n"
		single     = "--topology-manager-policy=single-numa-node"
		restricted = "--topology-manager-policy=restricted"
		perPod     = " --topology-manager-scope=pod"
		fullCores  = "--cpu-manager-policy-options=full-pcpus-only=true"
		holdsFour  = `{"a": {"c0": "4-5,12-13"}}`
	)
	for _, c := range []struct{ flags, version, pins, pods, want string }{
		{"", "", "", "5", ""},
		{"", "", "", "5, 2", "b"},
		{"--cpu-manager-policy=none", "", "", "7", ""},
		{"--topology-manager-policy=best-effort", "", "", "5", ""},
		{single, "", "", "5", "a"},
		{single, "", "", "4500m", ""},
		{single, "", "", "2, 4", ""},
		{single, "", "", "1, 2, 3", "c"},
		{single, "", "", "2 4", ""},
		{single + perPod, "", "", "2 4", "a"},
		{single + perPod, "", "", "i4 2 2", ""},
		{single + perPod, "", "", "s2 3", "a"},
		{single, "", "", "i4 4", ""},
		// The init container's CPUs tie the next container to its node.
		{single, "", "", "i1 4", "a"},
		{restricted, "", "", "5", "a"},
		{restricted + " --reserved-cpus=0", "", "", "9", ""},
		{single + " --reserved-cpus=0", "", "", "9", "a"},
		{fullCores, "", "", "5", "a"},
		{fullCores, "", "", "2, 4", ""},
		{fullCores + " --reserved-cpus=0-6", "", "", "4", "a"},
		{"--reserved-cpus= --kube-reserved=cpu=10500m", "", "", "6", "a"},
		{single, "", holdsFour, "4, 2", ""},
		{single + perPod, "", holdsFour, "4, 2", ""},
		{single, "", `{"gone": {"c0": "4-5"}}`, "4", "a"},
		{single, "", `{"a": {"c0": "3-4"}}`, "2", "a"},
		{fullCores, "v1.34", holdsFour, "4", "a"},
		{fullCores, "v1.38", holdsFour, "4", ""},
	} {
		var checkpoint *kubeletcfg.Checkpoint
		if c.pins != "" {
			checkpoint, err = kubeletcfg.ParseCheckpoint([]byte(`{"policyName": "static", "entries": ` + c.pins + "}"))
			if err != nil {
				t.Fatal(err)
			}
		}
		var texts []string
		for containers := range strings.SplitSeq(c.pods, ",") {
			texts = append(texts, guaranteed(containers))
		}
		got := admission.CheckPins(load(t, static, strings.Fields(c.flags)...), kubeletcfg.Version(c.version), topology, checkpoint, pods(t, texts...))
		wantRejected(t, fmt.Sprint(c), got, c.want)
	}
	unpinned := pods(t, "spec: {containers: [{resources: {requests: {cpu: 5}}}]}",
		"status: {qosClass: Guaranteed}, spec: {resources: {limits: {cpu: 5}}, containers: [{resources: {limits: {cpu: 5}}}]}")
	wantRejected(t, "Burstable and pod-level", admission.CheckPins(load(t, static, single), "", topology, nil, unpinned), "")
}

func TestFate(t *testing.T) {
	const (
		listed  = "containerStatuses: [{name: c}], "
		asIs    = listed + "conditions: [{type: PodScheduled, lastTransitionTime: '2025-01-01T00:00:00Z'}]"
		redated = listed + "conditions: [{type: PodScheduled, lastTransitionTime: '2025-06-01T00:00:00Z'}]"
		failing = ", {type: ContainersReady, status: 'False', reason: PodFailed}]}"
		job     = "spec: {restartPolicy: Never}, "
		deleted = "metadata: {deletionTimestamp: '2025-06-01T00:00:00Z'}, "
	)
	before := admission.Note(parse[corev1.Pod](t, "status: {phase: Running, "+asIs+"}"))
	for _, c := range []struct {
		name, pod string
		isLost    bool
		why       string
	}{
		{"running", "status: {phase: Running, " + asIs + "}", false, ""},
		{"rejected", "status: {phase: Failed, reason: OutOfcpu, message: 'Pod was rejected: no room'}", true, "OutOfcpu: Pod was rejected: no room"},
		{"rejected, and deleted by its controller", deleted + "status: {phase: Failed, reason: NodeAffinity}", true, "NodeAffinity"},
		{"rejected, and not yet killed", "status: {phase: Running}", true, ""},
		{"rejected, and in its grace period", "status: {phase: Running, " + strings.TrimSuffix(redated, "]") + failing, true, ""},
		{"a Job that is crashing", job + "status: {phase: Running, " + strings.TrimSuffix(asIs, "]") + failing, false, ""},
		{"rejected, and exited with 0", "spec: {restartPolicy: Always}, status: {phase: Succeeded, " + asIs + "}", true, ""},
		{"a rejected Job that exited with 0", job + "status: {phase: Succeeded, " + redated + "}", true, ""},
		{"preempted", "status: {phase: Failed, reason: Preempting, " + asIs + "}", true, "Preempting"},
		{"a finished Job", job + "status: {phase: Succeeded, " + asIs + "}", false, ""},
		{"a finished Job that retries", "spec: {restartPolicy: OnFailure}, status: {phase: Succeeded, " + asIs + "}", false, ""},
		{"a crashed Job", job + "status: {phase: Failed, " + asIs + "}", false, ""},
		{"a container with a policy of its own", "spec: {containers: [{restartPolicy: Never}]}, status: {phase: Succeeded, " + asIs + "}", false, ""},
		{"past its deadline", job + "status: {phase: Failed, reason: DeadlineExceeded, " + asIs + "}", false, ""},
		{"past its storage limit", "status: {phase: Failed, reason: Evicted, message: 'Usage of EmptyDir volume x exceeds the limit', " + asIs + "}", false, ""},
		{"deleted", deleted + "status: {phase: Failed, " + asIs + "}", false, ""},
		{"a removed manifest", "metadata: {annotations: {kubernetes.io/config.mirror: x}}, status: {phase: Succeeded, " + asIs + "}", false, ""},
	} {
		if isLost, why := admission.Fate(before, parse[corev1.Pod](t, c.pod)); isLost != c.isLost || why != c.why {
			t.Errorf("%s: got %t and %q, want %t and %q", c.name, isLost, why, c.isLost, c.why)
		}
	}
}
