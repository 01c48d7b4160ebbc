package lab

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// GuestThreads is a script that prints the threads of all running guests.
const GuestThreads = "find /sys/fs/cgroup/machine.slice -name cgroup.threads -exec cat {} +"

// domain is a guest as Nova defines one with a dedicated CPU, but without a system to boot.
const domain = `<domain type='qemu'>
  <name>instance-%08[1]x</name><uuid>%[2]s</uuid>
  <metadata><nova:instance xmlns:nova='http://openstack.org/xmlns/libvirt/nova/1.1'><nova:name>vm-%[1]d</nova:name></nova:instance></metadata>
  <memory unit='MiB'>16</memory><vcpu>1</vcpu>
  <cputune><vcpupin vcpu='0' cpuset='%[1]d'/><emulatorpin cpuset='%[1]d'/></cputune>
  <numatune><memory mode='strict' nodeset='1'/></numatune>
  <os><type arch='x86_64' machine='pc'>hvm</type></os>
  <devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
</domain>
`

// DefineGuest has the node's libvirt define a guest that is pinned to a CPU of NUMA node 1, and returns its UUID.
func (n *Node) DefineGuest(t testing.TB, cpu int) string {
	t.Helper()
	return n.define(t, domain, cpu)
}

func (n *Node) define(t testing.TB, domain string, cpu int) string {
	t.Helper()
	uuid := fmt.Sprintf("00000000-0000-4000-8000-%012d", cpu)
	n.Put(t, "/root/guest.xml", fmt.Appendf(nil, domain, cpu, uuid), 0o644)
	n.Run(t, "systemctl enable --now libvirtd; virsh define /root/guest.xml")
	return uuid
}

// StartGuest is DefineGuest for one that runs, also after a reboot.
func (n *Node) StartGuest(t testing.TB, cpu int) string {
	t.Helper()
	uuid := n.DefineGuest(t, cpu)
	n.Run(t, "virsh autostart "+uuid+"; virsh start "+uuid)
	return uuid
}

// StartBusyGuest starts a pinned guest that uses all the CPU time that it gets, and returns its UUID.
func (n *Node) StartBusyGuest(t testing.TB, cpu int) string {
	t.Helper()
	return n.startWithProgram(t, cpu, 0xeb, 0xfe) // jmp to itself
}

// StartIdleGuest is StartBusyGuest for one that halts once its firmware has started it.
func (n *Node) StartIdleGuest(t testing.TB, cpu int) string {
	t.Helper()
	return n.startWithProgram(t, cpu, 0xf4, 0xeb, 0xfd) // hlt, for ever
}

func (n *Node) startWithProgram(t testing.TB, cpu int, program ...byte) string {
	t.Helper()
	kernel := fmt.Sprint("/var/lib/libvirt/boot/cpu-", cpu)
	n.Put(t, kernel, multiboot(program...), 0o644)
	uuid := n.define(t, strings.Replace(domain, "</os>", "<kernel>"+kernel+"</kernel></os>", 1), cpu)
	n.Run(t, "virsh start "+uuid)
	return uuid
}

// greedyDomain is bound to NUMA node 1, and boots a program that touches its memory.
const greedyDomain = `<domain type='qemu'>
  <name>instance-greedy</name><uuid>` + GreedyGuest + `</uuid>
  <memory unit='MiB'>512</memory><vcpu>1</vcpu>
  <cputune><vcpupin vcpu='0' cpuset='7'/><emulatorpin cpuset='7'/></cputune>
  <numatune><memory mode='strict' nodeset='1'/><memnode cellid='0' mode='strict' nodeset='1'/></numatune>
  <cpu><numa><cell id='0' cpus='0' memory='512' unit='MiB'/></numa></cpu>
  <os><type arch='x86_64' machine='pc'>hvm</type><kernel>/var/lib/libvirt/boot/greedy</kernel></os>
  <devices><controller type='usb' model='none'/><memballoon model='none'/></devices>
</domain>
`

// GreedyGuest is the UUID of the guest that DefineGreedyGuest defines, and GreedyMiB how much it touches.
const (
	GreedyGuest = "00000000-0000-4000-8000-0000000000aa"
	GreedyMiB   = 480
)

// greedyProgram returns a Multiboot image that writes to each page from 2 MiB on, and then halts.
func greedyProgram() []byte {
	const first = 2 << 20
	var image []byte
	instruction := func(operand uint32, opcode ...byte) {
		image = binary.LittleEndian.AppendUint32(append(image, opcode...), operand)
	}
	instruction(first, 0xbf)                     // mov edi, first
	image = append(image, 0x89, 0x3f)            // next: mov [edi], edi
	instruction(4096, 0x81, 0xc7)                // add edi, 4096
	instruction(first+GreedyMiB<<20, 0x81, 0xff) // cmp edi, end
	image = append(image, 0x72, 0xf0)            // jb next
	image = append(image, 0xf4, 0xeb, 0xfd)      // hlt, for ever
	return multiboot(image...)
}

// multiboot returns an image that QEMU boots, and that runs some instructions.
func multiboot(instructions ...byte) []byte {
	const magic, hasAddresses, loadedAt, headerSize = 0x1badb002, 1 << 16, 1 << 20, 32
	var header []byte
	for _, word := range []uint32{magic, hasAddresses, 1<<32 - magic - hasAddresses, loadedAt, loadedAt, 0, 0, loadedAt + headerSize} {
		header = binary.LittleEndian.AppendUint32(header, word)
	}
	// QEMU reads this much of any kernel before it looks at the header.
	return slices.Concat(header, instructions, make([]byte, 8192))
}

// DefineGreedyGuest has a libvirt that runs already define a guest of 512 MiB on CPU 7.
func (n *Node) DefineGreedyGuest(t testing.TB) {
	t.Helper()
	n.Put(t, "/var/lib/libvirt/boot/greedy", greedyProgram(), 0o644)
	n.Put(t, "/root/guest.xml", []byte(greedyDomain), 0o644)
	n.Run(t, "virsh define /root/guest.xml")
}
