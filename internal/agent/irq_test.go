package agent_test

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/layout"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/pkg/cpupool"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/fakenode"
)

const irqFence = "fence=irq"

func runIRQ(t *testing.T, name string, test func(*testing.T, *fenceRig)) {
	t.Helper()
	run(t, name, func(t *testing.T, r *rig) { test(t, newFenceRig(r, false)) })
}

func TestInterrupts(t *testing.T) {
	runIRQ(t, "each keeps what it can of its own CPUs, and gets them back", func(_ *testing.T, f *fenceRig) {
		inside, across, outside := f.AddInterrupt(31, "a", "1"), f.AddInterrupt(32, "b", "3-4"), f.AddInterrupt(33, "c", "7")
		guests := f.AddInterrupt(34, "vfio-msix[0](0000:01:00.0)", "7")
		f.mustApply(irqFence)
		for file, want := range map[string]string{inside: "1", across: "3", outside: hostOfR, guests: "7"} {
			f.wantAffinity(file, want)
		}
		late, moved := f.AddInterrupt(35, "d", ""), inside
		f.Write(moved, "2,6\n")
		f.Write(config.DefaultFacts, poolsWider)
		f.mustApply(irqFence)
		for file, want := range map[string]string{moved: "2", across: "3-4", late: "0-4,8-12"} {
			f.wantAffinity(file, want)
		}
		f.mustApply()
		for file, want := range map[string]string{moved: "2,6", across: "3-4", outside: "7", late: allOfR} {
			f.wantAffinity(file, want)
		}
	})
	runIRQ(t, "one that the kernel manages is reported, until the boot parameter is there", func(t *testing.T, f *fenceRig) {
		queue := f.AddInterrupt(40, "nvme0q7", "7")
		f.Memory.Refuses = func(name string) error { return map[string]error{queue: syscall.EIO}[name] }
		f.wantFinding(f.mustApply(irqFence), "irq-unmovable", "IRQ 40 (nvme0q7) on CPUs 7", "isolcpus=managed_irq,4-7,12-15")
		f.wantIsolation("irq")
		f.Write("/proc/cmdline", "ro isolcpus=domain,managed_irq,4-7,12-15 quiet\n")
		if again := f.mustApply(irqFence); len(again.Steps) > 0 || len(again.Findings) > 0 || strings.Contains(f.breaches(irqFence), "irq") {
			t.Errorf("a second run has %v and %v, and the audit %s", again.Steps, again.Findings, f.breaches(irqFence))
		}
	})
	runIRQ(t, "each stays on its device's NUMA node, if that has CPUs inside", func(_ *testing.T, f *fenceRig) {
		f.AddNUMANode()
		f.Write(config.DefaultFacts, `{"platform": "0,4,8,12", "default": "1-3,9-11", "vm": "5-7,13-15"}`)
		for number, c := range map[int]struct{ cpus, want string }{31: {"5", "4,12"}, 32: {allOfR, "4,12"}, 33: {"0-1,5", "0-1"}, 34: {"0", "0"}} {
			file := f.AddInterrupt(number, "eth1", c.cpus)
			f.Write(path.Dir(file)+"/node", "1\n")
			f.mustApply(irqFence)
			f.wantAffinity(file, c.want)
		}
	})
	runIRQ(t, "a full vector table is no refusal", func(t *testing.T, f *fenceRig) {
		queue, full := f.AddInterrupt(31, "eth1", "3-4"), 3
		f.Memory.Refuses = func(name string) error {
			if name != queue || full == 0 {
				return nil
			}
			full--
			return syscall.ENOSPC
		}
		f.wantFinding(f.apply(irqFence), "fence-failed", "IRQ 31 (eth1)", "no space left")
		f.wantIsolation("")
		f.mustApply(irqFence)
		f.wantAffinity(queue, hostOfR)
		if again := f.mustApply(irqFence); len(again.Steps) > 0 {
			t.Errorf("a later run has %v", again.Steps)
		}
		f.mustApply()
		f.wantAffinity(queue, "3-4")
	})
	runIRQ(t, "a read-only /proc/irq is no refusal of the kernel's", func(_ *testing.T, f *fenceRig) {
		f.fault = func(_, name string) error {
			if strings.HasPrefix(name, "/proc/irq") {
				return &fs.PathError{Op: "open", Path: name, Err: syscall.EROFS}
			}
			return nil
		}
		f.wantFinding(f.apply(irqFence), "fence-failed", "read-only", "systemd unit")
		f.wantIsolation("")
	})
}

func TestIRQBalance(t *testing.T) {
	start := func(f *fenceRig, pid int, environment ...string) {
		f.Spawn(fakenode.Process{PID: pid, Cgroup: "/system.slice/irqbalance.service", Argv: []string{"/usr/sbin/irqbalance"}, Env: environment})
	}
	// listen stands for the socket. Hear returns the ban that irqbalance has from its next scan on.
	listen := func(f *fenceRig, hear func(socket, ban string) string) {
		var banned string
		var scan time.Time
		f.equip = func(a *agent.Agent) {
			a.TellIRQBalance = func(_ context.Context, socket, command string) (string, error) {
				if ban, isBan := strings.CutPrefix(command, "settings cpus "); isBan {
					banned, scan = hear(socket, ban), time.Now().Add(10*time.Second)
				}
				if time.Now().Before(scan) {
					return "SLEEP 10 BANNED 00000000", nil
				}
				return "SLEEP 10 BANNED " + cpupool.FormatMask(layout.CPUs(banned)), nil
			}
		}
	}
	runIRQ(t, "one that loses a part of its ban is found out, whatever its variable says", func(_ *testing.T, f *fenceRig) {
		listen(f, func(_, _ string) string { return "4-7" })
		start(f, 500, "IRQBALANCE_BANNED_CPULIST=4-7,12-15")
		f.Write("/run/irqbalance/irqbalance500.sock", "")
		f.wantFinding(f.apply(irqFence), "fence-failed", `told to keep off CPUs 4-7,12-15, and keeps off "4-7"`)
		f.wantIsolation("")
	})
	runIRQ(t, "each process is told once, and keeps its own ban", func(t *testing.T, f *fenceRig) {
		var told []string
		listen(f, func(socket, ban string) string {
			told = append(told, path.Base(socket)+": settings cpus "+ban)
			return ban
		})
		for i, ban := range []string{"IRQBALANCE_BANNED_CPULIST=0", "IRQBALANCE_BANNED_CPUS=00000100"} {
			pid := 500 + i
			f.Kill(pid - 1)
			start(f, pid, ban)
			f.Write(fmt.Sprintf("/run/irqbalance/irqbalance%d.sock", pid), "")
			f.mustApply(irqFence)
			f.mustApply(irqFence)
		}
		f.mustApply()
		want := []string{"irqbalance500.sock: settings cpus 0,4-7,12-15", "irqbalance501.sock: settings cpus 4-8,12-15", "irqbalance501.sock: settings cpus NULL"}
		if !slices.Equal(told, want) {
			t.Errorf("it was told %q", told)
		}
	})
	runIRQ(t, "one without a socket needs its setting", func(_ *testing.T, f *fenceRig) {
		start(f, 500)
		f.refuse("irqbalance-unreachable", []string{"IRQBALANCE_BANNED_CPUS=f0f0"}, irqFence)
		start(f, 500, "IRQBALANCE_BANNED_CPULIST=4-7,12-15")
		f.mustApply(irqFence)
		f.wantAffinity(f.nic, hostOfR)
	})
}
