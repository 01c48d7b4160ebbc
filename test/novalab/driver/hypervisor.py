"""Nova's fake libvirt, made to remember definitions and to lose CPUs."""

import uuid

from lxml import etree
from nova.tests.fixtures import libvirt as fake
from nova.virt import hardware


class Hypervisor(fake.Connection):
    """One host's libvirt. It outlives nova-compute, as the guests do."""

    def __init__(self, name, nodes, cores, threads, memory_mib, huge_pages):
        total_kib = memory_mib * 1024
        small_kib = total_kib // nodes - sum(size * count for size, count in huge_pages.items())
        pages = fake.create_mempages([(4, small_kib // 4), *sorted(huge_pages.items())])
        info = fake.HostInfo(cpu_nodes=nodes, cpu_cores=cores, cpu_threads=threads, kB_mem=total_kib, mempages=[pages] * nodes)
        super().__init__("qemu:///system", hostname=name, host_info=info)
        self.online = set(range(info.cpus))
        self.node_uuid = str(uuid.uuid4())

    def getInfo(self):
        """Gives the memory in MiB, as libvirt does. The fake gives KiB."""
        info = super().getInfo()
        info[1] //= 1024
        return info

    def defineXML(self, xml):
        domain = super().defineXML(xml)
        # The fake's own XMLDesc leaves out most of it, such as vcpu/@cpuset.
        domain.definition = xml
        return domain

    def domains(self):
        """Lists the guests. The id is new at each start, and 0 while shut off."""
        ids = {domain.name(): id for id, domain in self._running_vms.items()}
        return [{"xml": domain.definition, "id": ids.get(name, 0)} for name, domain in self._vms.items()]

    def set_cpuset(self, guest, cpus):
        domain = self.lookupByUUIDString(guest)
        root = etree.fromstring(domain.definition)
        root.find("vcpu").set("cpuset", hardware.format_cpu_spec(cpus))
        domain.definition = etree.tostring(root, encoding="unicode") + "\n"
