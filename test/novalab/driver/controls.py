"""What the Go package needs and no OpenStack API offers."""

import compute
import hypervisor


class Controls:
    def __init__(self, cloud):
        self._cloud = cloud
        self._hypervisors = {}
        self._computes = {}
        # If a held build were collected as garbage, it would wake and clean up.
        self._stopped = []
        compute.separate_hosts()

    def add_host(self, host, nodes, cores, threads, memory_mib, huge_pages=None):
        self._cloud.map_host(host)
        pages = {int(size): count for size, count in (huge_pages or {}).items()}
        self._hypervisors[host] = hypervisor.Hypervisor(host, nodes, cores, threads, memory_mib, pages)

    def set_online(self, host, cpus):
        self._hypervisors[host].online = set(cpus)

    def start(self, host, root, args, env):
        started = compute.Compute(self._hypervisors[host], compute.parse(root, args, env))
        started.start()
        self._computes[host] = started
        return {**started.cpu_sets(), "updateError": started.update_error}

    def stop(self, host):
        running = self._computes.pop(host)
        self._stopped.append(running)
        running.stop()

    def update_resources(self, host):
        running = self._computes[host]
        running.update_resources()
        return running.update_error

    def held_builds(self, host):
        return list(self._computes[host].held_builds) if host in self._computes else []

    def release_build(self, host, uuid):
        self._computes[host].held_builds.pop(uuid).set()

    def domains(self, host):
        return self._hypervisors[host].domains()

    def set_cpuset(self, host, uuid, cpus):
        self._hypervisors[host].set_cpuset(uuid, cpus)
