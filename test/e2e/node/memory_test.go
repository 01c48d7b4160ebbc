//go:build e2e

package node

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

func splitFor(pods ram.Bytes) string {
	return fmt.Sprintf("memory: {platform: 512Mi, default: %s, vm: rest}\n", pods)
}

// awaitMemory waits until the Node shows the split, and checks its allocatable against that.
func (n node) awaitMemory(t *testing.T, pods ram.Bytes, hugePages string) {
	t.Helper()
	lab.Eventually(t, func() string {
		var terms nodeapi.Reservation
		text := n.object(t).Annotations[nodeapi.ReservationAnnotation]
		if json.Unmarshal([]byte(text), &terms) != nil || terms.Memory.Default != pods.String() || terms.Memory.HugePages != hugePages {
			return fmt.Sprintf("the Node has %s, and %+v", text, n.status(t))
		}
		return ""
	})
	n.awaitApplied(t, "4")
	status := n.object(t).Status
	got := ram.Of(status.Allocatable.Memory())
	t.Logf("of %s, with %s in huge pages, the Node offers %+d bytes more than %s", status.Capacity.Memory(), hugePages, got-pods, pods)
	if pages := status.Capacity["hugepages-2Mi"]; !got.IsNear(pods) || pages.String() != hugePages {
		t.Errorf("the Node has %s of allocatable memory and %s of huge pages, want %s and %s", status.Allocatable.Memory(), &pages, pods, hugePages)
	}
}

func (n node) awaitWarning(t *testing.T, code string) {
	t.Helper()
	n.AwaitScript(t, `curl -sf 127.0.0.1:9858/metrics | grep 'findings{code="`+code+`",severity="warning"} 1'`)
}

// hungryPod requests next to nothing, and holds 700 MiB in a write that never ends.
func hungryPod() *corev1.Pod {
	pod := lab.Pod("hungry", "10m")
	c := &pod.Spec.Containers[0]
	c.Resources.Requests[corev1.ResourceMemory] = resource.MustParse("16Mi")
	c.Command = []string{"sh", "-c", "trap 'exit 0' TERM; dd if=/dev/zero bs=700M count=1 | sleep 86400 & wait"}
	return pod
}

// pagesPod takes 100 MiB in huge pages.
func pagesPod() *corev1.Pod {
	pod := lab.Pod("pages", "10m")
	c := &pod.Spec.Containers[0]
	c.Resources.Limits = corev1.ResourceList{"hugepages-2Mi": resource.MustParse("100Mi")}
	c.VolumeMounts = []corev1.VolumeMount{{Name: "pages", MountPath: "/pages"}}
	c.Command = []string{"sh", "-c", "trap 'exit 0' TERM; touch /pages/all && fallocate -l 104857600 /pages/all || exit; sleep 86400 & wait"}
	pod.Spec.Volumes = []corev1.Volume{{Name: "pages", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumHugePages}}}}
	return pod
}

func testMemory(t *testing.T, n node) {
	const large, small = 1500 * ram.MiB, 600 * ram.MiB
	const pages = "hugePages: {default: {size: 2Mi, perNode: 16}}\n"
	n.start(t, brisk(plainConfig(t)))
	n.awaitApplied(t, "4")
	steady, starts := n.RunPod(t, "steady", "1"), n.starts(t)
	configure := func(t *testing.T, text string) { n.Put(t, config.DefaultPath, []byte(settings+text), 0o644) }

	step(t, "pods get their share", func(t *testing.T) {
		configure(t, splitFor(large))
		n.awaitMemory(t, large, "0")
		n.wantStarts(t, starts+1)
		n.wantUndisturbed(t, steady)
	})
	step(t, "and keep it beside huge pages", func(t *testing.T) {
		n.Run(t, "echo vm.nr_hugepages=128 >/etc/sysctl.d/pages.conf; echo 128 >/proc/sys/vm/nr_hugepages")
		n.awaitMemory(t, large, "256Mi")
		n.reconfigure(t, splitFor(large)+pages, "4")
		wantContains(t, n.Run(t, "kubelet-cpu-agent plan"), "node:0,size:2048,count:16 node:1,size:2048,count:16")
		n.wantUndisturbed(t, steady)
	})
	step(t, "a pod that holds Nova's pages is named", func(t *testing.T) {
		n.StartPod(t, pagesPod())
		n.awaitWarning(t, "pods-hold-nova-pages")
		wantContains(t, n.Run(t, "kubelet-cpu-agent plan"), "default/pages (100Mi)")
		n.deletePod(t, "pages")
	})
	step(t, "a shrink below what a pod uses is refused", func(t *testing.T) {
		hungry, before := n.StartPod(t, hungryPod()), n.starts(t)
		n.AwaitScript(t, "[ $(cat /sys/fs/cgroup/kubepods.slice/memory.current) -gt $((700 << 20)) ]")
		configure(t, splitFor(small)+pages)
		n.await(t, nodeapi.Blocked, "memory-in-use", "4")
		n.awaitRounds(t)
		wantContains(t, n.Run(t, "kubelet-cpu-agent status --local"), "default/hungry (7")
		n.wantStarts(t, before)
		n.wantUndisturbed(t, hungry)
		n.Run(t, "grep -x 'oom_kill 0' /sys/fs/cgroup/kubepods.slice/memory.events")

		n.deletePod(t, "hungry")
		n.awaitMemory(t, small, "256Mi")
		n.wantUndisturbed(t, steady)
	})
	step(t, "a reboot restarts nothing", func(t *testing.T) {
		n.Reboot(t)
		n.awaitRounds(t)
		n.awaitMemory(t, small, "256Mi")
		n.wantStarts(t, 1)
	})
}

func testStaticMemoryManager(t *testing.T, n node) {
	const pods = 1500 * ram.MiB
	original := plainConfig(t) + "memoryManagerPolicy: Static\nreservedMemory:\n- numaNode: 0\n  limits: {memory: 100Mi}\n"
	n.start(t, brisk(original))
	n.awaitApplied(t, "4")
	steady, starts := n.RunPod(t, "steady", "1"), n.starts(t)

	step(t, "a split waits for a pod with pinned memory", func(t *testing.T) {
		pinned := n.StartPod(t, lab.GuaranteedPod("pinned", "100m"))
		n.Put(t, config.DefaultPath, []byte(settings+splitFor(pods)), 0o644)
		n.await(t, nodeapi.Blocked, "pinned memory from default/pinned", "4")
		n.wantUndisturbed(t, pinned)

		n.deletePod(t, "pinned")
		n.awaitMemory(t, pods, "0")
		n.wantStarts(t, starts+1)
		n.wantUndisturbed(t, steady)
	})
	step(t, "new huge pages reset the checkpoint too", func(t *testing.T) {
		n.Run(t, "echo 64 >/proc/sys/vm/nr_hugepages")
		n.awaitMemory(t, pods, "128Mi")
		n.wantUndisturbed(t, steady)
	})
	step(t, "so does a boot without them, before kubelet starts", func(t *testing.T) {
		n.deletePod(t, "steady")
		n.Reboot(t)
		n.awaitMemory(t, pods, "0")
		n.Run(t, "! journalctl -b -u kubelet | grep 'Failed to start ContainerManager'")
		steady = n.RunPod(t, "steady", "1")
	})
	step(t, "revert gives the file back", func(t *testing.T) {
		n.Run(t, "systemctl stop kubelet-cpu-agent && kubelet-cpu-agent revert")
		if got := n.Run(t, "cat "+kubeletConfig); got != strings.TrimSpace(original) {
			t.Errorf("kubelet's config is now:\n%s", got)
		}
		n.wantUndisturbed(t, steady)
	})
}
