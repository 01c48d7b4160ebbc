//go:build integration

package novalab_test

import (
	"errors"
	"testing"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

func testThreeHosts(t *testing.T, cloud *novalab.Cloud) {
	hosts := []struct {
		compute
		dedicated, shared string
		vcpu              int
		pinned, floating  *novalab.Guest
	}{
		{compute: addHost(t, cloud, "one"), dedicated: "2-3", shared: "4", vcpu: 1},
		{compute: addHost(t, cloud, "two"), dedicated: "6-7", shared: "8-9", vcpu: 2},
		{compute: addHost(t, cloud, "three"), dedicated: "12-13", shared: "0-1,10", vcpu: 3},
	}
	var all errgroup.Group
	for i := range hosts {
		h := &hosts[i]
		all.Go(func() error {
			if err := h.restartWith(h.dedicated, h.shared); err != nil {
				return err
			}
			var pinnedErr, floatingErr error
			h.pinned, pinnedErr = h.Boot(t.Context(), pinned)
			h.floating, floatingErr = h.Boot(t.Context(), novalab.Flavor{})
			return errors.Join(pinnedErr, floatingErr, h.UpdateResources(t.Context()))
		})
	}
	check(t, all.Wait())
	for _, h := range hosts {
		h.wantSets(h.dedicated, h.shared)
		h.wantTotals(2, h.vcpu)
		wantCPUs(t, h.pinned, h.dedicated, h.dedicated)
		wantCPUs(t, h.floating, h.shared, h.shared)
		wantState(t, h.pinned, novalab.State{Status: novalab.Active, Host: h.Name()})
	}
}

func testSources(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "sources", "2-5", "6-7")
	restart := func(command novalab.Command) {
		t.Helper()
		check(t, c.RestartCompute(t.Context(), command))
	}

	t.Log("A change of the file does nothing before a restart.")
	c.node.Write(setsFile, setsConfig("8-9", "10-12"))
	check(t, c.UpdateResources(t.Context()))
	c.wantTotals(4, 2)
	restart(unitCommand())
	c.wantTotals(2, 3)

	t.Log("A variable beats the files, also when it is empty.")
	command := unitCommand()
	command.Env = []string{"OS_COMPUTE__CPU_DEDICATED_SET=0-5,^1", "OS_COMPUTE__CPU_SHARED_SET="}
	restart(command)
	c.wantSets("0,2-5", "")
	c.wantTotals(5, 0)

	t.Log("The last file on the command line wins, and --config-dir replaces the default directory.")
	c.node.Write("/srv/nova.conf", setsConfig("0-1", "2"))
	c.node.Write("/srv/conf.d/a.conf", "[compute]\ncpu_shared_set = 3\n")
	c.node.Write("/srv/target", "[compute]\ncpu_shared_set = 4\n")
	c.node.Symlink("/srv/target", "/srv/conf.d/b.conf")
	restart(unitCommand("--config-file=/srv/nova.conf", "--config-dir", "/srv/conf.d", "--log-file=/var/log/nova/nova-compute.log"))
	c.wantSets("0-1", "4")

	t.Log("A container does not see the node's files. With no sets, every CPU is VCPU.")
	command = unitCommand()
	command.Files = map[string]string{"/etc/nova/nova.conf": "[DEFAULT]\n"}
	restart(command)
	c.wantSets("", "")
	c.wantTotals(0, 14)
}

func testRefusedConfigs(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "refused", "2-5", "6-7")
	for config, refusal := range map[string]string{
		setsConfig("none", "6-7"):                                        "Invalid inclusion expression",
		setsConfig("2-6", "6-7"):                                         "must be disjoint",
		setsConfig("2-5", "6-7") + "[DEFAULT]\nvcpu_pin_set = 2-7\n":     "vcpu_pin_set",
		setsConfig("2-5", "6-7") + "[DEFAULT]\nreserved_host_cpus = 1\n": "reserved_host_cpus",
		"cpu_shared_set = 2\n":                                           "Failed to parse " + setsFile,
	} {
		c.node.Write(setsFile, config)
		wantError(t, c.RestartCompute(t.Context(), unitCommand()), refusal)
		if _, isRunning := c.Sets(); isRunning || c.service().IsUp || len(processesOf(t, c.node)) > 0 {
			t.Fatalf("nova-compute is left running with:\n%s", config)
		}
	}
	c.node.Write(setsFile, setsConfig("2-5", "6-7"))
	wantError(t, c.StartCompute(t.Context(), unitCommand("--config-file", "/missing.conf")), "Failed to find some config files: /missing.conf")

	check(t, c.restartWith("2-5", "6-7"))
	if !c.service().IsUp {
		t.Fatal("the service is down after a good start")
	}
}

func testRefusedForGuests(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "occupied", "2-5", "")
	if _, err := c.Boot(t.Context(), floating); !errors.Is(err, novalab.ErrNoValidHost) {
		t.Fatalf("a floating guest on a host without a shared set: %v", err)
	}

	check(t, c.restartWith("2-5", "6-7"))
	unpinned := c.boot(floating)
	check(t, unpinned.Stop(t.Context()))
	wantError(t, c.restartWith("2-5", ""), "This host has unpinned instances")

	check(t, c.restartWith("2-5", "6-7"))
	check(t, unpinned.Delete(t.Context()))
	c.boot(pinned)
	wantError(t, c.restartWith("", "6-7"), "This host has pinned instances")
	wantError(t, c.restartWith("", ""), "Inventory for 'PCPU'")
}

func testOffline(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "offline", "2-5", "6-7")
	check(t, c.SetOnline(t.Context(), cpuset.New(0, 1, 2, 3, 4, 5, 6, 7)))
	if got := c.node.Read("/sys/devices/system/cpu/online"); got != "0-7\n" {
		t.Fatalf("sysfs has the online CPUs %q", got)
	}
	check(t, c.restartWith("2-5,8-9", "6-7"))
	wantError(t, c.LastUpdateError(), "one or more of the configured CPUs is not")
	c.wantTotals(4, 2)

	check(t, c.SetOnline(t.Context(), cpuset.New(0, 1, 2, 3, 4, 5, 6, 7, 8, 9)))
	check(t, c.UpdateResources(t.Context()))
	c.wantTotals(6, 2)
}
