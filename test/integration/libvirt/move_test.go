//go:build integration

// Package libvirt_test moves the threads of real QEMU processes through a real
// libvirtd, between this machine's CPUs 0 and 1.
package libvirt_test

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	virt "github.com/digitalocean/go-libvirt"
	"golang.org/x/sys/unix"
	"k8s.io/utils/cpuset"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/host"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/libvirt"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

func TestMove(t *testing.T) {
	var allowed unix.CPUSet
	check(t, unix.SchedGetaffinity(0, &allowed))
	if !allowed.IsSet(0) || !allowed.IsSet(1) {
		tools.Missing(t, "this test needs CPUs 0 and 1")
	}
	d := startDaemon(t)
	for _, story := range []struct {
		name string
		run  func(*testing.T, *daemon)
	}{
		{"floating guest", testFloating},
		{"guest without a cpuset", testWithoutCPUSet},
		{"pinned guest with a shared emulator", testSharedEmulator},
		{"paused guest", testPaused},
		{"shut-off guest", testShutOff},
		{"suspended guest", testSuspended},
		{"guest without a definition", testTransient},
		{"guest that changes meanwhile", testChanging},
		{"impossible CPUs", testImpossible},
		{"migration after a move", testMigration},
		{"pins of an earlier move", testEarlierPins},
		{"guest that is deleted meanwhile", testRedefinedMeanwhile},
		{"libvirtd hangs", testHang},
	} {
		t.Run(story.name, func(t *testing.T) { story.run(t, d) })
	}
}

func onto(cpus ...int) func(cpuset.CPUSet) cpuset.CPUSet {
	return func(cpuset.CPUSet) cpuset.CPUSet { return cpuset.New(cpus...) }
}

func testFloating(t *testing.T, d *daemon) {
	g := d.boot(t, floating)
	g.wantAllOn("0-1")
	pid := g.process().PID

	check(t, g.move(onto(1)))
	g.wantAllOn("1")
	// libvirt moves QEMU's other threads only by their cpuset cgroup, which a session lacks.
	isLeftBehind := func(thread host.Thread) bool { return thread.Name == "IO mon_iothread" && thread.CPUs.Size() == 2 }
	if threads, _ := g.process().Threads().Get(); !slices.ContainsFunc(threads, isLeftBehind) {
		t.Errorf("libvirt moved the monitor's thread without a cgroup, unlike what the docs say: %v", threads)
	}
	// The old attribute stays, and the pins override it.
	g.wantInDefinition("<vcpu placement='static' cpuset='0-1'>2</vcpu>",
		"<vcpupin vcpu='0' cpuset='1'/>", "<vcpupin vcpu='1' cpuset='1'/>",
		"<emulatorpin cpuset='1'/>", "<iothreadpin iothread='1' cpuset='1'/>")

	t.Log("The same move again writes nothing.")
	before, err := os.Stat(g.definitionFile())
	check(t, err)
	check(t, g.move(onto(1)))
	after, err := os.Stat(g.definitionFile())
	check(t, err)
	if !after.ModTime().Equal(before.ModTime()) {
		t.Error("the definition was written again")
	}

	t.Log("The pins outlast a restart of libvirtd, and a new process.")
	d.restart(t)
	g.reconnect()
	g.wantAllOn("1")
	if g.process().PID != pid {
		t.Error("the guest was rebooted")
	}
	check(t, g.client.DomainDestroy(g.domain))
	g.start()
	g.wantAllOn("1")

	check(t, g.move(onto(0, 1)))
	g.wantAllOn("0-1")
	g.wantInDefinition("<vcpupin vcpu='0' cpuset='0-1'/>", "<emulatorpin cpuset='0-1'/>")
}

func testWithoutCPUSet(t *testing.T, d *daemon) {
	g := d.boot(t, "<vcpu>2</vcpu>")
	check(t, g.move(func(now cpuset.CPUSet) cpuset.CPUSet {
		if !cpuset.New(0, 1).IsSubsetOf(now) {
			t.Errorf("a thread that runs anywhere is said to be on CPUs %s", now)
		}
		return cpuset.New(0)
	}))
	g.wantAllOn("0")
}

func testSharedEmulator(t *testing.T, d *daemon) {
	g := d.boot(t, `<vcpu>2</vcpu> <cputune>
		<vcpupin vcpu='0' cpuset='0'/> <vcpupin vcpu='1' cpuset='1'/>
		<emulatorpin cpuset='0-1'/> <iothreadpin iothread='1' cpuset='0-1'/> </cputune>`)
	check(t, g.move(func(now cpuset.CPUSet) cpuset.CPUSet {
		if now.Size() == 1 {
			return now
		}
		return cpuset.New(1)
	}))
	g.wantThreads("0", "1", "1", "1")
	g.wantInDefinition("<vcpupin vcpu='0' cpuset='0'/>", "<emulatorpin cpuset='1'/>")
}

func testPaused(t *testing.T, d *daemon) {
	g := d.boot(t, floating)
	check(t, g.client.DomainSuspend(g.domain))
	check(t, g.move(onto(1)))
	g.wantAllOn("1")
	g.wantState(virt.DomainPaused)
}

func testShutOff(t *testing.T, d *daemon) {
	g := d.define(t, "<vcpu cpuset='0'>2</vcpu>")
	check(t, g.move(onto(1)))
	g.wantState(virt.DomainShutoff)
	g.start()
	g.wantAllOn("1")
}

func testSuspended(t *testing.T, d *daemon) {
	g := d.boot(t, floating)
	suspend := func() { check(t, g.client.DomainManagedSave(g.domain, 0)) }

	t.Log("A guest resumes by its image, whatever its definition says.")
	suspend()
	check(t, g.client.DomainPinEmulator(g.domain, []byte{0b01}, virt.DomainAffectConfig))
	g.start()
	g.wantAllOn("0-1")

	suspend()
	wantError(t, g.move(onto(1)), g.uuid, "suspended")
	g.start()
	g.wantAllOn("0-1")
	check(t, g.move(onto(1)))
	g.wantAllOn("1")
}

func testTransient(t *testing.T, d *daemon) {
	g := d.boot(t, floating)
	check(t, g.client.DomainUndefine(g.domain))
	check(t, g.move(onto(1)))
	g.wantAllOn("1")
}

func testChanging(t *testing.T, d *daemon) {
	// moveDuring has the change happen after Move has looked at the guest.
	moveDuring := func(g *guest, change func() error) {
		t.Helper()
		once := sync.OnceValue(change)
		check(t, g.move(func(cpuset.CPUSet) cpuset.CPUSet {
			check(t, once())
			return cpuset.New(1)
		}))
	}

	started := d.define(t, floating)
	moveDuring(started, func() error { return started.client.DomainCreate(started.domain) })
	started.wantAllOn("1")

	stopped := d.boot(t, floating)
	moveDuring(stopped, func() error { return stopped.client.DomainDestroy(stopped.domain) })
	stopped.wantInDefinition("<vcpupin vcpu='1' cpuset='1'/>")

	deleted := d.boot(t, floating)
	moveDuring(deleted, func() error {
		return errors.Join(deleted.client.DomainDestroy(deleted.domain), deleted.client.DomainUndefine(deleted.domain))
	})
	check(t, deleted.move(onto(1)))
}

func testImpossible(t *testing.T, d *daemon) {
	g := d.boot(t, "<vcpu cpuset='0-1'>2</vcpu> <cputune><emulatorpin cpuset='0'/></cputune>")
	withoutZero := func(now cpuset.CPUSet) cpuset.CPUSet { return now.Difference(cpuset.New(0)) }
	wantError(t, g.move(withoutZero), g.uuid, "the emulator, now on CPUs 0, would have no CPU left")
	wantError(t, g.move(onto(1, 8000)), g.uuid, "CPUs 8000, which the host does not have")
	g.wantThreads("0-1", "0-1", "0", "0-1")
}

func testHang(t *testing.T, d *daemon) {
	g := d.define(t, floating)
	pid := d.pid(t)
	defer func() { check(t, unix.Kill(pid, unix.SIGCONT)) }()
	wantTimeout := func(call func(context.Context) error) {
		t.Helper()
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		err := call(ctx)
		if took := time.Since(began); !errors.Is(err, context.DeadlineExceeded) || took > 4*time.Second {
			t.Errorf("got %v after %v", err, took)
		}
	}
	wantTimeout(func(ctx context.Context) error {
		return libvirt.Move(ctx, d.socket, g.uuid, func(cpuset.CPUSet) cpuset.CPUSet {
			check(t, unix.Kill(pid, unix.SIGSTOP))
			return cpuset.New(1)
		})
	})
	wantTimeout(func(ctx context.Context) error { return libvirt.Ping(ctx, d.socket) })
}

func wantError(t *testing.T, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got the error %v, want one with %q", err, text)
		}
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
