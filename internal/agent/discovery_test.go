package agent_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	kubeletUnit = "/etc/systemd/system/kubelet.service"
	moved       = "kubeletCgroups: /systemd/system.slice\n"
)

func TestAMovedKubelet(t *testing.T) {
	run(t, "is restarted and verified", func(_ *testing.T, r *rig) {
		r.restartWith(original + moved)
		r.mustApply()
		r.wantRunning("6")
		r.wantState(nodeapi.Applied)
	})
	run(t, "keeps its live checkpoint", func(_ *testing.T, r *rig) {
		r.restartWith(original + moved)
		r.refuse("checkpoint-needs-stop", nil, "reserve=strict", "restart=never")
	})
	run(t, "is not restarted on a guess", func(_ *testing.T, r *rig) {
		r.restartWith(original + moved)
		r.systemd.Before = func(_ context.Context, call string) error {
			if call == "services" {
				return errDown
			}
			return nil
		}
		r.refuse("bus-unavailable", []string{"kubelet.service"})
	})
}

func TestAKubeletThatIsNotFoundIsNotStopped(t *testing.T) {
	run(t, "under another name", func(_ *testing.T, r *rig) {
		r.Write("/proc/101/cmdline", "/opt/node-agent\x00--config="+mainFile)
		r.refuse("kubelet-unseen", []string{"kubelet.service is running"}, "reserve=strict")
	})
}

func TestAScriptThatStartsKubelet(t *testing.T) {
	run(t, "leaves the files as they are while its flags are unknown", func(t *testing.T, r *rig) {
		r.Write(kubeletUnit, "[Service]\nExecStart=/opt/run.sh\n")
		time.Sleep(time.Second)
		r.restartWith(kubeletcfg.Header)
		r.mustApply()
		written := r.Read(mainFile)
		r.systemd.StopKubelet()
		if result := r.mustApply(); !result.After.FlagsUnknown || !strings.Contains(written, `cpu: "8"`) {
			t.Errorf("got %+v with:\n%s", result.After, written)
		}
		r.wantFile(mainFile, written)
	}, "--kube-reserved=cpu=2")
}

func TestAUnitThatDeletesTheCheckpoint(t *testing.T) {
	run(t, "is not restarted under a pinned pod", func(_ *testing.T, r *rig) {
		r.Write(kubeletUnit, r.Read(kubeletUnit)+"ExecStartPre=/bin/rm -f /var/lib/kubelet/*_manager_state\n")
		r.restartWith(original + "cpuManagerPolicy: static\n")
		uid := string(r.addPod("db", "2").UID)
		r.Write(fakenode.Checkpoint, `{"policyName":"static","defaultCpuSet":"0,2-8,10-15","entries":{"`+uid+`":{"main":"1,9"}}}`)
		r.refuse("pinned-pods", []string{"deletes " + fakenode.Checkpoint, "ns/db"}, "reserve=cpuset")
	})
}

func TestAnAgentOfK3s(t *testing.T) {
	run(t, "is not restarted in an outage, whatever is overridden", func(_ *testing.T, r *rig) {
		r.Write("/var/lib/rancher/k3s/agent/etc/kubelet.conf.d/00-k3s-defaults.conf", kubeletcfg.Header)
		r.Write("/etc/systemd/system/k3s-agent.service", "[Service]\nExecStart=/usr/local/bin/k3s agent\n")
		time.Sleep(time.Second)
		r.systemd.Unit = "k3s-agent.service"
		r.Spawn(fakenode.Process{PID: 101, Cgroup: "/system.slice/k3s-agent.service", Argv: []string{"/usr/local/bin/k3s agent"}})
		r.cutAPI()
		r.refuse("start-needs-api", []string{"k3s-agent.service"}, "kubelet-unit=k3s-agent", "override=pods-unknown,node-unknown")
	})
}

func TestMovingToADropIn(t *testing.T) {
	run(t, "carries the keys over, with no restart", func(_ *testing.T, r *rig) {
		r.mustApply()
		r.systemd.Args = append(r.systemd.Args, "--config-dir="+dropInDir)
		r.Write("/etc/default/kubelet", "FLAGS="+strings.Join(r.systemd.Args, " "))
		r.restartWith(applied)
		r.mustApply()
		r.wantFile(mainFile, original)
		r.wantStarts(2)
		r.restartWith(original)
		r.wantRunning("6")
	})
	run(t, "after an image's own, which has no number", func(t *testing.T, r *rig) {
		r.Write(dropInDir+"/kubelet-resource-sizing.conf", kubeletcfg.Header+"systemReserved: {cpu: 110m}\n")
		r.restartWith(original)
		r.mustApply()
		r.wantRunning("6")
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply()
		r.wantRunning("8")
		r.must(r.agent().Revert(t.Context()))
		if files := r.Files(dropInDir); len(files) != 1 {
			t.Errorf("revert has left %v", files)
		}
	}, "--config-dir="+dropInDir)
}
