package audit_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/audit"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	webUID  = "11111111-0000-0000-0000-000000000000"
	refused = "/proc/irq/9/smp_affinity_list"
)

// check audits a host under all three fences. CPUs 0-3 are the pods', 4-11 and 12-14 Nova's, and 15 is in no pool.
func check(t *testing.T, h *host.Host) *audit.Report { return audit.Check(input(t, h)) }

func input(t *testing.T, h *host.Host) audit.Input {
	topology, err := cpupool.ReadTopology(fakenode.R.Sysfs())
	if err != nil {
		t.Fatal(err)
	}
	l := &layout.Layout{Online: cpupool.Layout{Pools: cpupool.Pools{
		{Name: "default", Role: cpupool.RoleDefault, CPUs: cpuset.New(0, 1, 2, 3)},
		{Name: "vm", Role: cpupool.RoleVM, CPUs: cpuset.New(4, 5, 6, 7, 8, 9, 10, 11)},
		{Name: "vm-shared", Role: cpupool.RoleVMShared, CPUs: cpuset.New(12, 13, 14)},
	}}}
	l.Fences = config.Fences{config.FencePods, config.FenceHost, config.FenceIRQ}
	l.Pools = l.Online.Pools
	return audit.Input{Host: h, Census: census.New(h, nil), Topology: topology, Layout: l, Refused: map[string]bool{refused: true}}
}

// cleanNode has a pod, a service, a guest and an interrupt, each where it belongs.
func cleanNode(t *testing.T) (fakenode.Host, *fakenode.Libvirt) {
	h := fakenode.NewLiveHost(t, fakenode.R)
	h.Write("/var/log/pods/shop_web_"+webUID+"/0.log", "")
	h.Spawn(fakenode.Process{PID: 100, Cgroup: fakenode.PodCgroup(webUID), Argv: []string{"web"}, CPUs: "0-3"})
	h.Spawn(fakenode.Process{PID: 200, Cgroup: "/system.slice/cron.service", Argv: []string{"cron"}, CPUs: "0-3"})
	h.AddInterrupt(7, "eth0", "0-3")
	libvirt := fakenode.NewLibvirt(h)
	libvirt.Build(fakenode.Guest{Pins: []int{4, 5}, Emulator: cpuset.New(12, 13, 14)})
	return h, libvirt
}

func runNova(h fakenode.Host, config string) {
	h.Write("/etc/nova/nova.conf", config)
	h.Spawn(fakenode.Process{PID: 400, Cgroup: "/system.slice/nova-compute.service", Argv: []string{"nova-compute"}, CPUs: "0-3"})
}

func TestBreaches(t *testing.T) {
	type change func(fakenode.Host, *fakenode.Libvirt)
	guest := func(g fakenode.Guest) change { return func(_ fakenode.Host, l *fakenode.Libvirt) { l.Build(g) } }
	threads := func(cgroup string, cpus map[string]string) change {
		return func(h fakenode.Host, _ *fakenode.Libvirt) {
			h.Spawn(fakenode.Process{PID: 300, Cgroup: cgroup, Argv: []string{"worker"}, Threads: cpus})
		}
	}
	interrupt := func(number int, driver string) change {
		return func(h fakenode.Host, _ *fakenode.Libvirt) { h.AddInterrupt(number, driver, "4") }
	}
	nova := func(config string) change { return func(h fakenode.Host, _ *fakenode.Libvirt) { runNova(h, config) } }
	kernel := func(name, cpus string, flags int) change {
		return func(h fakenode.Host, _ *fakenode.Libvirt) {
			h.Spawn(fakenode.Process{PID: 300, Cgroup: "/", Argv: []string{name}, CPUs: cpus, Flags: fakenode.KernelThread | flags})
		}
	}
	secondWith := func(note string) string {
		return `guest "00000000-0000-4000-8000-000000000002" (` + note + "libvirt's instance-00000002)"
	}
	second := secondWith("")
	for name, c := range map[string]struct {
		change change
		want   []string
	}{
		"a pod's threads add up": {
			threads(fakenode.PodCgroup(webUID), map[string]string{"a": "3-6", "b": "5", "c": "7,9", "d": "12"}),
			[]string{`pod-reaches-pool: pod shop/web can run on CPUs 4-7,9 of pool "vm"`, `pod-reaches-pool: pod shop/web can run on CPUs 12 of pool "vm-shared"`},
		},
		"a service": {
			threads("/system.slice/cron.service", map[string]string{"a": "4"}),
			[]string{`service-reaches-pool: cron.service can run on CPUs 4 of pool "vm"`},
		},
		"a service outside the fence": {threads("/pinned.slice/ovs.service", map[string]string{"pmd-c15": "15"}), nil},
		"a cgroup that is nobody's": {
			threads("/podruntime", map[string]string{"a": "0-4"}), []string{`service-reaches-pool: podruntime can run on CPUs 4 of pool "vm"`},
		},
		"a guest's helper": {threads("/machine.slice/machine-qemu-instance-00000001.scope", map[string]string{"swtpm": "12-14"}), nil},
		"a poll thread on a guest's CPU": {
			threads("/osh-openvswitch", map[string]string{"pmd-c04/id:9": "4"}),
			[]string{`poll-thread-misplaced: the poll thread "pmd-c04/id:9" of osh-openvswitch spins on CPU 4 of pool "vm"`},
		},
		"a poll thread on the pods' CPU": {
			threads("/pinned.slice/ovs.service", map[string]string{"pmd-c02": "2"}),
			[]string{`poll-thread-misplaced: the poll thread "pmd-c02" of ovs.service spins on CPU 2 of pool "default"`},
		},
		"two poll threads on one CPU": {
			func(h fakenode.Host, l *fakenode.Libvirt) {
				threads("/pinned.slice/ovs.service", map[string]string{"pmd-c15": "15"})(h, l)
				h.AddThread(300, 310, "dpdk-worker15", "15")
			},
			[]string{`poll-thread-misplaced: the poll thread "dpdk-worker15" of ovs.service spins on CPU 15, and so does the poll thread "pmd-c15" of ovs.service`},
		},
		"a thread of the kernel": {kernel("ksmd", "0-4", 0), []string{`service-reaches-pool: the kernel's thread ksmd can run on CPUs 4 of pool "vm"`}},
		"one that is bound":      {kernel("kworker/u8:0", "0-15", fakenode.Bound), nil},
		"one that is an IRQ's":   {kernel("irq/9-nvme0", "0-15", 0), nil},
		"two guests on one CPU": {
			guest(fakenode.Guest{Pins: []int{5, 6}}),
			[]string{"guests-share-cpu: guests " + second[len("guest "):] + ` and "00000000-0000-4000-8000-000000000001" (libvirt's instance-00000001) are both pinned to CPUs 5`},
		},
		"a guest that is pinned to a shared CPU": {
			guest(fakenode.Guest{Pins: []int{13}}),
			[]string{"guest-pinned-to-shared: " + second + ` is pinned to CPUs 13 of pool "vm-shared", where floating guests run too`},
		},
		"Nova has its pools": {nova("[compute]\ncpu_dedicated_set = 4-11\ncpu_shared_set = 12-14\n"), nil},
		"Nova has more":      {nova("[compute]\ncpu_dedicated_set = 3-11\n"), []string{"nova-outside-pool: Nova's sets have CPUs 3, which are not in the guests' pools"}},
		"Nova has no sets":   {nova(""), []string{"nova-outside-pool: Nova has no CPU sets, and so offers CPUs 0-3,15, which are not in the guests' pools"}},
		"Nova's sets overlap": {
			nova("[compute]\ncpu_dedicated_set = 4-12\ncpu_shared_set = 12-14\n"),
			[]string{"nova-sets-overlap: Nova's cpu_dedicated_set and cpu_shared_set both have CPUs 12"},
		},
		"Nova has the older option too": {
			nova("[DEFAULT]\nvcpu_pin_set = 4\n[compute]\ncpu_dedicated_set = 4-11\n"), []string{"nova-sets-overlap: Nova has vcpu_pin_set beside cpu_dedicated_set"},
		},
		"poll threads that float": {
			threads("/system.slice/ovs.service", map[string]string{"pmd-c04": "0-3"}),
			[]string{`pin-overruled: the poll thread "pmd-c04" of ovs.service has no CPU of its own, and floats over 0-3 inside the fence`},
		},
		"a cgroup that is set to other CPUs": {
			func(h fakenode.Host, l *fakenode.Libvirt) {
				threads("/system.slice/cron.service", map[string]string{"a": "0-3"})(h, l)
				h.Write("/sys/fs/cgroup/system.slice/cron.service/cpuset.cpus", "6\n")
			},
			[]string{"pin-overruled: cron.service is set to CPUs 6, and the fence runs it on 0-3"},
		},
		"an interrupt":          {interrupt(8, "eth1"), []string{`irq-reaches-pool: IRQ 8 (eth1) can run on CPUs 4 of pool "vm"`}},
		"one that cannot move":  {interrupt(9, "nvme0"), nil},
		"one that is a guest's": {interrupt(8, "vfio-msix"), nil},
		"a guest on no pool":    {guest(fakenode.Guest{Pins: []int{6, 15}}), []string{"guest-outside-pool: " + second + " can run on CPUs 15, which are in no pool"}},
		"a guest beyond its pins": {
			guest(fakenode.Guest{Pins: []int{6}, Emulator: cpuset.New(6, 7, 8)}),
			[]string{"guest-floats-over-dedicated: " + second + ` is not pinned, and can run on the dedicated CPUs 7-8 of pool "vm"`},
		},
		"a shut-off guest keeps its pins": {
			guest(fakenode.Guest{Pins: []int{3, 6}, Emulator: cpuset.New(0, 1), IsOff: true}),
			[]string{"guest-outside-pool: " + secondWith("shut off, ") + ` is pinned to CPUs 3, which are in pool "default"`},
		},
		"it does not keep the shared set": {guest(fakenode.Guest{Floats: cpuset.New(3, 4), IsOff: true}), nil},
		"not even one of one CPU":         {guest(fakenode.Guest{Floats: cpuset.New(3), IsOff: true}), nil},
		"a suspended guest does": {
			func(h fakenode.Host, l *fakenode.Libvirt) {
				h.Write("/var/lib/libvirt/qemu/save/"+l.Build(fakenode.Guest{Floats: cpuset.New(2, 3), IsOff: true}).Name()+".save", "")
			},
			[]string{"guest-outside-pool: " + secondWith("suspended, ") + ` can run on CPUs 2-3, which are in pool "default"`},
		},
	} {
		h, libvirt := cleanNode(t)
		c.change(h, libvirt)
		r := check(t, h.Attach(nil))
		var got []string
		for _, b := range r.Breaches {
			got = append(got, fmt.Sprint(b.Kind, ": ", b.Message))
		}
		if !slices.Equal(got, c.want) || r.Passes() != (c.want == nil) {
			t.Errorf("%s: %q, and unseen %v", name, got, r.Unseen)
		}
	}
}

func TestWhatMayRunOnEachPool(t *testing.T) {
	h, _ := cleanNode(t)
	h.AddInterrupt(9, "nvme0", "0-15")
	h.Write("/proc/irq/9/effective_affinity_list", "13\n")
	const guest = "[00000000-0000-4000-8000-000000000001]"
	const want = "[{default default 0-3 [shop/web] [] [cron.service] [] [IRQ 7 (eth0)]} {vm vm 4-11 [] " + guest + " [] [] []} " +
		"{vm-shared vm-shared 12-14 [] " + guest + " [] [] [IRQ 9 (nvme0)]}]"
	if got := fmt.Sprint(check(t, h.Attach(nil)).Pools); got != want {
		t.Errorf("got %s", got)
	}
}

func TestWhatCannotBeSeenFailsTheAudit(t *testing.T) {
	for file, want := range map[string][]string{
		"/proc/100/cgroup": {"processes", "guests"},
		"/proc/100/status": {"threads"},
		"/sys/fs/cgroup/system.slice/cron.service/cpuset.cpus": {"cgroups"},
		"/etc/libvirt/qemu":                   {"guests"},
		"/proc/10010/cmdline":                 {"guests"},
		"/proc/irq/7/smp_affinity_list":       {"interrupts"},
		"/proc/irq/7":                         {"interrupts"},
		"/proc/irq/9/effective_affinity_list": {"interrupts"},
	} {
		h, _ := cleanNode(t)
		h.AddInterrupt(9, "nvme0", "4")
		r := check(t, h.Denying(map[string]error{file: syscall.EACCES}))
		var got []string
		for _, u := range r.Unseen {
			if strings.Contains(u.Error, file) {
				got = append(got, u.What)
			}
		}
		if !slices.Equal(got, want) || len(r.Breaches) > 0 || r.Passes() {
			t.Errorf("without %s: unseen %v, breaches %v", file, r.Unseen, r.Breaches)
		}
	}
}
