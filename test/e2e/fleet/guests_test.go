//go:build e2e

package fleet

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

const (
	greedyPID  = "$(cat /run/libvirt/qemu/instance-greedy.pid)"
	scores     = "cat /proc/$(pgrep -x libvirtd)/oom_score_adj /proc/" + greedyPID + "/oom_score_adj | xargs"
	findDaemon = "pgrep -f '^[^ ]*kubelet-cpu-agent run'"
	// guestsNovaConf leaves the sets to the agent.
	guestsNovaConf = "[DEFAULT]\nram_allocation_ratio = 1.0\n"

	floatingGuest = `<domain type='qemu'>
  <name>instance-floating</name><memory unit='MiB'>16</memory><vcpu cpuset='5-6'>1</vcpu>
  <os><type arch='x86_64' machine='pc'>hvm</type></os>
  <devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
</domain>`
	floatingThreads = "ls /proc/$(cat /run/libvirt/qemu/instance-floating.pid)/task"
)

// splitAmongGuests gives pods a CPU on each NUMA node, so that the guests' share of node 1 holds both of them.
func splitAmongGuests(platform, shared string) string {
	return fmt.Sprintf("%ssettle: 3s\nresync: 10s\nnovaRestart: auto\nmemory: {platform: 512Mi, default: 1300Mi, vm: rest}\n"+
		"pools: {platform: '%s', default: '2,4', vm: '7', vm-shared: '%s'}\n", enforce, platform, shared)
}

// TestGuests has a real guest bound to NUMA node 1, under a libvirtd that a pod has started as OpenStack-Helm's does.
func TestGuests(t *testing.T) {
	n := node{dist: buildDist(t), Node: lab.Start(t, lab.Options{NoIsolatedCPUs: true, Files: map[string]lab.File{
		"/usr/bin/nova-compute":                    {Data: []byte("#!/bin/sh\nsleep infinity & wait\n"), Mode: 0o755},
		"/etc/nova/nova.conf":                      {Data: []byte(guestsNovaConf)},
		"/etc/systemd/system/nova-compute.service": {Data: []byte(computeUnit)},
	}})}
	n.original = n.Run(t, "cat "+kubeletConfig)
	n.Run(t, "systemctl mask --now libvirtd libvirtd{,-ro,-admin}.socket; systemctl start virtlogd.socket nova-compute")
	n.StartPod(t, libvirtPod())
	n.AwaitScript(t, "virsh version")
	n.DefineGreedyGuest(t)
	n.Put(t, "/root/floating.xml", []byte(floatingGuest), 0o644)

	isHarmShown := t.Run("without the agent, the guest is killed", func(t *testing.T) {
		n.Run(t, "virsh start --paused "+lab.GreedyGuest)
		equal(t, "the scores", n.Run(t, scores), "1000 1000")
		n.fillNode(t)
		n.Run(t, "virsh resume "+lab.GreedyGuest)
		n.AwaitScript(t, "virsh domstate "+lab.GreedyGuest+" | grep 'shut off'")
		n.wantVictim(t, "qemu-system")
		equal(t, "the pod's processes", n.Run(t, "pgrep -cx dd"), "9")
		n.Cluster.Kubectl(t, "", "delete", "pod", "filler", "--timeout=2m")
	})
	if isHarmShown && t.Run("unit", func(t *testing.T) { n.follow(t, n.guestSteps(t, n.asUnit())) }) {
		t.Run("DaemonSet", func(t *testing.T) { n.follow(t, n.guestSteps(t, n.newSite(t).asDaemonSet())) })
	}
}

// libvirtPod has no requests. It moves libvirtd out of its cgroup, which leaves the score as it is.
func libvirtPod() *corev1.Pod {
	pod := lab.Pod("libvirt", "0")
	pod.Spec.HostPID, pod.Spec.HostNetwork, pod.Spec.RestartPolicy = true, true, corev1.RestartPolicyNever
	c := &pod.Spec.Containers[0]
	c.Resources, c.SecurityContext = corev1.ResourceRequirements{}, &corev1.SecurityContext{Privileged: new(true)}
	c.Command = []string{"sh", "-c", "trap 'exit 0' TERM; nsenter -t 1 -m -- /usr/bin/systemd-run --scope --slice=system /usr/sbin/libvirtd & wait"}
	return pod
}

// fillNode starts a pod that takes 1152 MiB on CPU 4, and so on NUMA node 1. That is within the pods' share.
func (n node) fillNode(t *testing.T) {
	t.Helper()
	pod := lab.Pod("filler", "10m")
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	c := &pod.Spec.Containers[0]
	c.Resources.Requests[corev1.ResourceMemory] = resource.MustParse("300Mi")
	c.Command = []string{"sh", "-c", "trap 'exit 0' TERM; for i in $(seq 9); do taskset 10 dd if=/dev/zero bs=128M count=1 | sleep 86400 & done; wait"}
	// The kernel would rather take from the other node than empty this one's cache.
	n.Run(t, "dmesg --clear; sync; echo 3 >/proc/sys/vm/drop_caches")
	n.StartPod(t, pod)
	n.AwaitScript(t, "[ $(awk '$1 == \"anon\" { print $2 }' /sys/fs/cgroup/kubepods.slice/memory.stat) -gt $((1150 << 20)) ]")
	t.Log(n.Run(t, "grep MemFree /sys/devices/system/node/node*/meminfo"))
}

// wantVictim checks whose end has made room, and that it was for one NUMA node. The shell in libvirt's pod may have gone before it.
func (n node) wantVictim(t *testing.T, name string) {
	t.Helper()
	line := n.Run(t, "dmesg | grep oom-kill:constraint | tail -n 1")
	t.Log(line)
	wantIn(t, line, "task="+name)
	if strings.Contains(line, "CONSTRAINT_NONE") || strings.Contains(line, "CONSTRAINT_MEMCG") {
		t.Error("it was not one node that ran out")
	}
}

func (n node) awaitShared(t *testing.T, cpus string) {
	t.Helper()
	lab.Eventually(t, func() string {
		object := n.object(t)
		status := nodeapi.ParseStatus(object.Annotations)
		if status.State != nodeapi.Applied || !strings.Contains(object.Annotations[nodeapi.PoolsAnnotation], `"vm-shared","cpus":"`+cpus+`"`) {
			return fmt.Sprintf("the Node has %+v", status)
		}
		return ""
	})
}

func (n node) guestSteps(t *testing.T, f form) []step {
	const alert = `ALERTS{alertname="NovaNUMAHeadroomLow"`
	p := n.startPrometheus(t)
	return []step{
		{"the agent lowers the scores", func(t *testing.T) {
			n.Run(t, "virsh start --paused "+lab.GreedyGuest)
			equal(t, "the scores", n.Run(t, scores), "1000 1000")
			f.install(t, splitAmongGuests("0-1,3", "5-6"))
			n.awaitShared(t, "5-6")
			equal(t, "the scores", n.Run(t, scores), "0 0")
			wantIn(t, n.Run(t, "cat /etc/nova/nova.conf.d/*"), "node:1,size:4,count:231936")
			p.await(t, `kubelet_cpu_agent_guest_oom_kills_total == 1`)
			p.await(t, `kubelet_cpu_agent_host_memory_used_bytes`)
			p.await(t, `kubelet_cpu_agent_numa_headroom_bytes{numa_node="1"} > 100e6 unless on () `+alert+`}`)
		}},
		{"the alert comes first, and then the pod is killed", func(t *testing.T) {
			guest, daemon := n.Run(t, "echo "+greedyPID), n.Run(t, findDaemon)
			equal(t, "the agent's score", n.Run(t, "cat /proc/"+daemon+"/oom_score_adj"), "0")
			n.fillNode(t)
			p.await(t, alert+`, alertstate="firing", numa_node="1"}`)
			p.await(t, `kubelet_cpu_agent_numa_headroom_bytes{numa_node="1"} < 0`)
			equal(t, "kills so far", n.Run(t, "dmesg | grep oom-kill || true"), "")

			n.Run(t, "virsh resume "+lab.GreedyGuest)
			n.AwaitScript(t, fmt.Sprintf("[ $(awk '/RssAnon/ { print $2 }' /proc/%s/status) -gt %d ]", guest, lab.GreedyMiB<<10))
			n.wantVictim(t, "dd")
			equal(t, "the guest's process", n.Run(t, "echo "+greedyPID), guest)
			equal(t, "the agent's process", n.Run(t, findDaemon), daemon)
			t.Log(f.command(t, "audit"))
			n.Cluster.Kubectl(t, "", "delete", "pod", "filler", "--timeout=2m")
		}},
		{"a floating guest is moved without a pin", func(t *testing.T) {
			n.Run(t, "virsh define /root/floating.xml; virsh start instance-floating")
			f.edit(t, splitAmongGuests("0-1,5", "3,6"))
			n.awaitShared(t, "3,6")
			equal(t, "its CPUs", n.CPUsOf(t, floatingThreads), "3,6")
			equal(t, "its pins", n.Run(t, "virsh dumpxml --migratable instance-floating | grep 'pin ' || true"), "")
			wantIn(t, n.Run(t, "virsh dumpxml --inactive instance-floating"), "cpuset='3,6'")
		}},
		{"and again when it resumes on its first CPUs", func(t *testing.T) {
			n.Run(t, "virsh managedsave instance-floating; virsh start instance-floating")
			lab.Eventually(t, func() string { return strings.TrimPrefix(n.CPUsOf(t, floatingThreads), "3,6") })
			n.Run(t, "virsh destroy instance-floating; virsh undefine instance-floating")
		}},
		{"revert gives the scores back", func(t *testing.T) {
			f.uninstall(t)
			equal(t, "the scores", n.Run(t, scores), "1000 1000")
			n.Run(t, "virsh destroy "+lab.GreedyGuest+"; rm -r /etc/nova/nova.conf.d; systemctl restart nova-compute")
			n.wantPlain(t)
		}},
	}
}
