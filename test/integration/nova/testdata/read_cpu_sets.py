"""Print the CPU sets that oslo.config gives a process with this environment."""
import json
import sys

from oslo_config import cfg

conf = cfg.ConfigOpts()
conf.register_opts([cfg.StrOpt("cpu_dedicated_set"), cfg.StrOpt("cpu_shared_set")], group="compute")
conf(sys.argv[1:])
print(json.dumps({"cpuDedicatedSet": conf.compute.cpu_dedicated_set, "cpuSharedSet": conf.compute.cpu_shared_set}))
