//go:build e2e

package fleet

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	deb      = "/var/tmp/agent.deb"
	settings = "/etc/kubelet-cpu-agent/config.yaml"
)

func (n node) debSteps() []step {
	return []step{
		{"installs and observes", n.testInstall},
		{"waits until it can take a turn", func(t *testing.T) {
			n.Put(t, settings, []byte(enforce), 0o644)
			n.await(t, "Blocked 8 cannot-take-turns")
		}},
		{"takes it with what the guide installs", n.testTurn},
		{"an upgrade restarts only the agent", n.testUpgrade},
		{"removal stops the agent and leaves kubelet working", n.testRemove},
		{"uninstall", func(t *testing.T) {
			n.Run(t, "dpkg --install "+deb+"; kubelet-cpu-agent revert; dpkg --purge "+name)
			n.withdrawUnitsTurns(t)
			n.wantPlain(t)
		}},
	}
}

func (n node) unit(t *testing.T, property string) string {
	t.Helper()
	return n.Run(t, "systemctl show --value --property "+property+" "+name)
}

func (n node) testInstall(t *testing.T) {
	kubelet := n.kubeletPID(t)
	n.Put(t, deb, n.artifact(t, name+"_1.2.3_amd64.deb"), 0o644)
	n.Run(t, "dpkg --install "+deb)
	equal(t, "the unit", n.unit(t, "ActiveState"), "inactive")
	n.Run(t, "systemctl enable --now "+name)
	n.wantOnlyObserved(t, kubelet)
}

func (n node) testTurn(t *testing.T) {
	desk := tools.NewDesk(t)
	desk.Env = append(desk.Env, "KUBECONFIG="+n.Cluster.AdminKubeconfig())
	desk.Run(t, tools.Commands(t, installGuide, "Let units take turns", 1)...)
	n.await(t, "closed")
	equal(t, "the slot's holder", n.Cluster.Kubectl(t, "", "-n", name, "get", "leases", "-o", "jsonpath={.items[*].spec.holderIdentity}"), n.Name)
	if n.object(t).Spec.Unschedulable {
		t.Error("the Node is cordoned")
	}
	n.await(t, "Applied 4")
	n.Cluster.Kubectl(t, "", "-n", name, "wait", "--for=delete", "lease/"+name+"-slot-0", "--timeout=2m")
}

func (n node) testUpgrade(t *testing.T) {
	agent, kubelet := n.unit(t, "MainPID"), n.kubeletPID(t)
	n.Run(t, "dpkg --install "+deb)
	if n.unit(t, "MainPID") == agent {
		t.Error("the old agent still runs")
	}
	n.Run(t, "curl --fail --silent --retry 30 --retry-delay 1 --retry-all-errors 127.0.0.1:9858/readyz")
	equal(t, "the unit's file", n.unit(t, "UnitFileState"), "enabled")
	equal(t, "the settings", n.Run(t, "cat "+settings)+"\n", enforce)
	equal(t, "kubelet's process", n.kubeletPID(t), kubelet)
}

func (n node) testRemove(t *testing.T) {
	kubelet := n.kubeletPID(t)
	t.Log(n.Run(t, "dpkg --remove "+name))
	equal(t, "the unit", n.unit(t, "ActiveState"), "inactive")
	equal(t, "its links", n.Run(t, "find /etc/systemd -name '"+name+"*'"), "")
	equal(t, "kubelet's process", n.kubeletPID(t), kubelet)

	n.Run(t, "systemctl restart kubelet")
	n.WaitReady(t)
	n.RunPod(t, "after-removal", "1")
	equal(t, "allocatable", n.object(t).Status.Allocatable.Cpu().String(), "4")
}
