//go:build integration

package nova_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/v1alpha1"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func testCPUSets(t *testing.T, n *space) {
	n.addNode(t, "compute-1", annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"4-7","cpuSharedSet":"2-3"}`))
	n.addNode(t, "compute-2", annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"15,8,9,10,011","cpuSharedSet":"","future":1}`))
	n.addNode(t, "compute-3", annotated(nodeapi.NovaAnnotation, `{"cpuDedicatedSet":"4-7\n[DEFAULT]\ndebug=true"}`))
	n.setPolicy(t, "novaCPUSets: true")
	n.apply(t, daemonSet("nova", "compute"))

	pods := n.awaitPods(t, "compute", 3, true)
	equal(t, "sets on compute-1", nodeapi.NovaCPUs{Dedicated: "4-7", Shared: "2-3"}, novaReads(t, pods[0]))
	equal(t, "sets on compute-2", nodeapi.NovaCPUs{Dedicated: "8-11,15"}, novaReads(t, pods[1]))
	out, err := initContainer(t, pods[2]).CombinedOutput()
	if err == nil {
		t.Error("nova-compute would start on a Node without sets")
	}
	contains(t, string(out), "No CPU sets", nodeapi.NovaAnnotation)
	n.awaitComputePods(t, "compute-3 NoCPUSets")

	current := func(i int) corev1.Pod { return n.awaitPods(t, "compute", 3, true)[i] }
	setCPUs := func(node, dedicated string) {
		n.kubectl(t, "annotate", "--overwrite", "node", node, fmt.Sprintf(`%s={"cpuDedicatedSet":%q,"cpuSharedSet":"2-3"}`, nodeapi.NovaAnnotation, dedicated))
	}
	setCPUs("compute-3", "6")
	n.awaitComputePods(t, "")
	equal(t, "late sets on compute-3", nodeapi.NovaCPUs{Dedicated: "6", Shared: "2-3"}, novaReads(t, current(2)))

	n.startCompute(t, pods[0], "first")
	n.startCompute(t, pods[1], "first")
	setCPUs("compute-1", "6-7")
	n.awaitComputePods(t, "compute-1 NeedsRestart")
	n.awaitReason(t, "nova", string(v1alpha1.NeedsRestart))
	setCPUs("compute-1", "4-7")
	n.awaitComputePods(t, "")

	setCPUs("compute-1", "7")
	n.awaitComputePods(t, "compute-1 NeedsRestart")
	equal(t, "pod", pods[0].UID, current(0).UID)
	equal(t, "generation", 1, n.daemonSet(t, "nova-compute").Generation)
	equal(t, "sets at the next start", nodeapi.NovaCPUs{Dedicated: "7", Shared: "2-3"}, novaReads(t, current(0)))
	n.startCompute(t, pods[0], "second")
	n.awaitComputePods(t, "")

	n.kubectl(t, "annotate", "--overwrite", "node", "compute-1", nodeapi.NovaAnnotation+`={"cpuDedicatedSet":"","cpuSharedSet":""}`)
	n.awaitComputePods(t, "compute-1 NeedsRestart")
	if initContainer(t, current(0)).Run() == nil {
		t.Error("after a reboot, nova-compute would start on CPUs that were taken away")
	}
}

func (n *space) awaitComputePods(t *testing.T, want string) {
	t.Helper()
	eventually(t, "compute pods in the status", want, func() string { return n.field(t, "nwp/nova", ".status.computePods[*]['node','state']") })
}

// startCompute reports, as kubelet would, that a container has started.
func (n *space) startCompute(t *testing.T, pod corev1.Pod, id string) {
	t.Helper()
	n.kubectl(t, "patch", "pod", pod.Name, "--subresource=status", "-p",
		`{"status":{"phase":"Running","containerStatuses":[{"name":"nova-compute","containerID":"containerd://`+id+`","state":{"running":{}}}]}}`)
}

// environment resolves a container's variables as kubelet does.
func environment(pod corev1.Pod, c corev1.Container) []string {
	env := []string{}
	for _, v := range c.Env {
		if v.ValueFrom != nil && v.ValueFrom.FieldRef != nil {
			v.Value = annotationOf(pod, v.ValueFrom.FieldRef)
		}
		env = append(env, v.Name+"="+v.Value)
	}
	return env
}

func initContainer(t *testing.T, pod corev1.Pod) *exec.Cmd {
	t.Helper()
	for _, c := range pod.Spec.InitContainers {
		if c.Name == "nova-cpu-sets" {
			cmd, err := gateCommand(t, pod, c)
			check(t, err)
			return cmd
		}
	}
	t.Fatalf("pod %s has no init container that waits for CPU sets", pod.Name)
	return nil
}

// novaReads runs the pod's init container, and then oslo.config in the main
// container's environment, with a nova.conf that says something else.
func novaReads(t *testing.T, pod corev1.Pod) (cpus nodeapi.NovaCPUs) {
	t.Helper()
	python := tools.Path(t, "python3-oslo.config")
	run(t, initContainer(t, pod))
	conf := filepath.Join(t.TempDir(), "nova.conf")
	check(t, os.WriteFile(conf, []byte("[compute]\ncpu_dedicated_set = 100\ncpu_shared_set = 101\n"), 0o600))
	cmd := exec.CommandContext(t.Context(), python, "-W", "ignore", "testdata/read_cpu_sets.py", "--config-file", conf)
	cmd.Env = environment(pod, pod.Spec.Containers[0])
	check(t, json.Unmarshal([]byte(run(t, cmd)), &cpus))
	return cpus
}
