package lab

import (
	"fmt"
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
