//go:build e2e

package node

import (
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
)

// The lab has no Nova. This stands in for its process, so that the real systemd, procfs
// and journal can be tried from inside the hardened unit.
const (
	standIn = `#!/bin/sh
sets=$(grep dedicated /etc/nova/nova.conf.d/90-cpu-pools.conf)
exec 3>>/var/log/nova-compute.log
echo "Starting compute node with $sets" >&3
case "$sets $(cat /run/fault)" in
*"6-7 exit") exit 1 ;;
*"6-7 file") echo 'CPUPinningUnknown: in the file' >&3 ;;
*"6-7 journal") echo 'CPUPinningUnknown: in the journal' ;;
esac
sleep infinity & wait
`
	standInUnit = "[Service]\nExecStart=/usr/bin/nova-compute --config-file=/etc/nova/nova.conf\nUser=nobody\nRestart=on-failure\nPrivateTmp=yes\n"
)

func testNovaUnit(t *testing.T, n node) {
	n.start(t, map[string]lab.File{
		config.DefaultFacts: {Data: []byte(twoForPods)},
		config.DefaultPath: {
			Data: []byte(settings + "settle: 3s\nverifyTimeout: 40s\nmemory: off\nnovaConfig: /etc/nova/nova.conf.d/90-cpu-pools.conf\nnovaRestart: auto\n"),
		},
	})
	fail := func(t *testing.T, fault, reason string) {
		t.Helper()
		n.Run(t, "echo "+fault+" >/run/fault")
		n.Put(t, config.DefaultFacts, []byte(fourForPods), 0o644)
		n.Cluster.Kubectl(t, "", "annotate", "node", n.Name, "--overwrite", nodeapi.RetryAnnotation+"="+fault)
		n.await(t, nodeapi.RolledBack, reason, "2")
		n.awaitNova(t, "4-7")
	}

	step(t, "nova-compute starts with the agent's file", func(t *testing.T) {
		n.awaitApplied(t, "2")
		n.Put(t, "/usr/bin/nova-compute", []byte(standIn), 0o755)
		n.Put(t, "/etc/systemd/system/nova-compute.service", []byte(standInUnit), 0o644)
		n.Run(t, "touch /etc/nova/nova.conf /run/fault; install -o nobody /dev/null /var/log/nova-compute.log; systemctl daemon-reload; systemctl start nova-compute")
		n.awaitNova(t, "4-7")
	})
	step(t, "one that uses up its starts gets the earlier sets", func(t *testing.T) { fail(t, "exit", "did not start") })
	step(t, "so does one that complains in its log file", func(t *testing.T) { fail(t, "file", "in the file") })
	step(t, "or in the journal", func(t *testing.T) { fail(t, "journal", "in the journal") })
	step(t, "a core goes to pods and back", func(t *testing.T) {
		n.Run(t, ": >/run/fault")
		n.Cluster.Kubectl(t, "", "annotate", "node", n.Name, "--overwrite", nodeapi.RetryAnnotation+"=mended")
		n.awaitApplied(t, "4")
		n.awaitNova(t, "6-7")
		n.Put(t, config.DefaultFacts, []byte(twoForPods), 0o644)
		n.awaitApplied(t, "2")
		n.awaitNova(t, "4-7")
	})
	n.Run(t, "systemctl stop nova-compute; rm /etc/systemd/system/nova-compute.service; systemctl daemon-reload")
	n.Cluster.Kubectl(t, "", "annotate", "node", n.Name, nodeapi.RetryAnnotation+"-")
}

// awaitNova waits until the stand-in is up with a dedicated set, and no handover is open.
func (n node) awaitNova(t *testing.T, dedicated string) {
	t.Helper()
	n.AwaitScript(t, "systemctl is-active nova-compute && grep Starting /var/log/nova-compute.log | tail -n 1 | grep '= "+dedicated+"$'")
	lab.Eventually(t, func() string { return string(nodeapi.ParseHandover(n.object(t).Annotations).Step) })
}
