//go:build e2e

package node

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// TestHazards does by hand, with no agent, what the agent refuses to do. If
// kubelet ever stops minding one of these, its gate can go.
func TestHazards(t *testing.T) {
	n := node{lab.Start(t, lab.Options{})}
	n.Run(t, "cp "+kubeletConfig+" /tmp/original")
	restartWith := func(t *testing.T, lines string) {
		t.Helper()
		n.Run(t, fmt.Sprintf("{ cat /tmp/original; printf '%s'; } >%s; systemctl restart kubelet", lines, kubeletConfig))
	}
	// Kubelet kills a running pod that it rejects. The lab's pods then exit with 0,
	// so they can end as Succeeded, and only the Event tells why.
	awaitFailed := func(t *testing.T, name, reason string) {
		t.Helper()
		eventually(t, func() string {
			phase, events := n.pod(t, name).Status.Phase, n.Cluster.Kubectl(t, "", "get", "events", "--field-selector=involvedObject.name="+name)
			if phase != corev1.PodFailed && phase != corev1.PodSucceeded || !strings.Contains(events, reason) {
				return fmt.Sprintf("pod %s is %s, want it ended by %s:\n%s", name, phase, reason, events)
			}
			return ""
		})
	}

	step(t, "a restart fails a pod whose label is gone", func(t *testing.T) {
		n.Cluster.Kubectl(t, "", "label", "node", n.Name, "example.com/rack=1")
		pod := lab.Pod("picky", "100m")
		pod.Spec.NodeSelector = map[string]string{"example.com/rack": "1"}
		n.StartPod(t, pod)
		n.Cluster.Kubectl(t, "", "label", "node", n.Name, "example.com/rack-")
		restartWith(t, "")
		awaitFailed(t, "picky", "NodeAffinity")
	})
	step(t, "a shrink fails the pod that no longer fits, by the next restart", func(t *testing.T) {
		n.RunPod(t, "big", "3")
		restartWith(t, `systemReserved: {cpu: "6"}\n`)
		n.await(t, "", "", "2")
		t.Logf("after the first restart the pod is %s", n.pod(t, "big").Status.Phase)
		n.Run(t, "systemctl restart kubelet")
		awaitFailed(t, "big", "OutOfcpu")
	})
	step(t, "a flag drops the file's reservation", func(t *testing.T) {
		n.Run(t, "echo KUBELET_EXTRA_ARGS=--system-reserved=memory=100Mi >/etc/default/kubelet; systemctl restart kubelet")
		n.await(t, "", "", "8")
		n.Run(t, ": >/etc/default/kubelet")
	})
	for _, fatal := range []struct{ name, before, lines, log string }{
		{"a checkpoint of another policy", "", `cpuManagerPolicy: static\nreservedSystemCPUs: "0"\n`, "differs from state checkpoint policy"},
		{"an offline CPU among the reserved", "echo 0 >/sys/devices/system/cpu/cpu7/online", `reservedSystemCPUs: "7"\n`, "is not a subset of online-cpus"},
		{"a reserved cgroup beside reserved CPUs", "", `reservedSystemCPUs: "0"\nsystemReservedCgroup: /system.slice\n`, "use reservedSystemCPUs"},
		{"an unknown feature gate", "", `featureGates: {DevicePlugins: true}\n`, "unrecognized feature gate"},
		{"a corrupt checkpoint", "systemctl stop kubelet; echo { >/var/lib/kubelet/cpu_manager_state", "", "unexpected end of JSON input"},
	} {
		step(t, "kubelet dies of "+fatal.name+", though the job succeeds", func(t *testing.T) {
			n.Run(t, fatal.before+"\ntrue")
			restartWith(t, fatal.lines)
			n.awaitScript(t, `[ "$(systemctl show -P SubState kubelet)" = auto-restart ] && journalctl -u kubelet -o cat | grep -q '`+fatal.log+`'`)
		})
	}
}
