apiVersion: kubelet-cpu-agent.io/v1alpha1
kind: NovaWorkloadPolicy
metadata:
  name: nova
  namespace: openstack
spec:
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
