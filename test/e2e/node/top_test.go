//go:build e2e

package node

import (
	"encoding/json"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/report"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// testTop has a busy guest and a busy loop take turns on one of the four CPUs of the guests' pool.
// The host is fenced, or kubelet and top itself would add to the load on those CPUs.
func testTop(t *testing.T, n node) {
	n.start(t, map[string]lab.File{
		config.DefaultFacts: {Data: []byte(twoForPods)},
		config.DefaultPath:  {Data: []byte(settings + "fence: [pods, host]\n")},
	})
	n.awaitApplied(t, "2")
	n.RunPod(t, "idle", "500m")
	busy, idle := n.StartBusyGuest(t, 7), n.StartIdleGuest(t, 6)
	n.Run(t, "systemd-run --unit rival --slice machine --property CPUAffinity=7 sh -c 'while :; do :; done'")
	defer n.Run(t, "systemctl stop rival; for g in "+busy+" "+idle+"; do virsh destroy $g; virsh undefine $g; done; systemctl disable --now libvirtd")
	// The idle guest's firmware is busy for a while.
	n.AwaitScript(t, `ticks() { awk '$1 == "cpu6" { print $2 + $4 }' /proc/stat; }; before=$(ticks); sleep 2; [ $(($(ticks) - before)) -lt 40 ]`)

	t.Log(n.Run(t, "kubelet-cpu-agent top"))
	var top report.Top
	if err := json.Unmarshal([]byte(n.Run(t, "kubelet-cpu-agent top --interval 10s -o json")), &top); err != nil {
		t.Fatal(err)
	}
	pools := map[string]report.PoolUse{}
	for _, pool := range top.Pools {
		pools[pool.Name] = pool
	}
	if len(top.Guests) != 2 || top.Guests[0].Name != busy {
		t.Fatalf("the guests are %v", top.Guests)
	}
	for what, c := range map[string]struct {
		got         *float64
		least, most float64
	}{
		"the guests' busy time":  {pools["vm"].Busy, 0.22, 0.35},
		"the guests' wait":       {pools["vm"].Wait, 0.22, 0.35},
		"the busy guest's wait":  {top.Guests[0].Wait, 0.4, 0.6},
		"the idle guest's wait":  {top.Guests[1].Wait, 0, 0.1},
		"what guests have taken": {pools["vm"].Promised, 2, 2},
		"what pods have asked":   {pools["caas_default"].Promised, 0.5, 0.5},
	} {
		if c.got == nil {
			t.Errorf("%s is unknown", what)
		} else if t.Logf("%s is %.3f", what, *c.got); *c.got < c.least || *c.got > c.most {
			t.Errorf("%s is not between %v and %v", what, c.least, c.most)
		}
	}
	if spare := pools["vm"].Spare; spare == nil || *spare != "4-5" {
		t.Error("the guests' spare core is not 4-5")
	}
}
