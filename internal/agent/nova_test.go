package agent_test

import (
	"context"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	novaFile   = "/etc/nova/nova.conf.d/90-cpu-pools.conf"
	toNovaFile = "nova-config=" + novaFile
	eightForVM = `{"cpuDedicatedSet":"4-7,12-15","cpuSharedSet":""}`
	sixForVM   = `{"cpuDedicatedSet":"5-7,13-15","cpuSharedSet":""}`
)

func novaText(dedicated string) string {
	return "# Written by kubelet-cpu-agent from the node's CPU pools.\n[compute]\ncpu_dedicated_set = " + dedicated + "\ncpu_shared_set =\n"
}

func (r *rig) startNova(env ...string) {
	r.Spawn(fakenode.Process{PID: 600, UID: 42424, Cgroup: "/system.slice/nova-compute.service", Argv: []string{"python3", "/usr/bin/nova-compute"}, Env: env})
	time.Sleep(time.Second)
}

func TestNova(t *testing.T) {
	run(t, "a CPU goes to pods only after nova-compute has let go of it", func(_ *testing.T, r *rig) {
		r.mustApply("nova=true")
		r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
		r.startNova("OS_COMPUTE__CPU_DEDICATED_SET=4-7,12-15")
		r.Write(config.DefaultFacts, poolsWider)
		result := r.apply("nova=true")
		r.wantFinding(result, "nova-holds-cpus", "CPUs 4,12")
		r.wantFinding(result, "nova-restart-due", "nova-compute.service")
		r.wantAnnotation(nodeapi.NovaAnnotation, sixForVM)
		r.wantState(nodeapi.Pending)
		r.wantRunning("6")
		r.Kill(600)
		r.addPod("nova-compute", "1").Spec.Containers[0].Env = []corev1.EnvVar{{Name: "OS_COMPUTE__CPU_DEDICATED_SET"}}
		r.wantFinding(r.apply("nova=true"), "nova-holds-cpus")
		r.startNova("OS_COMPUTE__CPU_DEDICATED_SET=5-7,13-15")
		r.mustApply("nova=true")
		r.wantRunning("8")
	})
	run(t, "nor while the Node may still offer it", func(_ *testing.T, r *rig) {
		r.mustApply("nova=true")
		r.Write(config.DefaultFacts, poolsWider)
		r.cutAPI()
		r.wantFinding(r.apply("nova=true"), "nova-holds-cpus")
		r.wantFinding(r.apply("nova=true"), "nova-holds-cpus")
		r.cluster.Before = nil
		r.mustApply("nova=true")
		r.wantRunning("8")
	})
	run(t, "Nova grows only after kubelet has shrunk", func(_ *testing.T, r *rig) {
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply("nova=true")
		r.Write(config.DefaultFacts, poolsR)
		r.systemd.Before = func(_ context.Context, call string) error {
			// The agent also asks for the services when it looks at the node afterwards.
			if call != "services" {
				r.wantAnnotation(nodeapi.NovaAnnotation, sixForVM)
			}
			return nil
		}
		r.wantFinding(r.apply("nova=true", fatal), "rolled-back")
		r.mustApply("nova=true")
		r.wantAnnotation(nodeapi.NovaAnnotation, eightForVM)
	})
	run(t, "a pinned guest keeps its CPU", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.Spawn(fakenode.Process{
			PID: 700, Cgroup: "/machine.slice/qemu.scope", Argv: []string{"qemu-system-x86_64", "-name", "guest=instance-1,debug-threads=on"},
			Threads: map[string]string{"CPU 0/KVM": "4", "CPU 1/KVM": "5", "emulator": "0-15"},
		})
		r.Write(config.DefaultFacts, poolsWider)
		r.refuse("guest-pinned", []string{`"instance-1" (CPUs 4)`}, toNovaFile)
		r.refuse("guest-pinned", nil)
	})
	run(t, "the host's file shrinks first, and keeps offline CPUs", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.SetOnline("0-14")
		r.mustApply(toNovaFile)
		r.wantFile(novaFile, novaText("4-7,12-15"))
		r.startNova()
		r.Write(config.DefaultFacts, poolsWider)
		r.wantFinding(r.apply(toNovaFile), "nova-holds-cpus")
		r.wantFile(novaFile, novaText("5-7,13-15"))
		r.wantRunning("6")
		r.Kill(600)
		r.mustApply(toNovaFile)
		r.wantRunning("8")
	})
	run(t, "a running Nova is never left without sets", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.startNova()
		r.Write(config.DefaultFacts, `{"platform": "0,8", "vm": "1-3,9-11", "default": "4-7,12-15"}`)
		r.refuse("nova-conflict", []string{"uses every CPU"}, toNovaFile)
	})
	run(t, "revert leaves a file that is no longer ours", func(t *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.Write(novaFile, "[libvirt]\n")
		r.must(r.agent().Revert(t.Context()))
		r.wantFile(novaFile, "[libvirt]\n")
	})
	for name, c := range map[string]struct{ file, text string }{
		"a file that is not ours": {novaFile, "[compute]\n"},
		"vcpu_pin_set":            {"/etc/nova/nova.conf", "[DEFAULT]\r\nvcpu_pin_set = 4-7\r\n"},
		"a later file":            {"/etc/nova/nova.conf.d/99.conf", "[compute]\ncpu_shared_set = 1\n"},
	} {
		run(t, name+" is refused before kubelet changes", func(_ *testing.T, r *rig) {
			r.Write(c.file, c.text)
			r.refuse("nova-conflict", []string{c.file}, toNovaFile)
		})
	}
}
