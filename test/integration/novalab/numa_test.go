//go:build integration

package novalab_test

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/novafacts/novaconf"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func addTwoNodes(t *testing.T, cloud *novalab.Cloud, name string) compute {
	t.Helper()
	node := fakenode.NewHost(t, novalab.TwoNodes())
	return compute{cloud.AddHost(t, novalab.HostOptions{Name: name, Node: node, HasTwoNodes: true}), node, t}
}

// testCellReserve gives Nova the file that the agent's own program writes. Pods have CPUs on both nodes, and
// pinned guests only on node 1, of whose 8 GiB the host and the pods keep 1 and 2.
func testCellReserve(t *testing.T, cloud *novalab.Cloud) {
	const agentsFile = "/etc/nova/nova.conf.d/90-cpu-pools.conf"
	c := addTwoNodes(t, cloud, "cells")
	c.node.Write(fakenode.KubeletConfig, kubeletcfg.Header)
	c.node.Write("/etc/nova/nova.conf", "[DEFAULT]\n")
	c.node.Write(config.DefaultPath, "{novaConfig: "+agentsFile+", memory: {platform: 2Gi, default: 4Gi, vm: rest},"+
		" pools: {platform: '0', default: '1,7', vm-shared: '2-6', vm: '8-13'}}")
	agent := exec.CommandContext(t.Context(), tools.Build(t, "./cmd/kubelet-cpu-agent"), "apply", "--host-root", c.node.Root, "--kubelet-version", "1.34")
	if out, err := agent.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	check(t, c.StartCompute(t.Context(), unitCommand()))

	small := map[string]string{"hw:mem_page_size": "small"}
	tooLarge := novalab.Flavor{Pinned: true, MemoryMiB: 5121, ExtraSpecs: small}
	c.wantNoRoomFor(tooLarge)
	check(t, c.boot(novalab.Flavor{Pinned: true, MemoryMiB: 5120, ExtraSpecs: small}).Delete(t.Context()))

	t.Log("Before Nova 30, the reserve holds only for a flavor that names its page size.")
	if withoutSize := (novalab.Flavor{Pinned: true, MemoryMiB: 5121}); novalab.IsNewer() {
		c.wantNoRoomFor(withoutSize)
	} else {
		check(t, c.boot(withoutSize).Delete(t.Context()))
	}

	t.Log("The reserve for the whole machine alone lets the guest have the others' memory.")
	c.node.Write(agentsFile, regexp.MustCompile(`reserved_huge_pages.*\n`).ReplaceAllString(c.node.Read(agentsFile), ""))
	check(t, c.RestartCompute(t.Context(), unitCommand()))
	c.boot(tooLarge)
}

func testPagesAddUp(t *testing.T, cloud *novalab.Cloud) {
	c := addMemoryHost(t, cloud, "lines")
	c.node.Write("/etc/nova/nova.conf", "[DEFAULT]\nreserved_huge_pages = node:0,size:1GB,count:2\nreserved_huge_pages = count:1024, size:2MB, node:0\n")
	c.restartWithMemory(nodeapi.NovaMemory{ReservedMB: 4096, ReservedPages: "node:0,size:2048,count:768"}.Conf())

	t.Log("A line of an earlier file holds, unless a later one has the same node and size.")
	c.wantNoRoomFor(novalab.Flavor{MemoryMiB: 1024, PageSizeKiB: oneGiB})
	c.boot(novalab.Flavor{MemoryMiB: 512, PageSizeKiB: twoMiB})
	read := novaconf.Load(c.node.Attach(nil), nil, nil, "").Pages(func(string) bool { return true })
	if want := "node:0,size:2048,count:768 node:0,size:1048576,count:2"; read.String() != want {
		t.Errorf("the agent reads %s, want %s", read, want)
	}
}

func testBareNode(t *testing.T, cloud *novalab.Cloud) {
	c := addTwoNodes(t, cloud, "bare")
	check(t, c.restartWith("", "7-8"))
	guest := c.boot(novalab.Flavor{ExtraSpecs: map[string]string{"hw:numa_nodes": "1"}})
	wantCPUs(t, guest, "7-8", "7-8")

	t.Log("Without a shared CPU on its node, Nova defines it with an empty cpuset, which a real libvirt rejects.")
	check(t, c.restartWith("", "2-3"))
	check(t, guest.HardReboot(t.Context()))
	if text := c.node.Read(wantDefinition(t, c.node, novalab.LibvirtDefinitions, guest)); !strings.Contains(text, `<vcpupin vcpu="0" cpuset=""/>`) {
		t.Errorf("the definition is:\n%s", text)
	}
}

func testTooWide(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "narrow", "", "4-7")
	wide, slim := c.boot(novalab.Flavor{VCPUs: 3}), c.boot(novalab.Flavor{VCPUs: 2})
	check(t, c.restartWith("", "4-5"))

	t.Log("Placement does not let a guest that is wider than the shared set leave.")
	wantError(t, wide.RewriteAllocation(t.Context()), "would violate inventory constraints")
	check(t, slim.RewriteAllocation(t.Context()))
}
