package agent_test

import (
	"context"
	"fmt"
	"strings"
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
	r.InstallLibvirt()
	r.Spawn(fakenode.Process{PID: 600, UID: 42424, Cgroup: "/system.slice/nova-compute.service", Argv: []string{"python3", "/usr/bin/nova-compute"}, Env: env})
	time.Sleep(time.Second)
}

// startUnwiredPod is a nova-compute that nothing hands its sets to.
func (r *rig) startUnwiredPod() {
	r.InstallLibvirt()
	r.Spawn(fakenode.Process{PID: 600, Cgroup: fakenode.PodCgroup("cccccccc-0000-0000-0000-000000000000"), Argv: []string{"nova-compute"}})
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
	run(t, "the host's file shrinks first, and a nova-compute that is stopped proves nothing", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.startNova()
		r.Write(config.DefaultFacts, poolsWider)
		r.wantFinding(r.apply(toNovaFile), "nova-holds-cpus")
		r.wantFile(novaFile, novaText("5-7,13-15"))
		r.Kill(600)
		r.wantFinding(r.apply(toNovaFile), "nova-holds-cpus", "Start nova-compute")
		r.wantRunning("6")
		r.startNova()
		r.mustApply(toNovaFile)
		r.wantRunning("8")
	})
	run(t, "a nova-compute that restarts without the sets has not let go", func(_ *testing.T, r *rig) {
		r.mustApply("nova=true")
		r.startUnwiredPod()
		r.Write(config.DefaultFacts, poolsWider)
		r.apply("nova=true")
		r.startUnwiredPod()
		result := r.apply("nova=true")
		r.wantFinding(result, "nova-holds-cpus")
		r.wantFinding(result, "cpus-promised-twice", "novaCPUSets")
		r.wantRunning("6")
	})
	run(t, "one that loses its sets later is noticed by an idle daemon", func(t *testing.T, r *rig) {
		a := r.agent("nova=true")
		r.startNova("OS_COMPUTE__CPU_DEDICATED_SET=4-7,12-15")
		for range 3 {
			r.must(a.Apply(t.Context(), false))
		}
		r.wantHandover("")
		r.startUnwiredPod()
		r.wantFinding(a.Apply(t.Context(), false), "cpus-promised-twice")
		r.wantHandover(nodeapi.StepAwaitRestart)
	})
	run(t, "a container's copy of the file counts, unless it changed long after the start", func(_ *testing.T, r *rig) {
		start := func(pid int, copyAfter time.Duration) {
			r.Kill(pid - 1)
			r.InstallLibvirt()
			r.Spawn(fakenode.Process{PID: pid, Cgroup: "/system.slice/docker-1.scope", Argv: []string{"nova-compute"}})
			time.Sleep(copyAfter)
			r.Write(fmt.Sprintf("/proc/%d/root/etc/nova/nova.conf.d/copy.conf", pid), r.Read(novaFile))
		}
		r.mustApply(toNovaFile)
		start(600, time.Second)
		r.Write(config.DefaultFacts, poolsWider)
		r.wantFinding(r.apply(toNovaFile), "nova-holds-cpus")
		start(601, time.Minute)
		r.wantFinding(r.apply(toNovaFile), "nova-holds-cpus")
		start(602, time.Second)
		r.mustApply(toNovaFile)
		r.wantRunning("8")
	})
	run(t, "the nova-compute for Ironic holds no CPUs", func(_ *testing.T, r *rig) {
		r.mustApply("nova=true")
		r.startNova("OS_DEFAULT__COMPUTE_DRIVER=ironic.IronicDriver")
		r.Write(config.DefaultFacts, poolsWider)
		r.mustApply("nova=true")
		r.wantRunning("8")
	})
	run(t, "an offline CPU is left out, unless Nova switches CPUs off itself", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		r.SetOnline("0-14")
		r.mustApply(toNovaFile)
		r.wantFile(novaFile, novaText("4-7,12-14"))
		r.Write("/etc/nova/nova.conf", "[libvirt]\ncpu_power_management = True\n")
		r.mustApply(toNovaFile)
		r.wantFile(novaFile, novaText("4-7,12-15"))
	})
	run(t, "an offline CPU stays while a guest is pinned to it", func(_ *testing.T, r *rig) {
		r.mustApply(toNovaFile)
		g := fakenode.NewLibvirt(r.Host).Build(fakenode.Guest{Pins: []int{15}, IsOff: true})
		r.SetOnline("0-13")
		r.wantFinding(r.mustApply(toNovaFile), "guest-pinned", g.UUID(), "offline")
		r.wantFile(novaFile, novaText("4-7,12-13,15"))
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
}

func TestNovasOwnConfig(t *testing.T) {
	const sharedSet = "[compute]\ncpu_shared_set = 1\n"
	ubuntu := []string{"--config-file=/etc/nova/nova.conf", "--config-file=/etc/nova/nova-compute.conf"}
	for name, c := range map[string]struct {
		file, text string
		// args are those of a nova-compute that runs, if they are not nil.
		args []string
		// want is in the refusal, and "" if there is none.
		want string
	}{
		"a file that is not ours":            {novaFile, "[compute]\n", nil, novaFile},
		"vcpu_pin_set":                       {"/etc/nova/nova.conf", "[DEFAULT]\r\nvcpu_pin_set = 4-7\r\n", nil, "/etc/nova/nova.conf sets vcpu_pin_set"},
		"vcpu_pin_set after a lone CR":       {"/etc/nova/nova.conf", "[DEFAULT]\rvcpu_pin_set = 4-7\r", nil, "vcpu_pin_set"},
		"vcpu_pin_set of CPU 0":              {"/etc/nova/nova.conf", "[DEFAULT]\nvcpu_pin_set: '0'\n", nil, "vcpu_pin_set"},
		"vcpu_pin_set in a comment":          {"/etc/nova/nova.conf", "[DEFAULT]\n#vcpu_pin_set = 0\n", nil, ""},
		"reserved_host_cpus":                 {"/etc/nova/nova.conf", "[DEFAULT]\nreserved_host_cpus=2\n", nil, "reserved_host_cpus"},
		"reserved_host_cpus of none":         {"/etc/nova/nova.conf", "[DEFAULT]\nreserved_host_cpus=0\n", nil, ""},
		"a later file":                       {"/etc/nova/nova.conf.d/99.conf", sharedSet, nil, "/etc/nova/nova.conf.d/99.conf"},
		"nova.conf as a default file":        {"/etc/nova/nova.conf", sharedSet, []string{}, ""},
		"nova.conf on the command line":      {"/etc/nova/nova.conf", sharedSet, ubuntu, "cpu_shared_set from /etc/nova/nova.conf"},
		"nova.conf before our directory":     {"/etc/nova/nova.conf", sharedSet, append(ubuntu, "--config-dir", "/etc/nova/nova.conf.d/"), ""},
		"another directory in place of ours": {"/etc/nova/nova.conf", "", []string{"--config-dir=/etc/nova/compute"}, "does not read " + novaFile},
	} {
		run(t, name, func(_ *testing.T, r *rig) {
			r.Write(c.file, c.text)
			if c.args != nil {
				r.InstallLibvirt()
				r.Spawn(fakenode.Process{PID: 600, Cgroup: "/system.slice/nova-compute.service", Argv: append([]string{"nova-compute"}, c.args...)})
			}
			if c.want == "" {
				r.mustApply(toNovaFile)
			} else {
				r.refuse("nova-conflict", []string{c.want}, toNovaFile)
			}
		})
	}
	run(t, "the unit's command line counts while nothing runs", func(_ *testing.T, r *rig) {
		r.Write("/etc/nova/nova.conf", sharedSet)
		r.Write("/etc/systemd/system/nova-compute.service", "[Service]\nExecStart=/usr/bin/nova-compute --config-file /etc/nova/nova.conf\n")
		r.refuse("nova-conflict", []string{"overrides " + novaFile}, toNovaFile)
	})
	for _, file := range []string{"/etc/systemd/system/nova-compute.service", "/etc/init.d/nova-compute"} {
		run(t, "a script may read nova.conf last/"+file, func(_ *testing.T, r *rig) {
			r.Write("/etc/nova/nova.conf", sharedSet)
			r.Write(file, "[Service]\nExecStart=/etc/init.d/nova-compute systemd-start\n")
			r.refuse("nova-conflict", []string{"/etc/nova/nova.conf, which overrides " + novaFile}, toNovaFile)
		})
	}
	run(t, "a container inside a unit may get a copy of the file", func(t *testing.T, r *rig) {
		const file = "/var/lib/openstack/nova/90-nova-cpu-pools.conf"
		r.InstallLibvirt()
		r.Spawn(fakenode.Process{PID: 600, Cgroup: "/system.slice/edpm_nova_compute.service/libpod-payload-1", Argv: []string{"nova-compute"}})
		r.Write("/proc/600/root/etc/nova/nova.conf", "")
		if result := r.apply("nova-config=" + file); result.Findings.Has("nova-conflict") || !strings.Contains(r.Read(file), "cpu_dedicated_set") {
			t.Error(result.Findings)
		}
	})
	run(t, "a pod's files are read inside the pod", func(_ *testing.T, r *rig) {
		pod := r.addPod("nova-compute", "1")
		pod.Namespace = nodeapi.DefaultNovaNamespace
		r.InstallLibvirt()
		r.Spawn(fakenode.Process{PID: 600, Cgroup: fakenode.PodCgroup(string(pod.UID)), Argv: []string{"nova-compute", "--config-file", "/etc/nova/nova.conf"}})
		r.Write("/proc/600/root/etc/nova/nova.conf", "[DEFAULT]\nvcpu_pin_set = 4-7\n")
		r.refuse("nova-conflict", []string{"vcpu_pin_set"}, "nova=true")
	})
}
