//go:build integration

// Package novalab_test checks, against real Nova and Placement, the behaviour of
// Nova that the product relies on, and that the lab shows it faithfully.
package novalab_test

import (
	"fmt"
	"strings"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

const setsFile = "/etc/nova/nova.conf.d/50-cpus.conf"

var (
	floating = novalab.Flavor{VCPUs: 2}
	pinned   = novalab.Flavor{VCPUs: 2, Pinned: true}
)

// TestNova shares one cloud. Each story has hosts of its own, and they run side
// by side, so a value that leaked from one host to another would show.
func TestNova(t *testing.T) {
	cloud := novalab.Start(t)
	for _, story := range []struct {
		name string
		run  func(*testing.T, *novalab.Cloud)
	}{
		{"three hosts keep their own sets", testThreeHosts},
		{"where the sets come from", testSources},
		{"refused configurations", testRefusedConfigs},
		{"guests that keep Nova from starting", testRefusedForGuests},
		{"a pinned CPU leaves the set", testPinLeaves},
		{"the emulator's CPU leaves the set", testEmulatorLeaves},
		{"shelving frees a CPU", testShelve},
		{"the shared set shrinks", testSharedShrinks},
		{"the shared set is overcommitted", testOvercommit},
		{"first sets on a host with guests", testFirstSets},
		{"an offline CPU", testOffline},
		{"reserved memory", testReservedMemory},
		{"reserved huge pages", testReservedPages},
		{"reserved pages of several files", testPagesAddUp},
		{"the reserve of a NUMA node", testCellReserve},
		{"a NUMA node loses its shared CPUs", testBareNode},
		{"the shared set falls below a guest", testTooWide},
		{"memory in the mirror", testMemoryMirror},
		{"a disabled service", testDisable},
		{"a held build", testHeldBuild},
		{"a build that a restart interrupts", testInterruptedBuild},
		{"mirror in a directory", testMirror(fakenode.NewHost, novalab.KollaDefinitions)},
		{"mirror in memory", testMirror(fakenode.NewLiveHost, novalab.LibvirtDefinitions)},
		{"a reader never sees half a mirror", testConcurrentReader},
		{"moving a guest", testMove},
		{"gophercloud", testGophercloud},
	} {
		t.Run(story.name, func(t *testing.T) {
			t.Parallel()
			story.run(t, cloud)
		})
	}
}

// compute is a host of the cloud with the node that mirrors it.
type compute struct {
	*novalab.Host
	node fakenode.Host
	t    *testing.T
}

func addHost(t *testing.T, cloud *novalab.Cloud, name string) compute {
	t.Helper()
	node := fakenode.NewLiveHost(t, novalab.Machine())
	return compute{cloud.AddHost(t, novalab.HostOptions{Name: name, Node: node}), node, t}
}

func startHost(t *testing.T, cloud *novalab.Cloud, name, dedicated, shared string) compute {
	t.Helper()
	c := addHost(t, cloud, name)
	check(t, c.restartWith(dedicated, shared))
	return c
}

func unitCommand(args ...string) novalab.Command {
	return novalab.Command{
		Argv:   append([]string{"/usr/bin/python3", "/usr/bin/nova-compute"}, args...),
		Cgroup: "/system.slice/nova-compute.service",
	}
}

func setsConfig(dedicated, shared string) string {
	return fmt.Sprintf("[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n", dedicated, shared)
}

func (c compute) restartWith(dedicated, shared string) error {
	c.node.Write(setsFile, setsConfig(dedicated, shared))
	return c.RestartCompute(c.t.Context(), unitCommand())
}

func (c compute) boot(flavor novalab.Flavor) *novalab.Guest {
	c.t.Helper()
	guest, err := c.Boot(c.t.Context(), flavor)
	check(c.t, err)
	return guest
}

func (c compute) wantBootError(flavor novalab.Flavor, text string) {
	c.t.Helper()
	_, err := c.Boot(c.t.Context(), flavor)
	wantError(c.t, err, text)
}

func (c compute) wantTotals(pcpu, vcpu int) {
	c.t.Helper()
	got, err := c.Totals(c.t.Context())
	check(c.t, err)
	if want := (novalab.Totals{PCPU: pcpu, VCPU: vcpu}); got != want {
		c.t.Fatalf("Placement has %+v for %s, want %+v", got, c.Name(), want)
	}
}

func (c compute) wantSets(dedicated, shared string) {
	c.t.Helper()
	got, isRunning := c.Sets()
	if !isRunning || got.Dedicated.String() != dedicated || got.Shared.String() != shared {
		c.t.Fatalf("%s has the sets %v (running: %t), want {%s %s}", c.Name(), got, isRunning, dedicated, shared)
	}
}

func (c compute) service() novalab.Service {
	c.t.Helper()
	service, err := c.Service(c.t.Context())
	check(c.t, err)
	return service
}

// wantCPUs checks where a guest's virtual CPUs, taken together, and its emulator may run.
func wantCPUs(t *testing.T, guest *novalab.Guest, vcpus, emulator string) {
	t.Helper()
	got, err := guest.Affinity(t.Context())
	check(t, err)
	if cpuset.New().Union(got.VCPUs...).String() != vcpus || got.Emulator.String() != emulator {
		t.Fatalf("the guest is on %v, want its virtual CPUs on %s and its emulator on %s", got, vcpus, emulator)
	}
}

func wantState(t *testing.T, guest *novalab.Guest, want novalab.State) {
	t.Helper()
	got, err := guest.State(t.Context())
	check(t, err)
	if got != want {
		t.Fatalf("the guest is %+v, want %+v", got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Fatalf("got the error %v, want one with %q", err, text)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
