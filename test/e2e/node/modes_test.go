//go:build e2e

package node

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

func (n node) allowedCPUs(t *testing.T, pod string) string {
	t.Helper()
	return n.Cluster.Kubectl(t, "", "exec", pod, "--", "grep", "Cpus_allowed_list", "/proc/1/status")
}

func (n node) setOnline(t *testing.T, cpu, online string) {
	t.Helper()
	n.Run(t, "echo "+online+" >/sys/devices/system/cpu/cpu"+cpu+"/online")
}

func testModes(t *testing.T, n node) {
	n.start(t, map[string]lab.File{config.DefaultPath: {Data: []byte(settings + unfenced)}})
	n.awaitApplied(t, "4")
	old := n.RunPod(t, "old", "500m")

	step(t, "under count and with no fence, audit names a pod that can reach the vm pool", func(t *testing.T) {
		wantContains(t, n.Run(t, "kubelet-cpu-agent audit || echo exit $?"), `pod default/old can run on CPUs 6-7 of pool "vm"`, "exit 1")
	})
	step(t, "strict keeps pods inside the default pool", func(t *testing.T) {
		n.reconfigure(t, "reserve: strict\n", "4")
		n.RunPod(t, "new", "500m")
		wantContains(t, n.allowedCPUs(t, "new"), "Cpus_allowed_list:\t2-5\n")
		n.AwaitScript(t, "kubelet-cpu-agent audit")
		n.wantUndisturbed(t, old)
	})
	step(t, "under strict, a vm CPU that goes offline repairs the file", func(t *testing.T) {
		starts := n.starts(t)
		n.setOnline(t, "7", "0")
		n.AwaitScript(t, `grep -q 'reservedSystemCPUs: "0-1,6"' `+kubeletConfig)
		n.awaitRounds(t)
		n.wantStarts(t, starts)
	})
	step(t, "the unit repairs a checkpoint that a boot with other CPUs made stale", func(t *testing.T) {
		n.setOnline(t, "5", "0")
		n.awaitApplied(t, "3")
		n.Run(t, `grep -q '"defaultCpuSet":"2-4"' /var/lib/kubelet/cpu_manager_state`)
		n.Reboot(t)
		n.awaitApplied(t, "4")
		n.awaitRounds(t)
		n.wantStarts(t, 1)
	})
	step(t, "cpuset, and then count, leave kubelet healthy", func(t *testing.T) {
		n.reconfigure(t, "reserve: cpuset\n", "4")
		n.Run(t, `grep -q '"policyName":"none"' /var/lib/kubelet/cpu_manager_state`)
		n.reconfigure(t, "reserve: count\n", "4")
		n.Run(t, "! grep -e reservedSystemCPUs -e cpuManagerPolicy "+kubeletConfig)
		n.WaitReady(t)
	})
	step(t, "a vm CPU that goes offline restarts nothing", func(t *testing.T) {
		starts := n.starts(t)
		n.setOnline(t, "7", "0")
		n.awaitAnnotation(t, nodeapi.ReservationAnnotation, `{"total":"7","kubeReserved":"0","defaultPool":"4","systemReserved":"3"}`)
		n.Run(t, `grep -q 'cpu: "3"' `+kubeletConfig)
		n.awaitRounds(t)
		n.wantStarts(t, starts)
	})
	step(t, "a default CPU that goes offline corrects allocatable", func(t *testing.T) {
		starts := n.starts(t)
		n.setOnline(t, "5", "0")
		n.awaitApplied(t, "3")
		n.wantStarts(t, starts+1)
	})
	step(t, "straight from strict to count", func(t *testing.T) {
		n.setOnline(t, "5", "1")
		n.setOnline(t, "7", "1")
		n.awaitApplied(t, "4")
		n.reconfigure(t, "reserve: strict\n", "4")
		n.reconfigure(t, "reserve: count\n", "4")
		n.WaitReady(t)
	})
}
