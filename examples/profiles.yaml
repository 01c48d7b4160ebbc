# yaml-language-server: $schema=../deploy/config.schema.json
# One config for a fleet of mixed hardware: pools by intent, chosen by Node labels.
apiVersion: kubelet-cpu-agent.io/v1alpha1
kind: AgentConfig

kubeReserved: 500m
# These pools replace any that a node has in a facts file.
facts: "off"

# For a Node that no profile matches.
pools:
  platform: {cores: 1, per: machine}
  default: rest

profiles:
  compute:
    nodeLabels: {openstack-compute-node: enabled}
    pools:
      ovs_dpdk: isolated
      platform: {cores: 1}
      vm: {percent: 25}
      # Without this pool, nova-compute does not start on a host that has an unpinned guest.
      vm-shared: {cores: 1, per: machine}
      default: rest
