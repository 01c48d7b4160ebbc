//go:build integration

package agent

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/ram"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/kubeletcfg"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/bench"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

// What a crowded host has at scale 1. Its processes are the guests', the pods' and the services'.
const (
	crowdedCPUs       = 512
	crowdedGuests     = 200
	threadsPerGuest   = 20
	crowdedPods       = 250
	processesPerPod   = 16
	crowdedProcesses  = 5000
	crowdedInterrupts = 2000

	// The pools begin at these cores. Before them are the platform's.
	firstPodCore, firstVMCore, firstSharedCore = 8, 108, 216

	podsFile = "/pods.json"
)

// crowdedHost is a saved host that asks for the three fences, a memory split and Nova's sets, and has no fence
// and no file for Nova yet, whose own config has the sets. Kubelet has its config, since that of a saved host cannot be restarted.
type crowdedHost struct {
	fakenode.Host
	scale int
	all   string
	// lastID is the last that a process or a thread got. Those of kubelet and of the guests lie below the first.
	lastID int
	// computeID is the PID of nova-compute.
	computeID int
}

func newCrowdedHost(b *testing.B, scale int) *crowdedHost {
	m := fakenode.Machine{Sockets: 2 * scale, NodesPerSocket: 2, CoresPerNode: crowdedCPUs / 8, Threads: 2}
	h := &crowdedHost{Host: fakenode.NewHost(b, m), scale: scale, all: fmt.Sprint("0-", crowdedCPUs*scale-1), lastID: 100_000}
	h.SetRAM(fakenode.RAM{Total: ram.Bytes(scale) * 2048 * ram.GiB, Nodes: m.Sockets * m.NodesPerSocket})
	h.configure()
	h.addPods(b)
	h.addServices()
	h.addGuests()
	h.unfence()
	return h
}

// unfence takes back all that an apply leaves on the host.
func (h *crowdedHost) unfence() {
	h.Remove("/var/lib/kubelet-cpu-agent")
	h.Remove("/etc/nova/nova.conf.d")
	for _, unit := range []string{"kubepods-.slice", "system.slice", "user.slice", "init.scope"} {
		h.Remove("/etc/systemd/system/" + unit + ".d")
	}
	h.BootInterrupts(layout.CPUs(h.all))
	for number := range crowdedInterrupts * h.scale {
		// Every other one is a queue's, which its driver has put on one CPU.
		cpus := []string{h.all, fmt.Sprint(number / 2 % (crowdedCPUs * h.scale))}
		h.AddInterrupt(number, fmt.Sprint("eth0-", number), cpus[number%2])
	}
}

// cores returns the CPUs of a range of cores, which is given for scale 1.
func (h *crowdedHost) cores(first, end int) string {
	first, last, sibling := first*h.scale, end*h.scale-1, crowdedCPUs/2*h.scale
	return fmt.Sprintf("%d-%d,%d-%d", first, last, first+sibling, last+sibling)
}

func (h *crowdedHost) configure() {
	h.Write(config.DefaultFacts, fmt.Sprintf(`{"platform": %q, "default": %q, "vm": %q, "vm-shared": %q}`, h.cores(0, firstPodCore),
		h.cores(firstPodCore, firstVMCore), h.cores(firstVMCore, firstSharedCore), h.cores(firstSharedCore, crowdedCPUs/2)))
	h.Write(config.DefaultPath, fmt.Sprintf(
		"fence: [pods, host, irq]\nnovaConfig: /etc/nova/nova.conf.d/90-cpu-pools.conf\nmemory: {platform: 64Gi, default: %dGi, vm: rest}\n", 512*h.scale))
	h.Write("/etc/nova/nova.conf", fmt.Sprintf("[DEFAULT]\nram_allocation_ratio = 1.0\n[compute]\ncpu_dedicated_set = %s\ncpu_shared_set = %s\n",
		h.cores(firstVMCore, firstSharedCore), h.cores(firstSharedCore, crowdedCPUs/2)))
	h.Write("/etc/systemd/system/multi-user.target.wants/kubelet-cpu-agent.service", "")
	const evictionMiB = 100
	h.Write(fakenode.KubeletConfig, fmt.Sprintf("%ssystemReserved:\n  cpu: \"%d\"\n  memory: \"%dMi\"\n",
		kubeletcfg.Header, (crowdedCPUs-2*(firstVMCore-firstPodCore))*h.scale, (2048-512)*1024*h.scale-evictionMiB))
	fakenode.NewSystemd(h.Host, "kubelet.service").StartKubelet()
	h.Write("/sys/fs/cgroup/cgroup.controllers", "cpuset cpu memory\n")
	for _, group := range []string{"/", "/kubepods.slice", "/system.slice", "/user.slice", "/init.scope", "/machine.slice"} {
		showCPUs(h.Host, group, h.all)
	}
}

// run starts a process that may run on all CPUs.
func (h *crowdedHost) run(group string, argv ...string) {
	h.lastID++
	h.Spawn(fakenode.Process{PID: h.lastID, Cgroup: group, Argv: argv, CPUs: h.all})
	showCPUs(h.Host, group, h.all)
}

func (h *crowdedHost) addPods(b *testing.B) {
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{Kind: "List"}}
	requests := corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("500m"), corev1.ResourceMemory: resource.MustParse("1Gi")}
	for i := range crowdedPods * h.scale {
		name, uid := fmt.Sprint("web-", i), fmt.Sprintf("%08d-0000-0000-0000-000000000000", i)
		list.Items = append(list.Items, corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name, UID: types.UID(uid)},
			Spec:       corev1.PodSpec{NodeName: "n1", Containers: []corev1.Container{{Name: "web", Resources: corev1.ResourceRequirements{Requests: requests}}}},
			Status:     corev1.PodStatus{Phase: corev1.PodRunning},
		})
		h.Write("/var/log/pods/"+strings.Join([]string{"shop", name, uid}, "_")+"/web/0.log", "")
		container := fakenode.PodCgroup(uid)
		showCPUs(h.Host, path.Dir(container), h.all)
		h.run(path.Dir(container)+"/cri-containerd-0.scope", "/pause")
		for range processesPerPod - 1 {
			h.run(container, "web")
		}
	}
	data, err := json.Marshal(list)
	if err != nil {
		b.Fatal(err)
	}
	h.Write(podsFile, string(data))
}

func (h *crowdedHost) startCompute() {
	h.run("/system.slice/nova-compute.service", "python3", "/usr/bin/nova-compute", "--config-file=/etc/nova/nova.conf", "--config-dir=/etc/nova/nova.conf.d")
	h.computeID = h.lastID
}

// settle applies the config, and then does what systemd and an operator would. It returns the agent's flags.
func (h *crowdedHost) settle(b *testing.B) []string {
	flags := []string{"--host-root", h.Root, "--pods", h.Path(podsFile)}
	apply := func() *exec.Cmd { return exec.Command(binary(b), append([]string{"apply"}, flags...)...) }
	// It stops at the restart of nova-compute.
	_ = apply().Run()
	for name := range h.Files("/sys/fs/cgroup") {
		switch {
		case path.Base(name) != "cpuset.cpus.effective":
		case strings.Contains(name, "/kubepods-"):
			h.Write(name, h.cores(firstPodCore, firstVMCore))
		case strings.Contains(name, "/system.slice") || strings.Contains(name, "/user.slice") || strings.Contains(name, "/init.scope"):
			h.Write(name, h.cores(0, firstVMCore))
		}
	}
	// Procfs gives a process's start to a hundredth of a second, and the files must be older.
	time.Sleep(2 * time.Second)
	h.Kill(h.computeID)
	h.startCompute()
	bench.Run(b, apply())
	return flags
}

func (h *crowdedHost) addServices() {
	const kubeletAndCompute, processesPerService = 2, 8
	h.startCompute()
	for i := range (crowdedProcesses-crowdedGuests-crowdedPods*processesPerPod)*h.scale - kubeletAndCompute {
		h.run(fmt.Sprintf("/system.slice/worker-%d.service", i/processesPerService), "worker")
	}
}

// addGuests pins half of them to a core each, with the emulator on the shared set, and lets the others float there.
func (h *crowdedHost) addGuests() {
	libvirt, shared := fakenode.NewLibvirt(h.Host), layout.CPUs(h.cores(firstSharedCore, crowdedCPUs/2))
	sharedList := shared.String()
	for i := range crowdedGuests * h.scale {
		g, threads := fakenode.Guest{Floats: shared, Memory: 4 * ram.GiB}, 2
		if core := firstVMCore*h.scale + i/2; i%2 == 0 {
			g, threads = fakenode.Guest{Pins: []int{core, core + crowdedCPUs/2*h.scale}, Emulator: shared, Memory: 4 * ram.GiB}, 3
		}
		pid := libvirt.Build(g).PID()
		for range threadsPerGuest - threads {
			h.lastID++
			h.AddThread(pid, h.lastID, "worker", sharedList)
		}
	}
}
