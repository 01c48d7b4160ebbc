package lab

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/controlplane"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/lab/wire"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/process"
	"github.com/kubelet-cpu-agent/kubelet-cpu-agent/test/tools"
)

const (
	kubeletPort = 10250
	telnetPort  = 2323
)

const kernelArgs = "root=/dev/nvme0n1 rw rootwait init=/sbin/lab-init console=ttyS0 quiet" +
	// Emulated CPUs stall whenever the host is busy, which must not look like a fault.
	" tsc=reliable no_timer_check nowatchdog" +
	// These only cost time here.
	" mitigations=off cryptomgr.notests audit=0 apparmor=0 init_on_alloc=0"

// powerCycle starts a new QEMU whenever the last has ended in good order: at a reboot
// of the guest, or at pressReset. QEMU dies with the shell.
const powerCycle = `while setpriv --pdeathsig KILL "$@"; do :; done`

func startVM(t testing.TB, opts Options, seed []byte, pidFile string) *process.Process {
	t.Helper()
	image := tools.Cache(t, "lab", cmp.Or(opts.Debian, Debian12))
	if _, err := os.Stat(filepath.Join(image, "stamp")); err != nil {
		tools.Missing(t, "the lab's disk is not built: run hack/tools.sh lab && hack/rootfs.sh")
	}
	// QEMU's gateway leads to this namespace's loopback. Giving it the address of
	// the "kubernetes" Service makes in-cluster config work with no kube-proxy.
	network := fmt.Sprintf("user,id=net,ipv6=off,net=%s/24,host=%[1]s", controlplane.ServiceIP)
	for _, port := range []int{wire.Port, kubeletPort, telnetPort} {
		network += fmt.Sprintf(",hostfwd=tcp:127.0.0.1:%d-%s:%[1]d", port, NodeIP)
	}
	args := kernelArgs
	if !opts.NoIsolatedCPUs {
		args += " isolcpus=6,7"
	}
	return process.Start(t, "/bin/sh", "-c", powerCycle, "sh", tools.Path(t, "qemu-system-x86_64"),
		"-no-reboot", "-pidfile", pidFile, "-nodefaults", "-display", "none", "-serial", "stdio",
		"-accel", "tcg,thread=multi",
		// With "-cpu max" the guest sees no sibling threads.
		"-cpu", "Nehalem,+rdrand", "-smp", "8,sockets=2,cores=2,threads=2",
		"-m", "3G",
		"-object", "memory-backend-ram,id=m0,size=1536M", "-numa", "node,nodeid=0,cpus=0-3,memdev=m0",
		"-object", "memory-backend-ram,id=m1,size=1536M", "-numa", "node,nodeid=1,cpus=4-7,memdev=m1",
		"-kernel", filepath.Join(image, "vmlinuz"), "-append", args,
		// With two disks, a newer kernel numbers them in any order.
		"-drive", drive("root", makeDisk(t, image, seed)), "-device", "nvme,serial=lab,drive=root",
		"-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=",
	)
}

// pressReset ends the QEMU that has written the file.
func pressReset(pidFile string) error {
	text, err := os.ReadFile(pidFile)
	if err != nil {
		return err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return err
	}
	return syscall.Kill(pid, syscall.SIGTERM)
}

// makeDisk returns a copy of an image with the seed at its end. It outlasts one QEMU, as a snapshot would not.
func makeDisk(t testing.TB, image string, seed []byte) string {
	t.Helper()
	disk := filepath.Join(t.TempDir(), "root.img")
	// Nine tenths of the image are holes, which cp keeps.
	if out, err := exec.Command("cp", "--reflink=auto", filepath.Join(image, "root.img"), disk).CombinedOutput(); err != nil {
		t.Fatalf("copy the lab's disk: %v\n%s", err, out)
	}
	file, err := os.OpenFile(disk, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		t.Fatal(err)
	}
	_, err = file.Write(seed)
	if err := errors.Join(err, file.Close()); err != nil {
		t.Fatal(err)
	}
	return disk
}

// drive never syncs the file, which ends with the test.
func drive(id, path string) string {
	return "if=none,format=raw,cache=unsafe,id=" + id + ",file=" + strings.ReplaceAll(path, ",", ",,")
}
