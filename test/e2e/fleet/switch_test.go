//go:build e2e

package fleet

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	// switchUnit keeps the database in /run, as OpenStack-Helm does. What comes in on one port goes out on the other.
	switchUnit = `[Service]
Type=forking
Slice=pinned.slice
CPUAffinity=0-1
RuntimeDirectory=openvswitch
WorkingDirectory=/run/openvswitch
PIDFile=/run/openvswitch/ovs-vswitchd.pid
ExecStartPre=ovsdb-tool create conf.db /usr/share/openvswitch/vswitch.ovsschema
ExecStart=sh -ec 'ovsdb-server conf.db --remote=punix:db.sock --pidfile --detach; ovs-vsctl --no-wait init; \
  ovs-vsctl --no-wait set Open_vSwitch . other_config:pmd-maxsleep=5000 $(cat /etc/first-mask || true) \
    -- add-br br0 -- set Bridge br0 datapath_type=dummy \
    -- add-port br0 in -- set Interface in type=dummy-pmd options:n_rxq=2 -- add-port br0 out -- set Interface out type=dummy-pmd; \
  ovs-vswitchd --enable-dummy --disable-system --disable-system-route --pidfile --detach'
`
	packet      = "eth(src=50:54:00:00:00:01,dst=50:54:00:00:00:02),eth_type(0x1234)"
	packetsSent = "ovs-ofctl dump-ports br0 out | sed -n 's/.*tx pkts=\\([0-9]*\\).*/\\1/p'"
	pollThreads = "grep -l ^pmd /proc/$(cat /run/openvswitch/ovs-vswitchd.pid)/task/*/comm | cut -d/ -f5"

	// killer ends the daemon as soon as it has saved its state, which it does before and after each step.
	// The turn's record is left out, since that is new at each start.
	killer = `seen() { sed '/^  "turn"/,$d' /var/lib/kubelet-cpu-agent/state.json; }
		while :; do
			was=$(seen); while [ "$(seen)" = "$was" ]; do sleep 0.05; done
			systemctl kill --signal KILL kubelet-cpu-agent || true; echo >>/run/kills; sleep 0.5
		done`
)

func withSwitch(forPods, polled, forGuests string) string {
	return strings.Replace(fenced(allFences, forPods, forGuests), "vm:", "pmd: '"+polled+"', vm:", 1)
}

// TestSwitch moves the poll thread of a real ovs-vswitchd, beside a real guest and busy pods. Each swap is of one CPU, since the node has only four cores.
func TestSwitch(t *testing.T) {
	sampler, err := os.ReadFile(tools.Build(t, "./test/e2e/fleet/sampler"))
	check(t, err)
	n := node{dist: buildDist(t), Node: lab.Start(t, lab.Options{NoIsolatedCPUs: true, Enable: []string{"sampler", "nova-compute"}, Files: map[string]lab.File{
		"/usr/bin/nova-compute":                    {Data: []byte("#!/bin/sh\nsleep infinity & wait\n"), Mode: 0o755},
		"/etc/nova/nova.conf":                      {Data: []byte("[compute]\ncpu_dedicated_set = 6-7\n")},
		"/etc/systemd/system/nova-compute.service": {Data: []byte(computeUnit)},
		"/usr/local/bin/sampler":                   {Data: sampler, Mode: 0o755},
		"/etc/systemd/system/sampler.service":      {Data: []byte(samplerUnit)},
		"/etc/systemd/system/switch.service":       {Data: []byte(switchUnit)},
		"/etc/first-mask":                          {Data: []byte("other_config:pmd-cpu-mask=20")},
	}})}
	n.original = n.Run(t, "cat "+kubeletConfig)
	n.Run(t, "systemctl start switch; rm /etc/first-mask")
	n.StartGuest(t, 7)
	for _, pod := range busyPods() {
		n.StartPod(t, pod)
	}
	f, containers := n.asUnit(), n.containers(t)
	moveTo := func(forPods, polled, forGuests string) func(*testing.T) {
		return func(t *testing.T) {
			f.edit(t, withSwitch(forPods, polled, forGuests))
			n.awaitSwitch(t, forPods, polled)
			wantIn(t, n.Run(t, "cat /etc/nova/nova.conf.d/*"), "cpu_dedicated_set = "+forGuests+"\n")
			equal(t, "containers", n.containers(t), containers)
		}
	}
	whileKilled := func(move func(*testing.T)) func(*testing.T) {
		return func(t *testing.T) {
			n.Put(t, "/root/killer", []byte(killer), 0o644)
			n.Run(t, ": >/run/kills; systemd-run --unit killer bash /root/killer")
			move(t)
			t.Logf("the agent was killed %s times", n.Run(t, "systemctl stop killer; kills=$(wc -l </run/kills); echo $kills; [ $kills -gt 4 ]"))
		}
	}
	n.follow(t, []step{
		{"the agent takes the mask over", func(t *testing.T) {
			f.install(t, withSwitch("2-4", "5", "6-7"))
			n.awaitSwitch(t, "2-4", "5")
			n.Run(t, "touch /etc/sampler-on /run/sampler-on")
			wantIn(t, f.command(t, "import"), "pmd: ")
			t.Log(f.command(t, "top"), f.command(t, "audit"))
		}},
		{"it swaps with guests", moveTo("2-4", "6", "5,7")},
		{"it swaps with pods", moveTo("2-3,6", "4", "5,7")},
		{"and back, with the agent killed at each step", whileKilled(moveTo("2-4", "6", "5,7"))},
		{"and back with guests too", whileKilled(moveTo("2-4", "5", "6-7"))},
		{"the sampler has seen no CPU with two tenants", func(t *testing.T) {
			t.Logf("it has seen a poll thread %s times", n.Run(t, "grep -c 'poll thread$' /var/log/sampler.log"))
			equal(t, "what it saw", n.Run(t, "grep -v ^sample /var/log/sampler.log | head"), "")
		}},
		{"and would have", func(t *testing.T) {
			n.Run(t, "systemd-run --unit intruder --slice pinned.slice -p CPUAffinity=5 sleep 1d")
			n.AwaitScript(t, "grep 'intruder.service can run beside the poll thread on 5' /var/log/sampler.log")
			n.Run(t, "systemctl stop intruder; rm /etc/sampler-on")
		}},
		{"a mask that is lost comes back", func(t *testing.T) {
			n.Run(t, "systemctl restart switch")
			n.awaitSwitch(t, "2-4", "5")
		}},
		{"revert restores the first", func(t *testing.T) {
			moveTo("2-3,5", "4", "6-7")(t)
			f.uninstall(t)
			equal(t, "the mask", n.Run(t, "ovs-vsctl get Open_vSwitch . other_config:pmd-cpu-mask"), `"20"`)
			n.wantForwarding(t)
		}},
	})
}

func (n node) awaitSwitch(t *testing.T, forPods, polled string) {
	t.Helper()
	lab.Eventually(t, func() string {
		pools := n.object(t).Annotations[nodeapi.PoolsAnnotation]
		// A thread can end while it is looked at.
		cpus, _ := n.Try("for id in $(" + pollThreads + "); do taskset -pc $id | sed 's/.* //'; done")
		if state := n.describe(t); !strings.HasPrefix(state, "Applied") || !strings.Contains(pools, `"pmd","cpus":"`+polled+`"`) || cpus != polled {
			return fmt.Sprintf("the Node is %s, with %s, and the switch polls on CPUs %s", state, pools, cpus)
		}
		return ""
	})
	equal(t, "the CPUs of pods", n.CPUsOf(t, lab.BusyPIDs), forPods)
	equal(t, "the guest's CPUs", n.CPUsOf(t, lab.GuestThreads), "7")
	n.wantForwarding(t)
}

// wantForwarding injects a packet into each queue.
func (n node) wantForwarding(t *testing.T) {
	t.Helper()
	before := n.Run(t, packetsSent)
	n.Run(t, "for queue in 0 1; do ovs-appctl netdev-dummy/receive in --qid $queue '"+packet+"'; done")
	n.AwaitScript(t, "[ $("+packetsSent+") = $(("+before+" + 2)) ]")
}
