//go:build integration

package novalab_test

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/census"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/novalab"
)

func testMirror(newNode func(testing.TB, fakenode.Machine) fakenode.Host, definitions string) func(*testing.T, *novalab.Cloud) {
	return func(t *testing.T, cloud *novalab.Cloud) {
		const podUID = "0b1d3c52-5a57-4c0e-9d55-7f1f1c6e2a90"
		node := newNode(t, novalab.Machine())
		options := novalab.HostOptions{Name: "mirror-" + strings.Trim(path.Base(definitions), "_"), Node: node, Definitions: definitions}
		c := compute{cloud.AddHost(t, options), node, t}
		command := novalab.Command{
			Argv:   []string{"nova-compute", "--config-file", "/etc/nova/nova.conf"},
			Env:    []string{"OS_COMPUTE__CPU_DEDICATED_SET=2"},
			Cgroup: fakenode.PodCgroup(podUID),
			Files:  map[string]string{"/etc/nova/nova.conf": setsConfig("", "6-7")},
		}
		check(t, c.StartCompute(t.Context(), command))
		first := node.Attach(nil).Process(c.PID())
		if !slices.Equal(first.Argv(), command.Argv) || first.Environ()["OS_COMPUTE__CPU_DEDICATED_SET"] != "2" || first.PodUID != podUID {
			t.Fatalf("nova-compute is %+v, with %q and %v", first, first.Argv(), first.Environ())
		}
		if got := node.Read(fmt.Sprintf("/proc/%d/root/etc/nova/nova.conf", first.PID)); got != setsConfig("", "6-7") {
			t.Fatalf("the container's nova.conf is %q", got)
		}

		guest := c.boot(novalab.Flavor{Pinned: true, Emulator: novalab.Share})
		wantThreads(t, node, guest, "qemu-system-x86 6-7", "IO mon_iothread 6-7", "CPU 0/KVM 2")
		qemu, _ := qemuOf(t, node, guest)
		file := wantDefinition(t, node, definitions, guest)
		name := strings.TrimSuffix(path.Base(file), ".xml")
		for _, want := range []string{"-name guest=" + name + ",", "-smbios type=1,manufacturer=OpenStack Foundation,product=OpenStack Nova,"} {
			if line := strings.Join(qemu.Argv(), " "); !strings.Contains(line, want) {
				t.Errorf("%q lacks %q", line, want)
			}
		}

		t.Log("A restart replaces nova-compute, and writes nothing of the guest's.")
		before := time.Now()
		check(t, c.RestartCompute(t.Context(), command))
		if c.PID() == first.PID || len(first.Argv()) > 0 {
			t.Errorf("PID %d is still there beside %d", first.PID, c.PID())
		}
		guestFiles := slices.Collect(maps.Keys(node.Files(file, fmt.Sprintf("/proc/%d", qemu.PID))))
		if len(guestFiles) < 2 || node.Attach(nil).ChangedSince(before, guestFiles...) {
			t.Errorf("some of %v were written again", guestFiles)
		}

		check(t, guest.HardReboot(t.Context()))
		if next, isRunning := qemuOf(t, node, guest); !isRunning || next.PID == qemu.PID {
			t.Errorf("after a hard reboot the guest has PID %d, and had %d", next.PID, qemu.PID)
		}
		check(t, guest.Stop(t.Context()))
		wantThreads(t, node, guest)
		wantDefinition(t, node, definitions, guest)
		check(t, guest.Delete(t.Context()))
		if files := definitionsOf(node, definitions); len(files) > 0 {
			t.Errorf("a deleted guest is still defined: %v", files)
		}
	}
}

func testConcurrentReader(t *testing.T, cloud *novalab.Cloud) {
	node := fakenode.NewHost(t, novalab.Machine())
	c := compute{cloud.AddHost(t, novalab.HostOptions{Name: "reader", Node: node}), node, t}
	check(t, c.restartWith("", "4-7"))
	guest := c.boot(floating)
	file := wantDefinition(t, node, novalab.LibvirtDefinitions, guest)

	moves, ctx := errgroup.WithContext(t.Context())
	ctx, finish := context.WithCancel(ctx)
	moves.Go(func() error {
		defer finish()
		for i := range 20 {
			if err := c.Redefine(ctx, "", guest.UUID, func(cpuset.CPUSet) cpuset.CPUSet { return cpuset.New(4 + i%4) }); err != nil {
				return err
			}
		}
		return nil
	})
	for ctx.Err() == nil && !t.Failed() {
		if text := node.Read(file); !strings.HasSuffix(text, "</domain>\n") {
			t.Errorf("read half a definition: %q", text)
		}
		if threads := threadsOf(t, node, guest); len(threads) != 4 {
			t.Errorf("read half a process: %v", threads)
		}
	}
	check(t, moves.Wait())
}

func testMove(t *testing.T, cloud *novalab.Cloud) {
	c := startHost(t, cloud, "move", "2", "4-7")
	floater := c.boot(floating)
	before, _ := qemuOf(t, c.node, floater)

	shrink := func(now cpuset.CPUSet) cpuset.CPUSet { return now.Difference(cpuset.New(4, 5)) }
	for _, uuid := range []string{floater.UUID, "00000000-0000-4000-8000-000000000000"} {
		check(t, c.Redefine(t.Context(), "", uuid, shrink))
	}
	wantThreads(t, c.node, floater, "qemu-system-x86 6-7", "IO mon_iothread 6-7", "CPU 0/KVM 6-7", "CPU 1/KVM 6-7")
	if after, _ := qemuOf(t, c.node, floater); after.ID() != before.ID() {
		t.Errorf("the move replaced the process %s with %s", before.ID(), after.ID())
	}
	text := c.node.Read(wantDefinition(t, c.node, novalab.LibvirtDefinitions, floater))
	if !strings.Contains(text, `<vcpu cpuset="6-7">`) {
		t.Errorf("the definition lacks the new cpuset:\n%s", text)
	}
	wantError(t, c.Redefine(t.Context(), "", floater.UUID, func(cpuset.CPUSet) cpuset.CPUSet { return cpuset.New() }), floater.UUID)

	t.Log("Nova knows nothing of a move, so a hard reboot undoes it.")
	check(t, floater.HardReboot(t.Context()))
	wantCPUs(t, floater, "4-7", "4-7")
}

func definitionsOf(node fakenode.Host, dir string) map[string]string {
	files := node.Files(dir)
	maps.DeleteFunc(files, func(name, _ string) bool {
		isGuest, _ := path.Match(dir+"/instance-????????.xml", name)
		return !isGuest
	})
	return files
}

// wantDefinition returns the name of the guest's file.
func wantDefinition(t *testing.T, node fakenode.Host, dir string, guest *novalab.Guest) string {
	t.Helper()
	for name, text := range definitionsOf(node, dir) {
		if strings.Contains(text, "<uuid>"+guest.UUID+"</uuid>") {
			return name
		}
	}
	t.Fatalf("%s has no definition of %s", dir, guest.UUID)
	return ""
}

func processesOf(t *testing.T, node fakenode.Host) []*census.Process {
	t.Helper()
	processes, err := census.New(node.Attach(nil), nil).Processes().Get()
	check(t, err)
	return processes
}

func qemuOf(t *testing.T, node fakenode.Host, guest *novalab.Guest) (host.Process, bool) {
	t.Helper()
	for _, p := range processesOf(t, node) {
		if slices.Contains(p.Argv(), guest.UUID) {
			return p.Process, true
		}
	}
	return node.Attach(nil).Process(0), false
}

// threadsOf returns none for a guest that has no process.
func threadsOf(t *testing.T, node fakenode.Host, guest *novalab.Guest) []host.Thread {
	t.Helper()
	qemu, _ := qemuOf(t, node, guest)
	threads, err := qemu.ReadThreads(host.CPULists{})
	check(t, err)
	return threads
}

// wantThreads checks the guest's threads, each as "NAME CPUS", as the agent reads them.
func wantThreads(t *testing.T, node fakenode.Host, guest *novalab.Guest, want ...string) {
	t.Helper()
	var got []string
	for _, thread := range threadsOf(t, node, guest) {
		got = append(got, thread.Name+" "+thread.CPUs.String())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("the guest has the threads %q, want %q", got, want)
	}
}
