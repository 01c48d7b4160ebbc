//go:build e2e

package node

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
)

const wholeFile = `role: worker
addressInterface: eth0
kubelet:
  common:
    authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}
    cgroupDriver: systemd
    clusterDNS: [10.96.0.10]
    clusterDomain: cluster.local
    staticPodPath: /etc/kubernetes/manifests
  worker:
    featureGates: {CPUManager: false, DevicePlugins: true}
`

// fatal gets past every check of the config, and then kubelet exits.
func fatal(name string) []byte {
	return []byte(settings + wholeFile + "    tlsCertFile: /" + name + ".pem\n    tlsPrivateKeyFile: /" + name + ".key\n")
}

func TestUnit(t *testing.T) {
	n := boot(t)
	var pod *corev1.Pod

	step(t, "a new node is right before kubelet first starts", func(t *testing.T) {
		n.awaitApplied(t, "4")
		n.awaitAnnotation(t, nodeapi.ReservationAnnotation, `{"total":"8","kubeReserved":"0","defaultPool":"4","systemReserved":"4"}`)
		n.wantStarts(t, 1)
		wantContains(t, n.Run(t, "kubelet-cpu-agent plan --exit-code"), "2 sockets, 2 NUMA nodes, 4 cores, 8 CPUs, isolated 6-7", "v1.34", "Nothing to change")
		n.Run(t, "curl -sf 127.0.0.1:9858/healthz; curl -sf 127.0.0.1:9858/readyz")
	})
	step(t, "a changed fact restarts kubelet once", func(t *testing.T) {
		pod = n.RunPod(t, "steady", "1")
		n.Put(t, config.DefaultFacts, []byte(twoForPods), 0o644)
		n.awaitApplied(t, "2")
		n.awaitAnnotation(t, nodeapi.PoolsAnnotation,
			`{"caas_default":{"role":"default","cpus":"2-3"},"platform":{"role":"platform","cpus":"0-1"},"vm":{"role":"vm","cpus":"4-7"}}`)
		n.awaitAnnotation(t, nodeapi.ReservationAnnotation, `{"total":"8","kubeReserved":"0","defaultPool":"2","systemReserved":"6"}`)
		if labels := n.object(t).Labels; labels[nodeapi.PoolLabel("vm")] != "true" {
			t.Errorf("labels: %v", labels)
		}
		n.wantStarts(t, 2)
		n.wantUndisturbed(t, pod)
		n.AwaitScript(t, "! ls /var/lib/kubelet-cpu-agent/rollback-guard && ! systemctl list-units --all | grep kubelet-cpu-agent-guard")
	})
	step(t, "touching the fact and restarting the agent restart nothing", func(t *testing.T) {
		n.Run(t, "touch "+config.DefaultFacts)
		n.awaitRounds(t)
		n.Run(t, "systemctl restart kubelet-cpu-agent")
		n.AwaitScript(t, "curl -sf 127.0.0.1:9858/readyz")
		n.awaitRounds(t)
		n.wantStarts(t, 2)
	})
	step(t, "a reboot restarts nothing", func(t *testing.T) {
		n.Reboot(t)
		n.awaitRounds(t)
		n.awaitApplied(t, "2")
		n.wantStarts(t, 1)
		n.Run(t, `[ "$(systemctl show -P NRestarts kubelet-cpu-agent)" = 0 ]`)
		n.deletePod(t, "steady")
	})
	step(t, "a shrink waits for the pods that would not fit", func(t *testing.T) {
		n.Put(t, config.DefaultFacts, []byte(fourForPods), 0o644)
		n.awaitApplied(t, "4")
		pod = n.RunPod(t, "steady", "1")
		big := n.RunPod(t, "big", "2500m")
		starts := n.starts(t)
		n.Put(t, config.DefaultFacts, []byte(twoForPods), 0o644)
		n.await(t, nodeapi.Blocked, "pods request 3500m CPUs and only 2 would be allocatable, so kubelet would fail default/big (2500m)", "4")
		n.wantStarts(t, starts)
		n.wantUndisturbed(t, big)
		n.deletePod(t, "big")
		n.awaitApplied(t, "2")
		n.wantUndisturbed(t, pod)
	})
	step(t, "a bus that denies the restart is found out before any write", func(t *testing.T) {
		before := n.Run(t, "cat "+kubeletConfig)
		n.Put(t, "/etc/dbus-1/system.d/zz-deny.conf", []byte(`<busconfig><policy context="mandatory">
			<deny send_destination="org.freedesktop.systemd1" send_interface="org.freedesktop.systemd1.Manager" send_member="ResetFailedUnit"/>
			<deny send_destination="org.freedesktop.systemd1" send_interface="org.freedesktop.systemd1.Manager" send_member="RestartUnit"/>
			</policy></busconfig>`), 0o644)
		n.Run(t, "systemctl reload dbus")
		wantContains(t, n.Run(t, "kubelet-cpu-agent apply --kube-reserved 1 || echo exit $?"), "bus-denied", "manage-units", "exit 1")
		if after := n.Run(t, "rm /etc/dbus-1/system.d/zz-deny.conf; systemctl reload dbus; cat "+kubeletConfig); after != before {
			t.Errorf("kubelet's config became:\n%s", after)
		}
		// The Node shows the command's refusal, and its revision, until the daemon's next round.
		n.awaitApplied(t, "2")
	})
	step(t, "kubelet is Ready from a whole file", func(t *testing.T) {
		n.reconfigure(t, wholeFile, "2")
		n.WaitReady(t)
		file := n.Run(t, "cat "+kubeletConfig)
		if wantContains(t, file, "role worker", "address: 10.96.0.15", "mode: Webhook"); strings.Contains(file, "featureGates") {
			t.Errorf("gates that this kubelet rejects were written:\n%s", file)
		}
		n.Run(t, "ss -ltn | grep -q 10.96.0.15:10250")
		n.wantUndisturbed(t, pod)
	})
	good := n.Run(t, "sha256sum "+kubeletConfig)
	wantRolledBack := func(t *testing.T, reason string) {
		t.Helper()
		n.await(t, nodeapi.RolledBack, reason, "2")
		n.Run(t, "echo '"+good+"' | sha256sum --check")
		n.WaitReady(t)
	}
	step(t, "a config that kubelet dies of is rolled back", func(t *testing.T) {
		starts := n.starts(t)
		n.Put(t, config.DefaultPath, fatal("missing"), 0o644)
		wantRolledBack(t, "kubelet exited")
		n.wantUndisturbed(t, pod)
		wantContains(t, n.Run(t, "kubelet-cpu-agent status --local"), "RolledBack", "/missing.pem", "apply --retry")
		n.awaitRounds(t)
		n.wantStarts(t, starts+2)
		n.reconfigure(t, wholeFile, "2")
	})
	step(t, "it is also rolled back if the agent is killed for good, and its guard once", func(t *testing.T) {
		n.Run(t, `mkdir /run/systemd/system/kubelet-cpu-agent.service.d
			printf '[Service]\nRestart=no\n' >/run/systemd/system/kubelet-cpu-agent.service.d/stay-dead.conf
			systemctl daemon-reload`)
		n.Put(t, "/tmp/fatal.yaml", fatal("killed"), 0o644)
		n.Run(t, `old=$(systemctl show -P MainPID kubelet)
			cp /tmp/fatal.yaml `+config.DefaultPath+`
			while [ -d /proc/$old ]; do sleep 0.1; done
			systemctl kill --signal=KILL 'kubelet-cpu-agent-guard-*' kubelet-cpu-agent
			grep -q killed.pem `+kubeletConfig)
		wantRolledBack(t, "")
		n.wantUndisturbed(t, pod)
		n.Run(t, "! systemctl is-active kubelet-cpu-agent && journalctl -u 'kubelet-cpu-agent-guard-*' | grep -q 'earlier config again'")
		n.AwaitScript(t, "! ls /var/lib/kubelet-cpu-agent/rollback-guard && ! ls /etc/systemd/system/kubelet-cpu-agent-rollback.service")
	})
	step(t, "and if the host goes down in the middle", func(t *testing.T) {
		n.Put(t, config.DefaultPath, fatal("rebooted"), 0o644)
		n.Run(t, `systemctl disable kubelet-cpu-agent
			kubelet-cpu-agent apply >/dev/null 2>&1 &
			until grep -q rebooted.pem `+kubeletConfig+`; do sleep 0.1; done
			kill -STOP $!
			systemctl stop 'kubelet-cpu-agent-guard-*'
			kill -KILL $!`)
		n.Reboot(t)
		n.Run(t, "echo '"+good+"' | sha256sum --check")
		n.wantStarts(t, 1)
		wantContains(t, n.Run(t, "kubelet-cpu-agent status --local"), "RolledBack", "the host went down")
		// The guard's boot unit lifts the cordon, with no agent on the node.
		n.await(t, nodeapi.RolledBack, "the host went down", "2")
		n.AwaitScript(t, "! ls /var/lib/kubelet-cpu-agent/rollback-guard && ! systemctl is-active kubelet-cpu-agent-rollback")
	})
	step(t, "revert restores the original bytes", func(t *testing.T) {
		n.Run(t, "kubelet-cpu-agent revert")
		if got := n.Run(t, "cat "+kubeletConfig+"; echo end"); got != plainConfig(t)+"end" {
			t.Errorf("kubelet's config is:\n%s", got)
		}
		n.wantNodeWithoutAgent(t)
		n.AwaitScript(t, "! ls /var/lib/kubelet-cpu-agent && ! ls -A /var/lib/kubelet | grep cpu-agent")
		wantContains(t, n.Cluster.Kubectl(t, "", "get", "events", "--field-selector=source=kubelet-cpu-agent"), "Applied", "Refused", "RolledBack", "Reverted")
	})
	step(t, "a failing agent does not keep kubelet from starting", func(t *testing.T) {
		n.Run(t, `systemctl stop kubelet
			printf '#!/bin/sh\nexec sleep 1000\n' >/tmp/hang; install /tmp/hang /usr/local/bin/kubelet-cpu-agent
			systemctl start --no-block kubelet-cpu-agent
			timeout 45 systemctl start kubelet`)
		n.WaitReady(t)
	})
}
