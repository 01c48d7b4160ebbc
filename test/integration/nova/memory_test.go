//go:build integration

package nova_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/controller/handover"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	pageKiB = 2048
	// novasOwnReserve is the default of reserved_host_memory_mb.
	novasOwnReserve = 512

	// chartCompute has the volume that the chart mounts on Nova's config directory.
	chartCompute = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nova-compute}
spec:
  selector: {matchLabels: {application: nova, component: compute}}
  updateStrategy: {type: OnDelete}
  template:
    metadata: {labels: {application: nova, component: compute}}
    spec:
      containers:
      - {name: nova-compute, image: nova, volumeMounts: [{name: nova-etc-snippets, mountPath: /etc/nova/nova.conf.d/, readOnly: true}]}
      volumes:
      - {name: nova-etc-snippets, projected: {sources: [{secret: {name: nova-ks-etc}}]}}
`
)

var (
	hostMemory = novalab.Memory{TotalMiB: 16384, HugePages: map[int64]int64{pageKiB: 1024}}
	// sixGiB leaves Nova 6 GiB, of which 512 MiB are huge pages.
	sixGiB = nodeapi.NovaMemory{ReservedMB: 10240, ReservedPages: "node:0,size:2048,count:768"}
)

// TestMemory plays the agents against the real controller, API server, Nova and Placement.
// Each story has a namespace and a Node of its own.
func TestMemory(t *testing.T) {
	s, cloud := install(t, controlplane.Options{Scheduler: true, ControllerManager: true}), novalab.Start(t)
	controller := s.startController(t)
	for i, story := range []struct {
		name string
		run  func(*testing.T, computeNode)
	}{
		{"the real chart's pod", testRealChartsMemory},
		{"a chart that mounts no config directory", testOwnVolume},
		{"a handover", func(t *testing.T, c computeNode) { testMemoryHandover(t, c, cloud) }},
		{"a policy with novaMemory: false", func(t *testing.T, c computeNode) { testMemoryNotWired(t, c, cloud) }},
		{"a Helm upgrade without the controller", func(t *testing.T, c computeNode) { testLostFile(t, c, controller) }},
	} {
		t.Run(story.name, func(t *testing.T) {
			n, node := s.newSpace(t), fmt.Sprint("compute-", i)
			c := computeNode{cloud.AddHost(t, novalab.HostOptions{Name: node, Node: fakenode.NewLiveHost(t, novalab.Machine()), Memory: hostMemory}), n, node}
			n.addNode(t, node, annotated(nodeapi.NovaAnnotation, nodeapi.Encode(nodeapi.NovaSettings{NovaCPUs: wide, NovaMemory: sixGiB})))
			n.runComputePods(t, node, c.Host)
			story.run(t, c)
		})
	}
}

func (c computeNode) publishMemory(t *testing.T, memory nodeapi.NovaMemory) {
	t.Helper()
	c.annotate(t, nodeapi.NovaAnnotation, nodeapi.Encode(nodeapi.NovaSettings{NovaCPUs: wide, NovaMemory: memory}))
}

// awaitReserve waits for a pod that is ready, and for Placement to have the host's memory with this reserve.
func (c computeNode) awaitReserve(t *testing.T, reservedMB int64) {
	t.Helper()
	eventually(t, "total and reserved MEMORY_MB", [2]int64{hostMemory.TotalMiB, reservedMB}, func() [2]int64 {
		if statuses := c.pod(t).Status.ContainerStatuses; len(statuses) == 0 || !statuses[0].Ready {
			return [2]int64{}
		}
		memory, err := c.MemoryInventory(t.Context())
		check(t, err)
		return [2]int64{memory.TotalMB, memory.ReservedMB}
	})
}

// checkSplit has real Nova show that it runs with both settings of sixGiB.
func (c computeNode) checkSplit(t *testing.T) {
	t.Helper()
	c.awaitReserve(t, sixGiB.ReservedMB)
	if _, err := c.Boot(t.Context(), novalab.Flavor{MemoryMiB: 514, PageSizeKiB: pageKiB}); !errors.Is(err, novalab.ErrNoValidHost) {
		t.Errorf("a guest that needs a reserved page gives %v", err)
	}
	_, err := c.Boot(t.Context(), novalab.Flavor{MemoryMiB: 512, PageSizeKiB: pageKiB})
	check(t, err)
}

func testRealChartsMemory(t *testing.T, c computeNode) {
	manifests, err := os.ReadFile(tools.Corpus(t, "nova", "default.yaml"))
	check(t, err)
	c.space.kubectl(t, "create", "serviceaccount", "nova-compute")
	c.space.setPolicy(t, "novaCPUSets: true, novaMemory: true")
	c.space.apply(t, string(manifests), "--selector", "component=compute")
	c.checkSplit(t)
	equal(t, "the chart's own source", "nova-ks-etc",
		c.space.field(t, "pod/"+c.pod(t).Name, `.spec.volumes[?(@.name=="nova-etc-snippets")].projected.sources[0].secret.name`))
}

func testOwnVolume(t *testing.T, c computeNode) {
	n := c.space
	contains(t, n.refusal(t, policyManifest("nova", "novaMemory: true")), "novaMemory", "needs", "novaCPUSets")
	n.setPolicy(t, "novaCPUSets: true, novaMemory: true, rollout: Immediate")
	n.apply(t, daemonSet("nova", "compute"))
	c.checkSplit(t)
	n.apply(t, daemonSet("nova", "compute"))
	n.awaitReason(t, "nova", "InEffect")
	equal(t, "generation", 1, n.daemonSet(t, "nova-compute").Generation)

	t.Log("Bad text from the Node reaches no file.")
	c.publishMemory(t, nodeapi.NovaMemory{ReservedMB: 1, ReservedPages: "node:0,size:2048,count:1\ndebug=true"})
	n.awaitComputePods(t, c.node+" NoCPUSets")
	equal(t, "file", sixGiB.Conf(), c.pod(t).Annotations[handover.MemoryAnnotation])
}

func testMemoryHandover(t *testing.T, c computeNode, cloud *novalab.Cloud) {
	n := c.space
	n.grantCloud(t, cloud)
	n.setPolicy(t, unattended+", novaMemory: true")
	n.apply(t, chartCompute)
	c.checkSplit(t)

	for _, change := range []struct {
		memory   nodeapi.NovaMemory
		reserved int64
	}{{nodeapi.NovaMemory{ReservedMB: 12288}, 12288}, {nodeapi.NovaMemory{}, novasOwnReserve}} {
		c.publishMemory(t, change.memory)
		n.awaitComputePods(t, c.node+" NeedsRestart")
		c.step(t, nodeapi.StepVerify)
		c.awaitAnswer(t, nodeapi.ServiceQuiet, "still runs with other memory settings")

		c.askToRestart(t, c.pod(t).UID)
		c.awaitReserve(t, change.reserved)
		c.step(t, nodeapi.StepVerify)
		c.awaitAnswer(t, nodeapi.ServiceConfirmed)
		equal(t, "memory in the answer", change.memory, c.answer(t).Memory)
		n.awaitComputePods(t, "")
	}
	c.finish(t)
	equal(t, "generation", 1, n.daemonSet(t, "nova-compute").Generation)
}

func testMemoryNotWired(t *testing.T, c computeNode, cloud *novalab.Cloud) {
	n := c.space
	n.grantCloud(t, cloud)
	n.setPolicy(t, unattended+", novaMemory: false")
	n.apply(t, chartCompute)
	c.awaitReserve(t, novasOwnReserve)
	n.awaitComputePods(t, c.node+" MemoryNotWired")
	n.awaitReason(t, "nova", "InEffect")

	old := c.pod(t).UID
	c.step(t, nodeapi.StepVerify)
	c.awaitAnswer(t, nodeapi.ServiceConfirmed)
	c.finish(t)
	equal(t, "pod", old, c.pod(t).UID)

	t.Log("Ending the opt-out rolls nothing, and the policy is ready only once the pod has the file.")
	n.setPolicy(t, unattended)
	n.awaitReason(t, "nova", "Pending")
	equal(t, "generation", 1, n.daemonSet(t, "nova-compute").Generation)
	n.kubectl(t, "rollout", "restart", "ds/nova-compute")
	n.awaitReason(t, "nova", "MemoryNotWired")
	n.kubectl(t, "delete", "pod", c.pod(t).Name)
	c.awaitReserve(t, sixGiB.ReservedMB)
	n.awaitReason(t, "nova", "InEffect")
}

func testLostFile(t *testing.T, c computeNode, controller replica) {
	n := c.space
	n.setPolicy(t, "novaCPUSets: true, novaMemory: true")
	run(t, n.helm(t, "helm3", "install", "nova", chart, "--no-hooks"))
	sources := func() string {
		return n.field(t, "ds/nova-compute", ".spec.template.spec.volumes[*].projected.sources")
	}
	installed := sources()
	contains(t, installed, nodeapi.NovaMemoryFile)

	controller.Stop()
	n.Kubectl(t, "", "delete", "lease", name, "--namespace", home)
	isRefused := func() bool {
		ds := n.daemonSet(t, "nova-compute")
		ds.Spec.Template.Spec.Volumes[0].Projected.Sources = ds.Spec.Template.Spec.Volumes[0].Projected.Sources[:1]
		return strings.Contains(fmt.Sprint(n.client.Update(t.Context(), &ds, client.DryRunAll)), "without its memory settings")
	}
	eventually(t, "a write without the file refused", true, isRefused)
	n.kubectl(t, "label", "ds/nova-compute", "other=writes-pass")

	t.Log("Without the admission policy, the controller restores the file.")
	n.Kubectl(t, "", "delete", "-f", tools.Repo(t, "deploy", "controller", "keep-cpu-sets.yaml"))
	eventually(t, "a write without the file refused", false, isRefused)
	run(t, n.helm(t, "helm3", "upgrade", "nova", chart, "--no-hooks"))
	equal(t, "file lost", true, handover.HasLostMemoryFile(new(n.daemonSet(t, "nova-compute").Spec.Template.Spec)))
	n.startController(t)
	eventually(t, "sources once the controller is back", installed, sources)
}
