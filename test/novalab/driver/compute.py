"""Several nova-computes in one process, each with a configuration of its own."""

import datetime
import logging
import os
import sys
import threading
from unittest import mock

import nova.conf
from nova import context
from nova import service
from nova.db.main import api as db
from nova.scheduler.client import report
from nova.virt import hardware
from nova.virt.libvirt import driver
from nova.virt.libvirt import host
from oslo_concurrency import lockutils
from oslo_config import cfg
from oslo_log import log
from oslo_utils import timeutils

# The options, by group and name, that come from a host's own files and
# environment. All others are the same for the whole cloud.
HOST_OPTIONS = (
    ("compute", "cpu_dedicated_set"),
    ("compute", "cpu_shared_set"),
    (None, "vcpu_pin_set"),
    (None, "reserved_host_cpus"),
    (None, "reserved_host_memory_mb"),
    (None, "reserved_huge_pages"),
    (None, "cpu_allocation_ratio"),
    (None, "ram_allocation_ratio"),
)


def parse(root, args, env):
    """Has oslo.config read a host's options, with root standing for its /."""
    conf = cfg.ConfigOpts()
    nova.conf.compute.register_opts(conf)
    log.register_options(conf)
    defaults = [f"{root}/etc/nova", f"{root}/etc"]
    with mock.patch.dict(os.environ, env, clear=True), mock.patch.object(cfg, "_get_config_dirs", return_value=defaults):
        conf(args, project="nova", prog="nova-compute")
        return {(group, name): (conf[group] if group else conf)[name] for group, name in HOST_OPTIONS}


class Compute:
    """One run of nova-compute, from its start to its stop."""

    def __init__(self, hypervisor, options):
        self.lab_compute = self
        self.hypervisor = hypervisor
        self.options = {**options, (None, "host"): hypervisor.hostname}
        self.service = None
        self.update_error = ""
        self.held_builds = {}

    def start(self):
        # A new process has not yet cached what Placement holds.
        report.PLACEMENTCLIENT = None
        self.service = service.Service.create(host=self.hypervisor.hostname, binary="nova-compute")
        report.PLACEMENTCLIENT = None
        manager = self.service.manager
        for part in (manager, manager.rt, manager.driver):
            part.lab_compute = self
        self.service.start()
        self.set_last_seen(datetime.timedelta())

    def stop(self):
        self.service.stop()
        self.set_last_seen(datetime.timedelta(seconds=2 * cfg.CONF.service_down_time))
        # A held build dies with its process: it never runs on, not even to
        # clean up, and its lock on the guest is gone.
        for uuid in self.held_builds:
            lockutils._semaphores._semaphores.pop(uuid, None)

    def set_last_seen(self, ago):
        """Spares tests the wait for a first heartbeat, or for a minute without one."""
        last_seen = {"last_seen_up": timeutils.utcnow() - ago}
        db.service_update(context.get_admin_context(), self.service.service_ref.id, last_seen)

    def update_resources(self):
        self.update_error = ""
        self.service.manager.update_available_resource(context.get_admin_context())

    def cpu_sets(self):
        return {
            "dedicated": sorted(hardware.get_cpu_dedicated_set() or ()),
            "shared": sorted(hardware.get_cpu_shared_set() or ()),
        }

    def fetch_image(self, instance):
        if instance.vm_state == "building" and "hold" in instance.metadata:
            self.held_builds[instance.uuid] = release = threading.Event()
            release.wait()


def calling_compute():
    """Returns the Compute whose code is running, or None in the control plane.

    The call stack tells. A thread-local would not, since Nova hands its work to
    new green threads in many places.
    """
    frame = sys._getframe()
    while frame:
        owner = getattr(frame.f_locals.get("self"), "__dict__", {})
        if "lab_compute" in owner:
            return owner["lab_compute"]
        frame = frame.f_back
    return None


class UpdateErrors(logging.Handler):
    """Keeps the error of a resource update, which Nova only logs."""

    def emit(self, record):
        if record.funcName == "_update_available_resource_for_node" and record.exc_info:
            kind, error, _ = record.exc_info
            calling_compute().update_error = f"{kind.__name__}: {error}"


def separate_hosts():
    """Makes Nova's globals answer for the host that asks."""
    get_shared_option = cfg.CONF._get

    def get_option(name, group=None, namespace=None):
        key = (getattr(group, "name", group), name)
        compute = calling_compute() if key == (None, "host") or key in HOST_OPTIONS else None
        return compute.options[key] if compute else get_shared_option(name, group, namespace)

    def create_image(_driver, _context, instance, *_args, **_kwargs):
        calling_compute().fetch_image(instance)
        return False, False

    cfg.CONF._get = get_option
    host.Host.get_connection = lambda _: calling_compute().hypervisor
    host.Host.get_online_cpus = lambda _: set(calling_compute().hypervisor.online)
    # After Zed, each host keeps its identity in a file.
    if node := sys.modules.get("nova.virt.node"):
        node.get_local_node_uuid = node.read_local_node_uuid = lambda: calling_compute().hypervisor.node_uuid
    driver.LibvirtDriver._create_image = create_image
    # Shelving takes a snapshot, and a fake guest has no disk to take it of.
    driver.LibvirtDriver.snapshot = lambda *_: None
    logging.getLogger("nova.compute.manager").addHandler(UpdateErrors())
