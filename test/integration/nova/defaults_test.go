//go:build integration

package nova_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

// TestOnlyPools installs the agent beside a real Nova that has hand-written sets, and pinned, floating and shut-off guests.
func TestOnlyPools(t *testing.T) {
	suite := install(t, controlplane.Options{Scheduler: true, ControllerManager: true})
	suite.Kubectl(t, "", "apply", "-k", tools.Repo(t, "deploy", "daemonset"))
	f := &fleet{site: &site{cloud: novalab.Start(t), space: suite.newSpace(t), root: t}, stops: make(chan stop)}
	t.Run("they suit the host", func(t *testing.T) {
		n := f.findHost(t, "suits")
		n.install("2-3", forNova.sets)
		f.follow(t, nil, shows("restart nova-compute"))
		check(t, n.restartUnit(t.Context()))
		f.follow(t, nil, shows("allocatable CPU is 2"))

		equal(t, "the pods' CPUs", "2-3", n.podsReach())
		equal(t, "Placement's totals", novalab.Totals{PCPU: 6, VCPU: 4}, n.totals(t))
		var node corev1.Node
		check(t, f.client.Get(t.Context(), client.ObjectKey{Name: n.node}, &node))
		equal(t, "the state", nodeapi.Applied, nodeapi.ParseStatus(node.Annotations).State)
		memory, err := n.MemoryInventory(t.Context())
		check(t, err)
		guests, pods := ram.Bytes(float32(memory.TotalMB-memory.ReservedMB)*memory.Ratio)*ram.MiB, ram.Of(node.Status.Allocatable.Memory())
		if total := ram.Bytes(memory.TotalMB) * ram.MiB; guests+pods > total || pods < ram.GiB {
			t.Errorf("of %s, Placement offers %s and kubelet %s", total, guests, pods)
		}
		f.only(n).checkBuilds(t)
	})
	t.Run("they take a guest's CPU", func(t *testing.T) {
		n := f.findHost(t, "clashes")
		before, pid := n.files.Files("/etc/nova", "/etc/systemd", fakenode.KubeletConfig), n.PID()
		affinity, err := n.shutOff.Affinity(t.Context())
		check(t, err)
		taken := affinity.VCPUs[0]
		n.install(layout.CPUs("2-3").Union(taken).String(), nodeapi.NovaCPUs{Dedicated: layout.CPUs("4-9").Difference(taken).String(), Shared: "10-13"})
		f.follow(t, nil, shows(n.shutOff.UUID))

		equal(t, "the host's files", fmt.Sprint(before), fmt.Sprint(n.files.Files("/etc/nova", "/etc/systemd", fakenode.KubeletConfig)))
		equal(t, "nova-compute's PID", pid, n.PID())
		f.only(n).checkBuilds(t)
	})
}

// findHost returns a host whose nova-compute is a unit with the CPUs of forNova in its own file.
func (f *fleet) findHost(t *testing.T, name string) *agentNode {
	n := f.addAgentNode(f.root, name, true)
	n.usesDefaults = true
	n.systemd.UseCgroups(allCPUs, false)
	n.showPodsMemory()
	n.files.Write("/etc/nova/nova.conf", fmt.Sprintf("%s[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n", novaConf, forNova.sets.Dedicated, forNova.sets.Shared))
	// A process's start time is known to a hundredth of a second, and must be later than that of its files.
	time.Sleep(20 * time.Millisecond)
	check(t, n.restartUnit(t.Context()))
	single := novalab.Flavor{VCPUs: 1, Pinned: true}
	n.pinned, n.shutOff, n.floating = n.boot(t, single), n.boot(t, single), n.boot(t, novalab.Flavor{VCPUs: 2})
	check(t, n.shutOff.Stop(t.Context()))
	return n
}

func (n *agentNode) install(forPods string, sets nodeapi.NovaCPUs) {
	n.files.WriteAtOnce(config.DefaultPath, fmt.Sprintf("pools: {platform: '0-1', default: '%s', vm: '%s', vm-shared: '%s'}\n", forPods, sets.Dedicated, sets.Shared))
	n.startAgent()
}

func (n *agentNode) podsReach() string {
	return strings.TrimSpace(n.files.Read("/sys/fs/cgroup/kubepods.slice/kubepods-burstable.slice/cpuset.cpus.effective"))
}
