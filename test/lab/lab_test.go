//go:build e2e

package lab_test

import (
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

const bootCounter = `[Unit]
Before=kubelet.service
[Service]
Type=oneshot
ExecStart=/bin/sh -c 'echo boot >>/var/lib/boots'
RemainAfterExit=yes
[Install]
WantedBy=kubelet.service
`

func TestLab(t *testing.T) {
	node := lab.Start(t, lab.Options{
		Files:  map[string]lab.File{"/etc/systemd/system/count.service": {Data: []byte(bootCounter)}},
		Enable: []string{"count.service"},
	})
	expect := func(t *testing.T, script, want string) {
		t.Helper()
		if got := node.Run(t, script); got != want {
			t.Errorf("%s: got %q, want %q", script, got, want)
		}
	}

	t.Run("machine", func(t *testing.T) {
		expect(t, "systemctl is-system-running --wait || systemctl --failed", "running")
		expect(t, "cd /sys/devices/system; echo $(cat cpu/{online,isolated} node/node?/cpulist)", "0-7 6-7 0-3 4-7")
		expect(t, "cd /sys/devices/system/cpu; echo $(sort -u cpu?/topology/thread_siblings_list)", "0-1 2-3 4-5 6-7")
		expect(t, "cd /sys/devices/system/cpu; echo $(sort -u cpu?/topology/package_cpus_list)", "0-3 4-7")
		if got := node.Cluster.Kubectl(t, "", "get", "node", node.Name, "-o=jsonpath={.status.allocatable.cpu}"); got != "8" {
			t.Errorf("allocatable CPU is %s, want 8", got)
		}
	})

	t.Run("failing script", func(t *testing.T) {
		out, err := node.Try("echo out; echo cause >&2; (exit 3); echo not reached")
		if out != "out" || err == nil || err.Error() != "exit status 3: cause" {
			t.Errorf("got %q and %v", out, err)
		}
	})

	t.Run("large file", func(t *testing.T) {
		data := make([]byte, 40<<20)
		_, _ = rand.Read(data)
		node.Put(t, "/opt/new/large", data, 0o750)
		expect(t, "stat -c %a /opt/new/large; sha256sum </opt/new/large", fmt.Sprintf("750\n%x  -", sha256.Sum256(data)))
	})

	t.Run("pod with in-cluster config", func(t *testing.T) {
		pod := node.RunPod(t, "sleeper", "500m")
		exec := func(script string) string {
			return strings.TrimSpace(node.Cluster.Kubectl(t, "", "exec", pod.Name, "--", "sh", "-c", script))
		}
		// Busybox has no TLS to speak of, so the guest makes the call, from the
		// pod's network and with what the pod was given.
		const secrets = "/var/run/secrets/kubernetes.io/serviceaccount"
		node.Put(t, "/run/pod-ca.crt", []byte(exec("cat "+secrets+"/ca.crt")), 0o600)
		_, container, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
		pid := node.Run(t, "ctr -n k8s.io tasks ls | awk '/"+container+"/ { print $2 }'")
		expect(t, fmt.Sprintf("nsenter --net --target %s curl -fsS -m 60 --cacert /run/pod-ca.crt -H 'Authorization: Bearer %s' https://%s/api | jq -r .kind",
			pid, exec("cat "+secrets+"/token"), exec("echo $KUBERNETES_SERVICE_HOST:$KUBERNETES_SERVICE_PORT")), "APIVersions")
	})

	t.Run("pods reach each other", func(t *testing.T) {
		serve := func(name string) *corev1.Pod {
			pod := lab.Pod(name, "100m")
			pod.Spec.Containers[0].Command = []string{"sh", "-ec",
				"hostname >/tmp/name; httpd -p 8080 -h /tmp; trap 'exit 0' TERM; sleep 2147483647 & wait"}
			pod.Spec.Containers[0].ReadinessProbe = &corev1.Probe{
				PeriodSeconds: 1,
				ProbeHandler:  corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt32(8080)}},
			}
			return node.StartPod(t, pod)
		}
		left, right := serve("left"), serve("right")
		if a, b := left.Status.PodIP, right.Status.PodIP; a == b || a == lab.NodeIP || b == lab.NodeIP {
			t.Fatalf("the pods have the addresses %q and %q, want one of its own for each", a, b)
		}
		for from, to := range map[string]*corev1.Pod{left.Name: right, right.Name: left} {
			got := node.Cluster.Kubectl(t, "", "exec", from, "--", "wget", "-qO-", "http://"+to.Status.PodIP+":8080/name")
			if got != to.Name+"\n" {
				t.Errorf("%s called %s, and %q answered", from, to.Name, got)
			}
		}
	})

	t.Run("CPU hotplug", func(t *testing.T) {
		expect(t, "cd /sys/devices/system/cpu; echo 0 >cpu5/online; cat online", "0-4,6-7")
		expect(t, "cd /sys/devices/system/cpu; echo 1 >cpu5/online; cat online", "0-7")
	})

	// This freezes a guest that has not set its first limit at boot, as lab-init in hack/rootfs.sh does.
	t.Run("CPU limits come and go under load", func(t *testing.T) {
		node.Run(t, `for i in 1 2 3 4; do systemd-run --quiet --unit load$i sh -c 'while :; do /bin/true; done'; done
cd /sys/fs/cgroup
mkdir limited
for i in $(seq 200); do echo 10000 >limited/cpu.max; echo max >limited/cpu.max; done
rmdir limited`)
		expect(t, "echo $(systemctl is-active load{1..4}); systemctl stop load{1..4}", "active active active active")
	})

	t.Run("reboot", func(t *testing.T) {
		node.Run(t, "echo '# edited' >>/var/lib/kubelet/config.yaml")
		node.Reboot(t)
		expect(t, "tail -n1 /var/lib/kubelet/config.yaml", "# edited")
		expect(t, "wc -l </var/lib/boots", "2")
		expect(t, "journalctl -u kubelet -o cat | grep -c '^Started kubelet.service'", "2")
	})
}
