//go:build e2e

package fleet

import (
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/nodeapi"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	samplerUnit = `[Unit]
Before=kubelet.service containerd.service
[Service]
ExecStart=/usr/local/bin/sampler
StandardOutput=append:/var/log/sampler.log
[Install]
WantedBy=multi-user.target
`
	// pinnedUnit stands for a service that has chosen a CPU inside the fence.
	pinnedUnit = "[Service]\nExecStart=/bin/sleep infinity\nCPUAffinity=1\n[Install]\nWantedBy=multi-user.target\n"
	inOwnSlice = "[Service]\nSlice=runtime.slice\n"

	// The lab has no Nova, and computeUnit stands for its process.
	computeUnit = "[Service]\nExecStart=/usr/bin/nova-compute\n[Install]\nWantedBy=multi-user.target\n"

	allFences = "[pods, host, irq]"
	// affinities prints what the irq fence changes, and where two of the kernel's threads run.
	affinities = "grep . /proc/irq/*/smp_affinity_list /proc/irq/default_smp_affinity /sys/devices/virtual/workqueue/cpumask; " +
		"for pid in $(pgrep -x 'ksmd|kswapd1'); do taskset -pc $pid; done"
)

// form is one way to run the agent.
type form struct {
	install, edit func(t *testing.T, config string)
	// command runs the agent's program beside the daemon.
	command   func(t *testing.T, args ...string) string
	uninstall func(t *testing.T)
}

func fenced(fences, forPods, forGuests string) string {
	return fmt.Sprintf("%ssettle: 3s\nmemory: off\nnovaRestart: auto\nnovaConfig: /etc/nova/nova.conf.d/90-cpu-pools.conf\nfence: %s\npools: {platform: '0-1', default: '%s', vm: '%s'}\n",
		enforce, fences, forPods, forGuests)
}

// TestFences runs on a compute node of each release, with real guests, irqbalance, and kubelet and the runtime in a slice of their own.
// Only the earlier kernel erases pins, and only the later kubelet opens kubepods.slice at each start.
func TestFences(t *testing.T) {
	dist := buildDist(t)
	for _, opts := range []lab.Options{{Debian: lab.Debian12, Kubelet: "1.29.4"}, {Debian: lab.Debian13}} {
		t.Run(opts.Debian, func(t *testing.T) {
			sampler, err := os.ReadFile(tools.Build(t, "./test/e2e/fleet/sampler"))
			check(t, err)
			opts.NoIsolatedCPUs, opts.Enable = true, []string{"sampler", "pinned", "irqbalance", "nova-compute"}
			opts.Files = map[string]lab.File{
				"/usr/bin/nova-compute":                               {Data: []byte("#!/bin/sh\nsleep infinity & wait\n"), Mode: 0o755},
				"/etc/nova/nova.conf":                                 {Data: []byte("[compute]\ncpu_dedicated_set = 6-7\n")},
				"/etc/systemd/system/nova-compute.service":            {Data: []byte(computeUnit)},
				"/usr/local/bin/sampler":                              {Data: sampler, Mode: 0o755},
				"/etc/systemd/system/sampler.service":                 {Data: []byte(samplerUnit)},
				"/etc/systemd/system/pinned.service":                  {Data: []byte(pinnedUnit)},
				"/etc/systemd/system/containerd.service.d/slice.conf": {Data: []byte(inOwnSlice)},
				"/etc/systemd/system/kubelet.service.d/slice.conf":    {Data: []byte(inOwnSlice)},
			}
			n := node{dist: dist, Node: lab.Start(t, opts)}
			n.original = n.Run(t, "cat "+kubeletConfig)
			n.DefineGuest(t, 6)
			n.StartGuest(t, 7)
			for _, pod := range busyPods() {
				n.StartPod(t, pod)
			}
			if t.Run("unit", func(t *testing.T) { n.follow(t, n.fenceSteps(n.asUnit())) }) {
				t.Run("DaemonSet", func(t *testing.T) { n.follow(t, n.fenceSteps(n.newSite(t).asDaemonSet())) })
			}
		})
	}
}

// busyPods returns one of each QoS class. Their limits leave the emulator some time for the rest.
func busyPods() []*corev1.Pod {
	guaranteed, burstable, bestEffort := lab.GuaranteedPod("guaranteed", "100m"), lab.Pod("burstable", "50m"), lab.Pod("besteffort", "0")
	burstable.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}
	bestEffort.Spec.Containers[0].Resources = corev1.ResourceRequirements{}
	pods := []*corev1.Pod{guaranteed, burstable, bestEffort}
	for _, pod := range pods {
		lab.MakeBusy(pod)
	}
	return pods
}

func (n node) asUnit() form {
	edit := func(t *testing.T, config string) { n.Put(t, settings, []byte(config), 0o644) }
	return form{
		install: func(t *testing.T, config string) {
			n.Put(t, deb, n.artifact(t, name+"_1.2.3_amd64.deb"), 0o644)
			n.Run(t, "dpkg --install "+deb)
			n.letUnitsTakeTurns(t)
			edit(t, config)
			n.Run(t, "systemctl enable --now "+name)
		},
		edit:    edit,
		command: func(t *testing.T, args ...string) string { return n.Run(t, name+" "+strings.Join(args, " ")) },
		uninstall: func(t *testing.T) {
			n.Run(t, fmt.Sprintf("systemctl disable --now %s; %[1]s revert; dpkg --purge %[1]s", name))
			n.withdrawUnitsTurns(t)
		},
	}
}

func (s site) asDaemonSet() form {
	return form{
		install: func(t *testing.T, config string) {
			s.ImportImage(t, s.artifact(t, name+"_"+version+".oci.tar"))
			s.apply(t, overlay, config)
		},
		edit: s.edit,
		command: func(t *testing.T, args ...string) string {
			return s.kubectl(t, append([]string{"exec", "daemonset/" + name, "--", name}, args...)...)
		},
		uninstall: func(t *testing.T) {
			s.apply(t, overlay+"components: [../deploy/daemonset/revert]\n", enforce)
			s.kubectl(t, "rollout", "status", "daemonset/"+name, "--timeout=6m")
			s.Cluster.Kubectl(t, "", "delete", "-k", s.dir, "--timeout=3m")
		},
	}
}

func (n node) fenceSteps(f form) []step {
	var containers, interrupts string
	return []step{
		{"the fences go on", func(t *testing.T) {
			containers = n.containers(t)
			n.Run(t, "systemctl start irqbalance")
			f.install(t, fenced(allFences, "2-5", "6-7"))
			n.awaitFences(t, "pods,host,irq", "2-5", "0-5")
			n.Run(t, ": >/var/log/sampler.log; touch /etc/sampler-on /run/sampler-on")
		}},
		{"the pool shrinks", func(t *testing.T) {
			f.edit(t, fenced(allFences, "2-3", "4-7"))
			n.awaitFences(t, "pods,host,irq", "2-3", "0-3")
		}},
		{"pods and guests swap CPUs, with no restart", func(t *testing.T) {
			kubelet := n.kubeletPID(t)
			f.edit(t, fenced(allFences, "4-5", "2-3,6-7"))
			n.awaitFences(t, "pods,host,irq", "4-5", "0-1,4-5")
			equal(t, "kubelet's process", n.kubeletPID(t), kubelet)
		}},
		{"kubelet restarts, systemd reloads, and a pod arrives", func(t *testing.T) {
			n.Run(t, "systemctl restart kubelet; systemctl daemon-reload")
			n.WaitReady(t)
			late := n.StartPod(t, lab.GuaranteedPod("late", "100m"))
			n.awaitFences(t, "pods,host,irq", "4-5", "0-1,4-5")
			n.Cluster.Kubectl(t, "", "delete", "pod", late.Name, "--timeout=2m")
			t.Log(f.command(t, "audit"))
			equal(t, "containers", n.containers(t), containers)
		}},
		{"the node reboots", func(t *testing.T) {
			n.Reboot(t)
			n.AwaitScript(t, "[ $("+lab.BusyPIDs+" | wc -l) = 3 ]")
			n.awaitFences(t, "pods,host,irq", "4-5", "0-1,4-5")
			n.Run(t, "touch /run/sampler-on")
			f.command(t, "audit")
			onGuestsCPU := f.command(t, "audit", "--cpu", "7")
			t.Log(onGuestsCPU)
			if !strings.Contains(onGuestsCPU, "00000000-0000-4000-8000-000000000007") || strings.Contains(onGuestsCPU, "service") {
				t.Error("that is not the guest alone")
			}
			n.Run(t, "rm /etc/sampler-on")
			samples := n.Run(t, "grep -c ^sample /var/log/sampler.log")
			t.Logf("the sampler has looked %s times", samples)
			equal(t, "what the sampler saw", n.Run(t, "grep -v ^sample /var/log/sampler.log | head"), "")
		}},
		{"the fences come off", func(t *testing.T) {
			containers = n.containers(t)
			f.edit(t, fenced("[]", "4-5", "2-3,6-7"))
			n.awaitFences(t, "", "0-7", "0-7")
			n.wantNoFence(t)
			interrupts = n.Run(t, "systemctl stop irqbalance; "+affinities)
			n.Run(t, "touch /etc/sampler-on")
			n.AwaitScript(t, "grep -q ^breach /var/log/sampler.log")
			n.Run(t, "rm /etc/sampler-on")
			equal(t, "containers", n.containers(t), containers)
		}},
		{"revert takes them off too", func(t *testing.T) {
			f.edit(t, fenced(allFences, "4-5", "2-3,6-7"))
			n.awaitFences(t, "pods,host,irq", "4-5", "0-1,4-5")
			f.uninstall(t)
			n.wantPlain(t)
			n.awaitFences(t, "", "0-7", "0-7")
			n.wantNoFence(t)
			equal(t, "interrupts", n.Run(t, affinities), interrupts)
			equal(t, "containers", n.containers(t), containers)
		}},
	}
}

// containers tells the busy pods' processes from any later ones.
func (n node) containers(t *testing.T) string {
	t.Helper()
	return n.Run(t, lab.BusyPIDs)
}

// awaitFences waits for the Node's word, and then asks the kernel. The two pins must have outlasted every move.
func (n node) awaitFences(t *testing.T, isolation, forPods, forOthers string) {
	t.Helper()
	lab.Eventually(t, func() string {
		object := n.object(t)
		status := nodeapi.ParseStatus(object.Annotations)
		hasPools := isolation == "" || strings.Contains(object.Annotations[nodeapi.PoolsAnnotation], `"default","cpus":"`+forPods+`"`)
		if status.Isolation != isolation || !hasPools || isClosed(object) || status.State != nodeapi.Applied && status.State != "" {
			return fmt.Sprintf("the Node has %+v", status)
		}
		return ""
	})
	// After a boot, the Node still has the last boot's word, and the kernel's settings come only once the agent runs.
	n.AwaitScript(t, "grep -x 'Cpus_allowed_list:."+forOthers+"' /proc/$(pgrep -x ksmd)/status")
	equal(t, "the CPUs of pods", n.CPUsOf(t, lab.BusyPIDs), forPods)
	equal(t, "the CPUs of PID 1, kubelet and the runtime", n.CPUsOf(t, "echo 1; "+lab.MainPID("kubelet containerd")), forOthers)
	n.AwaitScript(t, "virsh list --name | grep instance")
	equal(t, "the pins", n.CPUsOf(t, lab.MainPID("pinned")+"; "+lab.GuestThreads), "1 7")
	if isolation != "" {
		n.AwaitScript(t, "nic=$(cat /proc/irq/*/virtio0-input.0/../smp_affinity); [ $((0x$nic & ~0x$(taskset -p 1 | sed 's/.* //'))) = 0 ]")
	}
}

func (n node) wantNoFence(t *testing.T) {
	t.Helper()
	equal(t, "drop-ins", n.Run(t, "find /etc/systemd/system -name '*.slice.d' -o -name '*.scope.d'"), "")
	const show = "systemctl show --property AllowedCPUs --value "
	equal(t, "AllowedCPUs of the host's units", n.Run(t, show+"system.slice user.slice init.scope runtime.slice | xargs"), "")
	equal(t, "AllowedCPUs of pods' slices", n.Run(t, show+"'kubepods-*.slice' | grep . | sort -u"), "0-7")
	equal(t, "systemd's complaints", n.Run(t, "journalctl -b _PID=1 -o cat | grep '^kubepods.*cpuset' | head"), "")
}
