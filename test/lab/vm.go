package lab

import (
	"fmt"
	"os"
	"strings"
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

const kernelArgs = "root=/dev/nvme0n1 rw rootwait init=/sbin/lab-init console=ttyS0 quiet isolcpus=6,7" +
	// Emulated CPUs stall whenever the host is busy, which must not look like a fault.
	" tsc=reliable no_timer_check nowatchdog" +
	// These only cost time here.
	" mitigations=off cryptomgr.notests audit=0 apparmor=0 init_on_alloc=0"

func startVM(t testing.TB, seed string) *process.Process {
	t.Helper()
	if _, err := os.Stat(tools.Cache(t, "lab", "stamp")); err != nil {
		tools.Missing(t, "the lab's disk is not built: run hack/tools.sh lab && hack/rootfs.sh")
	}
	// QEMU's gateway leads to this namespace's loopback. Giving it the address of
	// the "kubernetes" Service makes in-cluster config work with no kube-proxy.
	network := fmt.Sprintf("user,id=net,ipv6=off,net=%s/24,host=%[1]s", controlplane.ServiceIP)
	for _, port := range []int{wire.Port, kubeletPort, telnetPort} {
		network += fmt.Sprintf(",hostfwd=tcp:127.0.0.1:%d-%s:%[1]d", port, NodeIP)
	}
	return process.Start(t, tools.Path(t, "qemu-system-x86_64"),
		"-nodefaults", "-display", "none", "-serial", "stdio",
		"-accel", "tcg,thread=multi",
		// With "-cpu max" the guest sees no sibling threads.
		"-cpu", "Nehalem,+rdrand", "-smp", "8,sockets=2,cores=2,threads=2",
		"-m", "3G",
		"-object", "memory-backend-ram,id=m0,size=1536M", "-numa", "node,nodeid=0,cpus=0-3,memdev=m0",
		"-object", "memory-backend-ram,id=m1,size=1536M", "-numa", "node,nodeid=1,cpus=4-7,memdev=m1",
		"-kernel", tools.Cache(t, "lab", "vmlinuz"), "-append", kernelArgs,
		"-drive", drive("root", tools.Cache(t, "lab", "root.img")),
		"-drive", drive("seed", seed),
		"-device", "nvme,serial=lab", "-device", "nvme-ns,drive=root", "-device", "nvme-ns,drive=seed",
		"-netdev", network, "-device", "virtio-net-pci,netdev=net,romfile=",
	)
}

// drive keeps the guest's writes in a temporary file that ends with QEMU.
func drive(id, path string) string {
	return "if=none,format=raw,snapshot=on,id=" + id + ",file=" + strings.ReplaceAll(path, ",", ",,")
}
