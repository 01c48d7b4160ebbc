package census_test

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const (
	webUID     = "11111111-0000-0000-0000-000000000000"
	webPID     = 100
	guestPID   = 10010
	definition = "/etc/libvirt/qemu/instance-00000001.xml"
	cgroups    = "/sys/fs/cgroup"
)

// busyNode has a pod of two threads, a libvirt, a running guest, a shut-off one and an interrupt.
func busyNode(t *testing.T) fakenode.Host {
	h := fakenode.NewLiveHost(t, fakenode.R)
	h.Spawn(fakenode.Process{PID: webPID, Cgroup: fakenode.PodCgroup(webUID), Argv: []string{"web"}, Threads: map[string]string{"a": "0-15", "b": "0-15"}})
	h.Spawn(fakenode.Process{PID: 200, Cgroup: "/system.slice/libvirtd.service", Argv: []string{"libvirtd"}, CPUs: "0-15"})
	h.Write("/proc/200/mountinfo", "30 20 0:26 / /sys/fs/cgroup ro,nosuid - cgroup2 cgroup2 rw\n")
	libvirt := fakenode.NewLibvirt(h)
	libvirt.Build(fakenode.Guest{Pins: []int{4, 12}})
	libvirt.Build(fakenode.Guest{Pins: []int{5}, IsOff: true})
	h.BootInterrupts(cpuset.New(0, 1))
	h.AddInterrupt(7, "eth0", "0-15")
	h.Write("/proc/irq/7/effective_affinity_list", "3\n")
	h.Write(cgroups+"/system.slice/cpuset.cpus.effective", "0-15\n")
	h.Write(cgroups+"/system.slice/cpuset.cpus", "0-7,8-15\n")
	h.Write(cgroups+"/system.slice/system-a.slice/a.service/cgroup.procs", "")
	return h
}

func must[T any](t *testing.T, s census.Seen[T]) T {
	t.Helper()
	value, err := s.Get()
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// question asks a census one thing, and returns the answer in short.
type question func(c *census.Census) (string, error)

func count[T any](s census.Seen[[]T]) (string, error) {
	all, err := s.Get()
	return fmt.Sprint(len(all)), err
}

func text[T any](s census.Seen[T]) (string, error) {
	value, err := s.Get()
	return fmt.Sprint(value), err
}

func process(c *census.Census, pid int) *census.Process {
	p, _ := c.Process(pid).Get()
	return p
}

func nic(c *census.Census) *census.Interrupt {
	all, _ := c.Interrupts().Get()
	return all[len(all)-1]
}

func processes(c *census.Census) (string, error)  { return count(c.Processes()) }
func threads(c *census.Census) (string, error)    { return count(process(c, webPID).Threads()) }
func guests(c *census.Census) (string, error)     { return count(c.Guests()) }
func traps(c *census.Census) (string, error)      { return text(process(c, 200).TrapsGuests()) }
func interrupts(c *census.Census) (string, error) { return count(c.Interrupts()) }
func isGuests(c *census.Census) (string, error)   { return text(nic(c).IsGuests()) }
func subSlices(c *census.Census) (string, error)  { return text(c.Slices("/")) }

func sentTo(c *census.Census) (string, error) {
	cpus, err := nic(c).Effective().Get()
	return cpus.List, err
}

func asked(c *census.Census) (string, error) {
	cpus, err := c.Asked("/system.slice").Get()
	return cpus.List, err
}

func effective(group string) question {
	return func(c *census.Census) (string, error) {
		cpus, err := c.Effective(group).Get()
		return fmt.Sprint(cpus.List, " ", cpus.Exists), err
	}
}

func TestWhatCannotBeReadIsUnseen(t *testing.T) {
	const service, thread = "/system.slice/system-a.slice/a.service", "/proc/100/task/101/status"
	for name, c := range map[string]struct {
		ask  question
		file string
		// damaged is a content that does not parse, if there is one.
		damaged string
		// whole is the answer with the file, rest that beside an error, and gone that once the file has vanished.
		whole, rest, gone string
	}{
		"a process's cgroup":       {processes, "/proc/100/cgroup", "junk\n", "3", "3", "2"},
		"a process's name":         {processes, "/proc/100/comm", "", "3", "3", "3"},
		"the list of threads":      {threads, "/proc/100/task", "", "2", "0", "0"},
		"a thread":                 {threads, thread, "Name:\ta\n", "2", "1", "1"},
		"a thread's CPUs":          {threads, thread, "Cpus_allowed_list:\t3-1\n", "2", "1", "1"},
		"a definition":             {guests, "/etc/libvirt/qemu/instance-00000002.xml", "<domain>", "2", "1", ""},
		"a definition's CPUs":      {guests, definition, "<domain><vcpu cpuset='x'>1</vcpu></domain>", "2", "2", ""},
		"the list of definitions":  {guests, "/etc/libvirt/qemu", "", "2", "1", ""},
		"the list of processes":    {guests, "/proc", "", "2", "2", ""},
		"what may be a guest":      {guests, "/proc/200/comm", "", "2", "2", "2"},
		"a guest's command line":   {guests, "/proc/10010/cmdline", "", "2", "2", "2"},
		"a guest's thread":         {guests, "/proc/10010/task/10011/status", "junk", "2", "2", "2"},
		"libvirt's mounts":         {traps, "/proc/200/mountinfo", "", "true", "false", "false"},
		"the list of interrupts":   {interrupts, "/proc/irq", "", "3", "2", "2"},
		"an interrupt":             {interrupts, "/proc/irq/7/smp_affinity_list", "junk", "3", "2", "2"},
		"the interrupts' default":  {interrupts, census.DefaultAffinityFile, "junk", "3", "2", "2"},
		"an interrupt's drivers":   {isGuests, "/proc/irq/7", "", "false", "false", "false"},
		"where an interrupt went":  {sentTo, "/proc/irq/7/effective_affinity_list", "junk", "3", "0-15", "0-15"},
		"a cgroup's CPUs":          {effective("/system.slice"), cgroups + "/system.slice/cpuset.cpus.effective", "junk", "0-15 true", " false", " false"},
		"those of its parent":      {effective(service), cgroups + "/system.slice/cpuset.cpus.effective", "junk", "0-15 true", " false", " false"},
		"what a cgroup is set to":  {asked, cgroups + "/system.slice/cpuset.cpus", "junk", "0-15", "", " "},
		"the slices under a slice": {subSlices, cgroups + "/system.slice", "", "[/system.slice /system.slice/system-a.slice]", "[/system.slice]", "[/system.slice]"},
	} {
		t.Run(name, func(t *testing.T) {
			h := busyNode(t)
			if got, err := c.ask(census.New(h.Attach(nil), nil)); got != c.whole || err != nil {
				t.Errorf("with the file: %q, %v", got, err)
			}
			for _, errno := range []error{syscall.EACCES, syscall.EIO} {
				got, err := c.ask(census.New(h.Denying(map[string]error{c.file: errno}), nil))
				if got != c.rest || !errors.Is(err, errno) || !strings.Contains(err.Error(), c.file) {
					t.Errorf("with %v: %q, %v", errno, got, err)
				}
			}
			for _, errno := range []error{syscall.ENOENT, syscall.ESRCH} {
				got, err := c.ask(census.New(h.Denying(map[string]error{c.file: errno}), nil))
				if c.gone != "" && (got != strings.TrimRight(c.gone, " ") || err != nil) {
					t.Errorf("with %v: %q, %v", errno, got, err)
				}
			}
			if c.damaged != "" {
				h.Write(c.file, c.damaged)
				if got, err := c.ask(census.New(h.Attach(nil), nil)); got != c.rest || err == nil || !strings.Contains(err.Error(), c.file) {
					t.Errorf("damaged: %q, %v", got, err)
				}
			}
		})
	}
}

func TestWhatHasEndedIsAbsent(t *testing.T) {
	for name, c := range map[string]struct {
		ask              question
		file, text, want string
	}{
		"a process with empty files": {processes, "/proc/100/cgroup", "", "2"},
		"a thread with empty files":  {threads, "/proc/100/task/101/status", "", "1"},
		"a zombie":                   {threads, "/proc/100/task/101/status", "Name:\ta\nState:\tZ (zombie)\nCpus_allowed_list:\t0-15\n", "1"},
		"a cgroup":                   {effective("/system.slice/gone.service"), "/unrelated", "", " false"},
	} {
		h := busyNode(t)
		h.Write(c.file, c.text)
		if got, err := c.ask(census.New(h.Attach(nil), nil)); got != c.want || err != nil {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}

func TestOnlyASavedHostMayLackFiles(t *testing.T) {
	if _, err := processes(census.New(fakenode.NewLiveHost(t, fakenode.R).Attach(nil), nil)); err == nil || !strings.Contains(err.Error(), "/proc") {
		t.Errorf("a live host without /proc gives %v", err)
	}
	saved := fakenode.NewHost(t, fakenode.R)
	if got, err := processes(census.New(saved.Attach(nil), nil)); got != "0" || err != nil {
		t.Errorf("a saved host without /proc has %s processes, %v", got, err)
	}
	saved.Write("/proc/5/comm", "kubelet\n")
	c := census.New(saved.Attach(nil), nil)
	if all := must(t, c.Processes()); len(all) != 1 || all[0].Name != "kubelet" || must(t, c.Process(6)) != nil {
		t.Errorf("a process that was saved without its cgroup gives %v", all)
	}
}

func TestTheZeroSeenIsNotNone(t *testing.T) {
	if _, err := (census.Seen[[]int]{}).Get(); !errors.Is(err, census.ErrNotRead) {
		t.Errorf("got %v", err)
	}
}

func TestOwners(t *testing.T) {
	for _, c := range []struct {
		cgroup, program string
		owner           census.Owner
		name            string
	}{
		{fakenode.PodCgroup(webUID), "web", census.Container, "shop/web"},
		{fakenode.PodCgroup(webUID), "pause", census.RuntimeHelper, "shop/web"},
		{"/kubepods/burstable/pod" + webUID + "/1", "conmon", census.RuntimeHelper, "shop/web"},
		{"/system.slice/containerd.service/kubepods-pod" + webUID + ".slice", "web", census.Container, "shop/web"},
		{"/system.slice/cron.service", "pause", census.Service, "cron.service"},
		{"/../../system.slice/cron.service", "cron", census.Service, "cron.service"},
		{"/user.slice/user-0.slice/session-1.scope", "bash", census.Service, "session-1.scope"},
		{"/init.scope", "systemd", census.Service, "init.scope"},
		{"/pinned.slice/ovs.service", "ovs-vswitchd", census.Service, "ovs.service"},
		{"/osh-openvswitch", "ovs-vswitchd", census.Service, "osh-openvswitch"},
		{"/machine.slice/libpod-1.scope", "ovn-controller", census.Service, "libpod-1.scope"},
		{`/machine.slice/machine-qemu\x2d1.scope/libvirt/emulator`, "swtpm", census.Machine, "emulator"},
		{"/machine/qemu-1-a.libvirt-qemu/emulator", "qemu-kvm", census.Machine, "emulator"},
		{"/", "kthreadd", census.Root, "kthreadd"},
	} {
		h := fakenode.NewLiveHost(t, fakenode.R)
		h.Write("/var/log/pods/shop_web_"+webUID+"/0.log", "")
		h.Spawn(fakenode.Process{PID: 9, Cgroup: c.cgroup, Argv: []string{c.program}})
		if p := must(t, census.New(h.Attach(nil), nil).Processes())[0]; p.Owner != c.owner || p.OwnerName() != c.name {
			t.Errorf("%s in %s has owner %d, %q", c.program, c.cgroup, p.Owner, p.OwnerName())
		}
	}
}

func TestEachGuestIsThereOnce(t *testing.T) {
	h := busyNode(t)
	h.Write("/var/lib/docker/volumes/nova_libvirt_qemu/_data/copy.xml", h.Read(definition))
	h.Write("/var/lib/libvirt/qemu/save/instance-00000002.save", "")
	h.AddThread(guestPID, 20000, "CPU 2/KVM", "6")
	h.Spawn(fakenode.Process{PID: 300, Cgroup: "/user.slice", Argv: []string{"qemu-system-x86_64", "-name", "mine"}, CPUs: "0-15"})
	c := census.New(h.Attach(nil), nil)
	var got []string
	for _, g := range must(t, c.Guests()) {
		line := fmt.Sprint(g.Name, " ", g.PID, " ", g.IsSuspended)
		for _, l := range g.VCPUs {
			line += " " + l.List + ":true"
		}
		for _, l := range g.Helpers {
			line += " " + l.List + ":false"
		}
		got = append(got, line)
	}
	want := []string{"instance-00000001 10010 false 4:true 12:true 6:true 4,12:false", "instance-00000002 0 true 5:true 5:false", "mine 300 false 0-15:true"}
	if !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
	if g := must(t, process(c, guestPID).Guest()); g == nil || g.Name != "instance-00000001" || must(t, process(c, webPID).Guest()) != nil {
		t.Errorf("the guest's process runs %v", g)
	}
}

func TestPods(t *testing.T) {
	pod := func(name string, age time.Duration, phase corev1.PodPhase) corev1.Pod {
		return corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), CreationTimestamp: metav1.NewTime(time.Now().Add(-age))},
			Status:     corev1.PodStatus{Phase: phase},
		}
	}
	list := []corev1.Pod{pod("new", time.Minute, corev1.PodPending), pod("done", 0, corev1.PodSucceeded), pod("mirror", time.Hour, corev1.PodRunning)}
	list[2].Annotations = map[string]string{corev1.MirrorPodAnnotationKey: "static"}
	h, lists := busyNode(t), 0
	c := census.New(h.Attach(nil), func() ([]corev1.Pod, error) { lists++; return list, nil })
	if active := must(t, c.Pods()).Active(); len(active) != 2 || active[0].Name != "mirror" || active[1].Name != "new" {
		t.Errorf("active are %v", active)
	}
	for uid, want := range map[string]string{
		"new": "default/new true", "done": "default/done false", "static": "default/mirror true",
		"mirror": "the pod with UID mirror false", webUID: "the pod with UID " + webUID + " true",
	} {
		if got := fmt.Sprint(c.PodName(uid), " ", must(t, c.HasPod(uid))); got != want {
			t.Errorf("%s: %s", uid, got)
		}
	}
	if lists != 1 {
		t.Errorf("the pods were listed %d times", lists)
	}

	unlisted := census.New(h.Attach(nil), nil)
	if _, err := unlisted.HasPod("new").Get(); !errors.Is(err, census.ErrNoPodList) || !must(t, unlisted.HasPod(webUID)) {
		t.Errorf("without a list: %v", err)
	}
	blind := census.New(h.Denying(map[string]error{"/proc/100/cgroup": syscall.EIO}), func() ([]corev1.Pod, error) { return list, nil })
	if _, err := blind.HasPod(webUID).Get(); !errors.Is(err, syscall.EIO) {
		t.Errorf("without the pod's process: %v", err)
	}
}

func TestEachFileIsReadOnceAndOnlyWhenAskedFor(t *testing.T) {
	opened := map[string]int{}
	c := census.New(busyNode(t).AttachReading(func(name string) error { opened[name]++; return nil }), nil)
	if len(opened) > 0 {
		t.Errorf("New has read %v", opened)
	}
	if must(t, c.Process(webPID)); len(opened) != 2 {
		t.Errorf("one process takes %v", opened)
	}
	for range 2 {
		for _, ask := range []question{
			processes, threads, guests, traps, interrupts, isGuests, sentTo, asked, subSlices,
			effective("/system.slice/system-a.slice"), effective("/system.slice"),
		} {
			if _, err := ask(c); err != nil {
				t.Fatal(err)
			}
		}
		must(t, process(c, guestPID).Threads())
	}
	for name, times := range opened {
		if times > 1 {
			t.Errorf("%s was opened %d times", name, times)
		}
	}
	if must(t, c.Again().Process(webPID)); opened["/proc/100/cgroup"] != 2 {
		t.Error("a later look has not read the process again")
	}
}

func TestEqualListsShareOneSet(t *testing.T) {
	h := busyNode(t)
	fakenode.NewLibvirt(h).Build(fakenode.Guest{Floats: cpuset.New(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15), IsOff: true})
	c := census.New(h.Attach(nil), nil)
	all := []census.CPUList{
		must(t, process(c, webPID).Threads())[1].CPUList, must(t, process(c.Again(), 200).Threads())[0].CPUList, nic(c).CPUList,
		must(t, c.Effective("/system.slice")).CPUList, must(t, c.Asked("/system.slice")), must(t, c.Guests())[0].VCPUs[0],
	}
	storage := func(l census.CPUList) uintptr { return reflect.ValueOf(l.CPUs).Field(0).Pointer() }
	judged := 0
	size := census.PerList(func(cpus cpuset.CPUSet) int { judged++; return cpus.Size() })
	beyond := census.PerPair(func(a, b cpuset.CPUSet) int { judged++; return a.Difference(b).Size() })
	one := c.ListOf(cpuset.New(1))
	for i, l := range all {
		if l.List != "0-15" || storage(l) != storage(all[0]) || size(l) != 16 || size(one) != 1 || beyond(l, one) != 15 || beyond(one, l) != 0 {
			t.Errorf("list %d is %v, or has a set of its own", i, l)
		}
	}
	if judged != 4 {
		t.Errorf("two lists and two pairs were judged %d times", judged)
	}
}
