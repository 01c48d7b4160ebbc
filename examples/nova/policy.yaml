apiVersion: kubelet-cpu-agent.io/v1alpha1
kind: NovaWorkloadPolicy
metadata:
  name: nova
  namespace: openstack
spec:
  # Each nova-compute gets its Node's cpu_dedicated_set and cpu_shared_set.
  # Without this it takes no notice of the pools, and offers every CPU.
  novaCPUSets: true
  # It also gets reserved_host_memory_mb and reserved_huge_pages, if its Node
  # splits memory. Without this it offers the pods' memory to guests.
  # To have nova-compute restarted for you, apply unattended.yaml and add:
  # novaRestart: Auto
  # cloud: {secretName: nova-workload-controller-cloud}
  priorityClassName:
    default: platform
  tolerations:
    nova_api_osapi:
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 600
  pools:
  # nova-compute and libvirt run where the agent reports CPUs for guests.
  - role: vm
    workloads: [nova_compute]
    selector:
      matchLabels:
        application: libvirt
    priorityClassName: compute-critical
    tolerateTaints: [node.example.com/compute]
    requireNode: true
