//go:build e2e

package node

import (
	"maps"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// TestShared has the tests that need only the default kubelet and kernel arguments.
func TestShared(t *testing.T) {
	lab.Share(t, bootShared,
		thenRevert("Kubeadm", testKubeadm),
		thenRevert("Others", testOthers),
		thenRevert("Pressure", testPressure),
		thenRevert("DefaultVersion", testDefaultVersion),
		thenRevert("NovaUnit", testNovaUnit),
		thenRevert("Defaults", testDefaults),
		thenRevert("Top", testTop),
		thenRevert("Pinning", testPinning),
		thenRevert("Modes", testModes),
		thenRevert("Hazards", testHazards),
		thenRevert("MovedKubelet", testMovedKubelet),
		// These two reboot, which ends what CPU hotplug and a moved kubelet have left in the kernel.
		thenRevert("Memory", testMemory),
		thenRevert("StaticMemoryManager", testStaticMemoryManager),
		// This one comes last, because it leaves units, cgroups and interrupts changed by hand.
		lab.SharedTest{Name: "FenceHazards", Run: func(t *testing.T, n *lab.Node) { testFenceHazards(t, node{n}) }},
	)
}

// The scripts that save and restore the files which tests change.
const (
	listFiles = "find /etc " + kubeletConfig + " /var/lib/kubelet/kubeadm-flags.env | sort"
	saveFiles = listFiles + ` >/var/tmp/plain.list
		tar --create --absolute-names --no-recursion --files-from /var/tmp/plain.list --file /var/tmp/plain.tar`
	restoreFiles = listFiles + ` | comm -13 /var/tmp/plain.list - | xargs -d '\n' rm -rf
		tar --extract --absolute-names --file /var/tmp/plain.tar
		systemctl daemon-reload`
)

// bootShared starts a node on which the agent is installed, but has no config and does not run.
func bootShared(t *testing.T) *lab.Node {
	n := bootFrom(t, lab.Options{Files: map[string]lab.File{
		installedProgram: {Data: read(t, tools.Build(t, "./cmd/kubelet-cpu-agent")), Mode: 0o755},
		installedUnit:    {Data: read(t, tools.Repo(t, unitFile))},
	}})
	n.Run(t, saveFiles)
	return n.Node
}

// stopAfresh stops kubelet, and removes its checkpoints and the journal, in which tests count its starts.
func (n node) stopAfresh(t *testing.T) {
	t.Helper()
	n.Run(t, `systemctl stop kubelet
		rm -f `+checkpoint+` /var/lib/kubelet/memory_manager_state
		journalctl --sync; journalctl --rotate; rm /var/log/journal/*/*@*.journal*`)
}

// start brings the node to where a first boot with the agent would, at which that starts before
// kubelet. The files add to the usual ones, or replace them.
func (n node) start(t *testing.T, files map[string]lab.File) {
	t.Helper()
	n.stopAfresh(t)
	all := map[string]lab.File{config.DefaultFacts: {Data: []byte(fourForPods)}, config.DefaultPath: {Data: []byte(settings)}}
	maps.Copy(all, files)
	for name, file := range all {
		n.Put(t, name, file.Data, 0o644)
	}
	n.Run(t, "systemctl daemon-reload; systemctl enable --now kubelet-cpu-agent; systemctl start kubelet")
	n.WaitReady(t)
}

// thenRevert has a test end with a revert, which it thereby tests too, and with a plain node.
func thenRevert(name string, test func(*testing.T, node)) lab.SharedTest {
	return lab.SharedTest{Name: name, Run: func(t *testing.T, shared *lab.Node) {
		n := node{shared}
		if test(t, n); t.Failed() {
			return
		}
		step(t, "revert leaves nothing of the agent's", n.revert)
		step(t, "the node is plain again", n.restore)
	}}
}

func (n node) revert(t *testing.T) {
	n.Run(t, "systemctl disable --now kubelet-cpu-agent")
	n.DeletePods(t)
	// Kubelet takes a moment to unpin the CPUs of a deleted pod, or to end a pressure.
	n.AwaitScript(t, shortSettle+" kubelet-cpu-agent revert")
	n.wantNodeWithoutAgent(t)
	const findLeftovers = "find /etc /var/lib -maxdepth 4 -name '*kubelet-cpu-agent*'" +
		" -not -path '*/containerd/*' -not -path '/etc/kubelet-cpu-agent*' -not -path '" + installedUnit + "*'"
	if left := n.Run(t, findLeftovers); left != "" {
		t.Errorf("these files are left:\n%s", left)
	}
}

func (n node) wantNodeWithoutAgent(t *testing.T) {
	t.Helper()
	n.await(t, "", "", "8")
	object := n.object(t)
	for _, keys := range []map[string]string{object.Annotations, object.Labels} {
		for key := range keys {
			if strings.Contains(key, nodeapi.Domain) {
				t.Errorf("the Node still has %s", key)
			}
		}
	}
}

// restore takes back what the test itself has changed. Kubelet then starts with the next test.
func (n node) restore(t *testing.T) {
	n.Run(t, "systemctl stop kubelet; echo 0 >/proc/sys/vm/nr_hugepages\n"+restoreFiles)
	n.Cluster.Kubectl(t, "", "delete", "events", "--all")
	if got := n.Run(t, "cat /sys/devices/system/cpu/online "+kubeletConfig) + "\n"; got != "0-7\n"+plainConfig(t) {
		t.Errorf("the online CPUs and kubelet's config are:\n%s", got)
	}
}
