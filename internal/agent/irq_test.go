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

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/internal/agent/config"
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
	runIRQ(t, "each process is told once, and keeps its own ban", func(t *testing.T, f *fenceRig) {
		var told []string
		f.equip = func(a *agent.Agent) {
			a.TellIRQBalance = func(_ context.Context, socket, command string) error {
				told = append(told, path.Base(socket)+": "+command)
				return nil
			}
		}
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
		f.refuse("irqbalance-unreachable", []string{"IRQBALANCE_BANNED_CPULIST=4-7,12-15"}, irqFence)
		start(f, 500, "IRQBALANCE_BANNED_CPULIST=4-7,12-15")
		f.mustApply(irqFence)
		f.wantAffinity(f.nic, hostOfR)
	})
}
