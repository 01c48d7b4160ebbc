//go:build e2e

package node

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// leavesItsCgroup is the way to run a DPDK pod that docs/pools.md gives.
const leavesItsCgroup = `mkdir -p /host/cgroup/dpdk
echo 0 >/host/cgroup/dpdk/cgroup.procs
exec taskset -c 6 sleep 777777`

func (n node) awaitIsolation(t testing.TB, want string) {
	t.Helper()
	lab.Eventually(t, func() string {
		if status := n.status(t); status.State != nodeapi.Applied || status.Isolation != want {
			return fmt.Sprintf("the Node has %+v, want the isolation %q", status, want)
		}
		return ""
	})
}

func (n node) wantCPUs(t *testing.T, script, want string) {
	t.Helper()
	if got := n.CPUsOf(t, script); got != want {
		t.Errorf("the processes of %q may run on CPUs %s, want %s", script, got, want)
	}
}

func scriptPod(name, script string) *corev1.Pod {
	pod := lab.Pod(name, "10m")
	pod.Spec.Containers[0].Command, pod.Spec.TerminationGracePeriodSeconds = []string{"sh", "-c", script}, new(int64(1))
	return pod
}

// testFenceHazards tries the fences beside what they could harm, and beside what could undo them.
func testFenceHazards(t *testing.T, n node) {
	files := brisk(plainConfig(t))
	files[config.DefaultPath] = lab.File{Data: []byte(settings + unfenced)}
	n.start(t, files)
	fence := func(t *testing.T, more string) {
		n.Put(t, config.DefaultPath, []byte(settings+"settle: 3s\n"+more), 0o644)
	}
	n.awaitApplied(t, "4")

	step(t, "a pod that is pinned outside is a refusal", func(t *testing.T) {
		n.StartPod(t, scriptPod("inside", "exec taskset -c 3 sleep 333333"))
		n.StartPod(t, scriptPod("outside", "exec taskset -c 7 sleep 444444"))
		n.Run(t, "echo '# An edit that waits.' >>/usr/lib/systemd/system/kubelet.service")
		fence(t, "fence: [pods]\n")
		n.await(t, nodeapi.Blocked, `default/outside (thread "sleep" on CPUs 7)`, "4")
		n.deletePod(t, "outside")
		n.awaitIsolation(t, "pods")
		n.wantCPUs(t, "pgrep -xf 'sleep 333333'", "3")
		n.wantCPUs(t, "pgrep -x pause", "2-5")
	})
	step(t, "a new pod starts inside, with no reload", func(t *testing.T) {
		fence(t, "fence: [pods]\nobserve: true\n")
		n.await(t, nodeapi.Observing, "nothing to change", "4")
		pod := lab.GuaranteedPod("first", "100m")
		pod.Spec.Containers[0].Command = []string{"sh", "-c", "grep Cpus_allowed_list /proc/self/status; exec sleep 1d"}
		n.StartPod(t, pod)
		wantContains(t, n.Cluster.Kubectl(t, "", "logs", "first"), "\t2-5")
		wantContains(t, n.Run(t, "systemctl show --property NeedDaemonReload kubelet"), "yes")
		wantContains(t, n.Run(t, "systemctl cat kubepods-probe.slice 2>&1"), "AllowedCPUs=2-5")
		n.Run(t, "systemctl daemon-reload")
	})
	step(t, "a poll thread inside is reported, and a pod that leaves its cgroup goes by the new one's name", func(t *testing.T) {
		n.StartPod(t, scriptPod("ovs", "printf pmd-c06 >/proc/self/comm; taskset -pc 6 1; sleep 1d & wait"))
		out, _ := n.Try("kubelet-cpu-agent audit")
		wantContains(t, out, "pin-overruled", `"pmd-c06" of default/ovs`)
		n.deletePod(t, "ovs")

		pod := scriptPod("dpdk", leavesItsCgroup)
		pod.Spec.Volumes = []corev1.Volume{{Name: "cgroup", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/sys/fs/cgroup"}}}}
		pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "cgroup", MountPath: "/host/cgroup"}}
		pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{Privileged: new(true)}
		n.StartPod(t, pod)
		n.wantCPUs(t, "pgrep -xf 'sleep 777777'", "6")
		wantContains(t, n.Run(t, "! kubelet-cpu-agent audit"), `dpdk can run on CPUs 6 of pool "vm"`)
		n.deletePod(t, "dpdk")
		n.Run(t, "! pgrep -xf 'sleep 777777'")
	})
	step(t, "a stopped service that is pinned outside is a refusal, until it has a slice of its own", func(t *testing.T) {
		n.Put(t, "/etc/systemd/system/switch.service", []byte("[Service]\nExecStart=/bin/sleep infinity\nCPUAffinity=6\n"), 0o644)
		fence(t, "fence: [pods, host]\n")
		n.await(t, nodeapi.Blocked, "switch.service (CPUAffinity=6)", "4")
		n.Put(t, "/etc/systemd/system/switch.service.d/slice.conf", []byte("[Service]\nSlice=pinned.slice\n"), 0o644)
		n.awaitIsolation(t, "pods,host")
		n.Run(t, "systemctl start switch")
		n.wantCPUs(t, lab.MainPID("switch"), "6")
		n.wantCPUs(t, lab.MainPID("kubelet containerd"), "0-5")
		n.Run(t, "systemctl stop switch")
	})
	step(t, "drift is repaired, whether or not systemd knows of it", func(t *testing.T) {
		n.Run(t, "echo 0-7 >/sys/fs/cgroup/system.slice/cpuset.cpus; systemctl set-property kubepods-burstable.slice AllowedCPUs=2-7")
		n.AwaitScript(t, "cd /sys/fs/cgroup; grep -x 0-5 system.slice/cpuset.cpus.effective; grep -x 2-5 kubepods.slice/kubepods-burstable.slice/cpuset.cpus.effective")
	})
	step(t, "irqbalance keeps to the fence, also after its restart", func(t *testing.T) {
		// Its own ban has only the isolated CPUs.
		n.Run(t, "systemctl start irqbalance; sleep 12")
		n.Put(t, config.DefaultFacts, []byte(`{"platform": "0-1", "default": "2-3", "vm": "4-7"}`), 0o644)
		fence(t, "fence: [pods, host, irq]\n")
		n.awaitApplied(t, "2")
		n.awaitIsolation(t, "pods,host,irq")
		for _, prepare := range []string{"true", "systemctl restart irqbalance"} {
			n.Run(t, prepare)
			n.awaitBan(t, "f0")
			n.awaitRounds(t)
			t.Log(n.Run(t, "kubelet-cpu-agent audit"))
		}
		wantContains(t, n.Run(t, "kubelet-cpu-agent plan"), "irq-unmovable", "nvme0q", "isolcpus=managed_irq,4-7")
		wantContains(t, n.Run(t, "cat /proc/irq/default_smp_affinity /sys/devices/virtual/workqueue/cpumask"), "0f\n0f")
		fence(t, "fence: [pods]\n")
		n.awaitBan(t, "c0")
	})
	step(t, "under the static CPU manager, each container has its own set within the fence", func(t *testing.T) {
		n.Run(t, "systemctl stop kubelet-cpu-agent")
		fence(t, "fence: []\nreserve: cpuset\n")
		n.deletePod(t, "inside")
		n.Run(t, "kubelet-cpu-agent apply; echo 'cpuManagerPolicy: static' >>"+kubeletConfig+"; rm "+checkpoint+"; systemctl restart kubelet; systemctl start kubelet-cpu-agent")
		n.WaitReady(t)
		exclusive := lab.GuaranteedPod("exclusive", "1")
		exclusive.Spec.Containers[0].Command = []string{"sleep", "555555"}
		n.StartPod(t, exclusive)
		n.StartPod(t, scriptPod("shared", "exec sleep 666666"))
		fence(t, "fence: [pods]\nreserve: cpuset\n")
		n.awaitIsolation(t, "pods")
		n.wantCPUs(t, "pgrep -xf 'sleep 555555'", "2")
		n.wantCPUs(t, "pgrep -xf 'sleep 666666'", "3")
		n.Run(t, "kubelet-cpu-agent audit")
	})
}

// awaitBan asks irqbalance itself, which takes up a new ban within its 10 seconds.
func (n node) awaitBan(t *testing.T, mask string) {
	t.Helper()
	n.AwaitScript(t, `printf setup | curl -s --max-time 5 --unix-socket "$(ls -t /run/irqbalance/*.sock | head -n 1)" telnet://irqbalance | grep -a 'BANNED 0*`+mask+`'`)
}
