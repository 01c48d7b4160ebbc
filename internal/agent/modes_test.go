package agent_test

import (
	"strings"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	asCPUSet = original + "reservedSystemCPUs: \"0,4-8,12-15\"\n"
	asStrict = asCPUSet + "cpuManagerPolicy: \"static\"\ncpuManagerPolicyOptions:\n  strict-cpu-reservation: \"true\"\n"
)

func TestModes(t *testing.T) {
	files := map[string]string{"count": applied, "cpuset": asCPUSet, "strict": asStrict}
	for from := range files {
		for to, want := range files {
			run(t, from+" to "+to, func(_ *testing.T, r *rig) {
				r.mustApply("reserve=" + from)
				r.mustApply("reserve=" + to)
				r.wantFile(mainFile, want)
				r.wantRunning("6")
			})
		}
	}
	run(t, "a reserved cgroup rules cpuset out", func(_ *testing.T, r *rig) {
		r.restartWith(original + "systemReservedCgroup: /system\n")
		r.refuse("reserved-cgroup", []string{mainFile, "systemReservedCgroup"}, "reserve=cpuset")
	})
	run(t, "strict by version", func(_ *testing.T, r *rig) {
		r.refuse("strict-unsupported", []string{"v1.31"}, "reserve=strict", "kubelet-version=1.31")
		r.refuse("strict-unsupported", []string{"not known"}, "reserve=strict", "kubelet-version=")
		r.mustApply("reserve=strict", "kubelet-version=1.32")
		r.wantFile(mainFile, asStrict+"featureGates:\n  CPUManagerPolicyAlphaOptions: true\n")
	})
	run(t, "strict would fence a pool in", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultFacts, strings.Replace(poolsR, "vm", "caas_exclusive", 1))
		r.refuse("strict-fences-pool", []string{"caas_exclusive"}, "reserve=strict")
	})
	run(t, "or a pinned task", func(_ *testing.T, r *rig) {
		cgroup := fakenode.PodCgroup(string(r.addPod("ovs", "1").UID))
		r.Spawn(fakenode.Process{PID: 500, Cgroup: cgroup, Argv: []string{"ovs-vswitchd"}, Threads: map[string]string{"main": "0-15", "pmd": "7"}})
		r.refuse("strict-fences-task", []string{`ns/ovs ("pmd" on CPUs 7)`}, "reserve=strict")
		r.Kill(500)
		r.Spawn(fakenode.Process{PID: 501, Cgroup: cgroup, Argv: []string{"web"}, CPUs: "0-15"})
		r.mustApply("reserve=strict")
	})
	run(t, "strict needs the unit", func(_ *testing.T, r *rig) {
		r.Remove("/etc/systemd/system/multi-user.target.wants")
		r.refuse("strict-needs-unit", nil, "reserve=strict")
	})
}

func TestCheckpoint(t *testing.T) {
	run(t, "goes back together with the config", func(_ *testing.T, r *rig) {
		before := r.Read(fakenode.Checkpoint) + "\n"
		r.Write(fakenode.Checkpoint, before)
		r.systemd.DiesOf = func(c *kubeletcfg.Config) bool { return c.CPU().Static }
		r.wantFinding(r.apply("reserve=strict"), "rolled-back")
		r.wantFile(mainFile, original)
		r.wantFile(fakenode.Checkpoint, before)
		r.wantRunning("15")
	})
	run(t, "pinned pods are named, and those that are gone block nothing", func(_ *testing.T, r *rig) {
		r.mustApply("reserve=strict")
		uid := string(r.addPod("pinned", "2").UID)
		r.Write(fakenode.Checkpoint, `{"policyName":"static","defaultCpuSet":"2-3,10-11","entries":{"`+uid+`":{"main":"1,9"}}}`)
		r.refuse("pinned-pods", []string{"ns/pinned (CPUs 1,9)"})
		r.cluster.PodList = nil
		r.mustApply()
		r.wantFile(mainFile, applied)
	})
	run(t, "a corrupt one is set aside", func(_ *testing.T, r *rig) {
		r.Write(fakenode.Checkpoint, "{")
		r.mustApply()
		r.wantRunning("6")
	})
	run(t, "it cannot be set aside without a restart", func(_ *testing.T, r *rig) {
		r.refuse("checkpoint-needs-stop", []string{fakenode.Checkpoint}, "reserve=strict", "restart=never")
	})
}

func TestWholeFile(t *testing.T) {
	const template = "role: worker\nkubelet:\n  common: {maxPods: 50}\n  worker: {maxPods: 200}\n"
	run(t, "any setting that differs restarts kubelet, and a forgotten role changes nothing", func(t *testing.T, r *rig) {
		r.Write(config.DefaultPath, template)
		for _, c := range []struct{ role, maxPods string }{{"worker", "200"}, {"master", "50"}, {"master", "50"}} {
			if r.mustApply("role=" + c.role); r.systemd.Config.Get("maxPods").Value != c.maxPods {
				t.Errorf("role %q: kubelet runs with maxPods %q", c.role, r.systemd.Config.Get("maxPods").Value)
			}
		}
		r.wantStarts(2)
		r.refuse("source-lost", []string{"no role"}, "role=")
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(mainFile, original)
	})
	run(t, "revert keeps a file that kubelet needs", func(t *testing.T, r *rig) {
		r.systemd.StopKubelet()
		r.Remove(mainFile)
		r.Write(config.DefaultPath, template)
		r.mustApply()
		r.systemd.StartKubelet()
		r.must(r.agent().Revert(t.Context()))
		if r.wantRunning("16"); r.systemd.Config.Get("maxPods").Value != "200" {
			t.Errorf("kubelet's config is:\n%s", r.Read(mainFile))
		}
	})
	run(t, "and one that someone has written anew", func(t *testing.T, r *rig) {
		r.Write(config.DefaultPath, template)
		r.mustApply()
		r.Write(mainFile, applied+"maxPods: 200\n")
		r.must(r.agent("override=pending-edits").Revert(t.Context()))
		r.wantFile(mainFile, original+"maxPods: 200\n")
	})
	run(t, "an address that the host lacks", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultPath, template)
		r.refuse("address-missing", []string{"192.0.2.77"}, "address=192.0.2.77")
		r.refuse("interface-missing", []string{"nope0"}, "address-interface=nope0")
		r.mustApply("address-interface=lo")
		if got := r.systemd.Config.Get("address").Value; got != "127.0.0.1" {
			r.t.Errorf("address is %q", got)
		}
	})
	run(t, "other cgroup settings while pods run", func(_ *testing.T, r *rig) {
		r.restartWith(original + "cgroupDriver: systemd\n")
		r.Write(config.DefaultPath, template)
		r.addPod("web", "1")
		r.refuse("cgroup-change", []string{`from cgroupDriver "systemd"`, `to cgroupDriver "cgroupfs"`})
	})
	run(t, "also if they are someone else's pending edit", func(_ *testing.T, r *rig) {
		r.addPod("web", "1")
		r.mustApply()
		r.Write(mainFile, applied+"cgroupDriver: systemd\n")
		r.Write(config.DefaultFacts, poolsWider)
		r.refuse("cgroup-change", nil)
	})
	run(t, "no template", func(_ *testing.T, r *rig) {
		r.refuse("template-missing", nil, "role=worker")
	})
}
