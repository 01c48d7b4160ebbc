//go:build integration

package novalab_test

import (
	"errors"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

func testPinLeaves(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "pin-leaves", "2-5", "6-7")
	guest := c.boot(pinned)
	check(t, guest.Stop(t.Context()))

	t.Log("Stopping the guest did not free its CPUs: Nova starts, and the host is broken.")
	check(t, c.restartWith("4-5", "6-7"))
	wantError(t, c.LastUpdateError(), "CPUPinningUnknown")
	wantError(t, c.UpdateResources(t.Context()), "CPUPinningUnknown")
	c.wantTotals(4, 2)
	if !c.service().IsUp {
		t.Fatal("the service is down, so the failure would be easy to see")
	}
	c.wantBootError(floating, "Exceeded maximum number of retries")
	c.wantBootError(pinned, "Exceeded maximum number of retries")

	check(t, guest.Start(t.Context()))
	wantCPUs(t, guest, "2-3", "2-3")

	t.Log("The old CPUs mend it.")
	check(t, c.restartWith("2-5", "6-7"))
	check(t, c.LastUpdateError())
	c.wantTotals(4, 2)
	wantCPUs(t, c.boot(pinned), "4-5", "4-5")

	t.Log("On a broken host, the guest cannot even be deleted.")
	check(t, c.restartWith("4-5", "6-7"))
	wantError(t, guest.Delete(t.Context()), "unpin")
}

func testEmulatorLeaves(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "emulator-leaves", "2-5", "6-7")
	isolated := c.boot(novalab.Flavor{Pinned: true, Emulator: novalab.Isolate})
	wantCPUs(t, isolated, "2", "3")
	wantCPUs(t, c.boot(novalab.Flavor{Pinned: true, Emulator: novalab.Share}), "4", "6-7")

	check(t, c.restartWith("2,4-5", "6-7"))
	wantError(t, c.LastUpdateError(), "CPUPinningUnknown")
	c.wantTotals(4, 2)
}

func testShelve(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "shelve", "2-3", "6-7")
	guest := c.boot(pinned)
	check(t, guest.Shelve(t.Context()))
	wantState(t, guest, novalab.State{Status: novalab.ShelvedOffloaded})
	if files := definitionsOf(c.node, novalab.LibvirtDefinitions); len(files) > 0 {
		t.Fatalf("an offloaded guest is still defined: %v", files)
	}

	check(t, c.restartWith("10-11", "6-7"))
	check(t, c.LastUpdateError())
	check(t, guest.Unshelve(t.Context()))
	wantCPUs(t, guest, "10-11", "10-11")
}

func testSharedShrinks(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "shared-shrinks", "", "4-7")
	guest := c.boot(floating)

	t.Log("A new pinned guest gets CPUs over which the old one still floats.")
	check(t, c.restartWith("4-5", "6-7"))
	c.wantTotals(2, 2)
	wantCPUs(t, c.boot(pinned), "4-5", "4-5")
	wantCPUs(t, guest, "4-7", "4-7")

	check(t, guest.HardReboot(t.Context()))
	wantCPUs(t, guest, "6-7", "6-7")
}

func testOvercommit(t *testing.T, cloud *novalab.Cloud) {
	c := addHost(t, cloud, "overcommit")
	c.node.Write("/etc/nova/nova.conf", "[DEFAULT]\ncpu_allocation_ratio = 2\n")
	check(t, c.restartWith("2-3", "4-7"))
	c.boot(novalab.Flavor{VCPUs: 3})

	t.Log("Placement takes a total below what is in use, and then refuses only unpinned guests.")
	check(t, c.restartWith("2-3", "7"))
	c.wantTotals(2, 1)
	c.wantBootError(novalab.Flavor{}, "No valid host")
	c.boot(pinned)
}

func testFirstSets(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "first-sets", "", "")
	unpinned, older := c.boot(floating), c.boot(pinned)
	wantCPUs(t, older, "0-1", "0-1")

	check(t, c.restartWith("0-1", "6-7"))
	check(t, c.LastUpdateError())
	c.wantTotals(2, 2)
	c.wantBootError(pinned, "No valid host")
	wantCPUs(t, unpinned, "0-13", "0-13")
}

func testDisable(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "disable", "2-3", "6-7")
	check(t, c.Disable(t.Context(), "a bad fan"))
	check(t, c.restartWith("2-5", "6-7"))
	if got := c.service(); !got.IsUp || !got.IsDisabled || got.DisabledReason != "a bad fan" {
		t.Fatalf("after a restart the service is %+v", got)
	}
	c.wantTotals(4, 2)
	if _, err := c.Boot(t.Context(), pinned); !errors.Is(err, novalab.ErrNoValidHost) {
		t.Fatalf("a build on a disabled host: %v", err)
	}
	check(t, c.Enable(t.Context()))
	c.boot(pinned)
}

func testHeldBuild(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "held", "2-3", "6-7")
	build, err := c.HoldBuild(t.Context(), pinned)
	check(t, err)
	wantState(t, build.Guest, novalab.State{Status: novalab.Building, Task: "spawning", Host: c.Name()})
	if files := definitionsOf(c.node, novalab.LibvirtDefinitions); len(files) > 0 {
		t.Fatalf("a held build is defined: %v", files)
	}
	if _, err := c.HoldBuild(t.Context(), pinned); !errors.Is(err, novalab.ErrNoValidHost) {
		t.Fatalf("a second build on the claimed CPUs: %v", err)
	}

	t.Log("Disabling the service does not stop a build that has begun.")
	check(t, c.Disable(t.Context(), ""))
	check(t, build.Release(t.Context()))
	wantCPUs(t, build.Guest, "2-3", "2-3")
}

func testInterruptedBuild(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "interrupted", "2-3", "6-7")
	build, err := c.HoldBuild(t.Context(), pinned)
	check(t, err)

	t.Log("The guest goes to ERROR with its pins, which no definition shows.")
	check(t, c.restartWith("4-7", "8"))
	wantState(t, build.Guest, novalab.State{Status: novalab.Error, Host: c.Name()})
	wantError(t, c.LastUpdateError(), "CPUPinningUnknown")
	if files := definitionsOf(c.node, novalab.LibvirtDefinitions); len(files) > 0 {
		t.Fatalf("an interrupted build is defined: %v", files)
	}
	if err := build.Release(t.Context()); !errors.Is(err, novalab.ErrStopped) {
		t.Fatalf("releasing an interrupted build: %v", err)
	}

	check(t, c.restartWith("2-3", "6-7"))
	check(t, build.Guest.Delete(t.Context()))
	wantCPUs(t, c.boot(pinned), "2-3", "2-3")
}
