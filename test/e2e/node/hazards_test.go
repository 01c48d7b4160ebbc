//go:build e2e

package node

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// testHazards does by hand, with no agent, what the agent refuses to do. If
// kubelet ever stops minding one of these, its gate can go.
func testHazards(t *testing.T, n node) {
	n.stopAfresh(t)
	n.Run(t, "systemctl start kubelet")
	n.WaitReady(t)

	step(t, "a restart fails a pod whose label is gone", func(t *testing.T) {
		n.Cluster.Kubectl(t, "", "label", "node", n.Name, "example.com/rack=1")
		pod := lab.Pod("picky", "100m")
		pod.Spec.NodeSelector = map[string]string{"example.com/rack": "1"}
		n.StartPod(t, pod)
		n.Cluster.Kubectl(t, "", "label", "node", n.Name, "example.com/rack-")
		n.restartWith(t, "")
		n.awaitRejected(t, "picky", "NodeAffinity")
	})
	step(t, "a shrink fails the pod that no longer fits, by the next restart", func(t *testing.T) {
		n.RunPod(t, "big", "3")
		n.restartWith(t, `systemReserved: {cpu: "6"}`)
		n.await(t, "", "", "2")
		t.Logf("after the first restart the pod is %s", n.pod(t, "big").Status.Phase)
		n.Run(t, "systemctl restart kubelet")
		n.awaitRejected(t, "big", "OutOfcpu")
	})
	step(t, "a flag drops the file's reservation", func(t *testing.T) {
		n.Run(t, "echo KUBELET_EXTRA_ARGS=--system-reserved=memory=100Mi >/etc/default/kubelet; systemctl restart kubelet")
		n.await(t, "", "", "8")
		n.Run(t, ": >/etc/default/kubelet")
	})
	step(t, "a restart under node pressure fails a pod that eviction would have spared", func(t *testing.T) {
		n.restartWith(t, softEviction)
		n.RunPod(t, "pressed", "100m")
		n.fillDisk(t)
		n.restartWith(t, softEviction)
		n.awaitRejected(t, "pressed", "The node had condition: [DiskPressure]")
		n.freeDisk(t)
	})
	// Each NUMA node has one core of the pool, so three CPUs need both nodes, and half a core.
	for _, policy := range []struct{ name, topology, options, reason string }{
		{"single-numa-node", "single-numa-node", "", "TopologyAffinityError"},
		{"restricted", "restricted", "", "TopologyAffinityError"},
		{"full-pcpus-only", "none", "full-pcpus-only: 'true'", "SMTAlignmentError"},
	} {
		step(t, "entering strict under "+policy.name+" fails a pod that fits but cannot be pinned", func(t *testing.T) {
			topology := "topologyManagerPolicy: " + policy.topology + "\n"
			n.restartAfresh(t, topology)
			n.StartPod(t, lab.GuaranteedPod(policy.name, "3"))
			n.restartAfresh(t, topology+strictKeys(policy.options))
			n.awaitRejected(t, policy.name, policy.reason)
		})
	}
	step(t, "kubelet dies of its own checkpoint once pinned pods fill a strict pool", func(t *testing.T) {
		n.StartPod(t, lab.GuaranteedPod("full", "4"))
		wantContains(t, n.Run(t, "cat "+checkpoint), `"defaultCpuSet":""`)
		n.Run(t, "systemctl restart kubelet")
		n.awaitDeath(t, "default cpuset cannot be empty")
		// Kubelet is healthy before it has written the checkpoint, which the next step needs.
		n.restartAfresh(t, "")
		n.AwaitScript(t, `grep '"policyName":"none"' `+checkpoint)
	})
	for _, fatal := range []struct{ name, before, lines, log string }{
		{"a checkpoint of another policy", "", "cpuManagerPolicy: static\nreservedSystemCPUs: '0'", "differs from state checkpoint policy"},
		{"an offline CPU among the reserved", "echo 0 >/sys/devices/system/cpu/cpu7/online", "reservedSystemCPUs: '7'", "is not a subset of online-cpus"},
		{"a reserved cgroup beside reserved CPUs", "", "reservedSystemCPUs: '0'\nsystemReservedCgroup: /system.slice", "use reservedSystemCPUs"},
		{"an unknown feature gate", "", "featureGates: {DevicePlugins: true}", "unrecognized feature gate"},
		{"a corrupt checkpoint", "systemctl stop kubelet; echo { >" + checkpoint, "", "unexpected end of JSON input"},
	} {
		step(t, "kubelet dies of "+fatal.name+", though the job succeeds", func(t *testing.T) {
			n.Run(t, fatal.before+"\ntrue")
			n.restartWith(t, fatal.lines)
			n.awaitDeath(t, fatal.log)
		})
	}
	n.setOnline(t, "7", "1")
	n.restartAfresh(t, "")
	n.WaitReady(t)
}

// strictKeys returns what "reserve: strict" writes for the pool 2-5, with more policy options.
func strictKeys(options string) string {
	return "reservedSystemCPUs: 0-1,6-7\ncpuManagerPolicy: static\ncpuManagerPolicyOptions: {strict-cpu-reservation: 'true', " + options + "}\n"
}

// restartWith restarts kubelet with these lines after its plain config.
func (n node) restartWith(t *testing.T, lines string) {
	t.Helper()
	n.Put(t, kubeletConfig, []byte(plainConfig(t)+lines), 0o644)
	n.Run(t, "systemctl restart kubelet")
}

// restartAfresh is restartWith without the checkpoint, as a change of CPU policy needs.
func (n node) restartAfresh(t *testing.T, lines string) {
	t.Helper()
	n.Run(t, "systemctl stop kubelet; rm "+checkpoint)
	n.restartWith(t, lines)
}

// awaitRejected waits until kubelet has killed a running pod that it did not admit.
// The lab's pods then exit with 0, so they can end as Succeeded, and only the Event tells why.
func (n node) awaitRejected(t *testing.T, name, reason string) {
	t.Helper()
	lab.Eventually(t, func() string {
		phase, events := n.pod(t, name).Status.Phase, n.Cluster.Kubectl(t, "", "get", "events", "--field-selector=involvedObject.name="+name)
		if phase != corev1.PodFailed && phase != corev1.PodSucceeded || !strings.Contains(events, reason) {
			return fmt.Sprintf("pod %s is %s, want it ended by %s:\n%s", name, phase, reason, events)
		}
		return ""
	})
}

// awaitDeath waits until kubelet has logged this and exited.
func (n node) awaitDeath(t *testing.T, log string) {
	t.Helper()
	n.AwaitScript(t, `[ "$(systemctl show -P SubState kubelet)" = auto-restart ] && journalctl -u kubelet -o cat | grep -q '`+log+`'`)
}
