# kubectl get nodes -o yaml, cut down to what render and values read.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: compute-1
    labels:
      kubernetes.io/hostname: compute-1
      openstack-compute-node: enabled
      pool.kubelet-cpu-agent.io/default: "true"
      pool.kubelet-cpu-agent.io/vm: "true"
      pool.kubelet-cpu-agent.io/vm-shared: "true"
    annotations:
      kubelet-cpu-agent.io/pools: '{"default":{"role":"default","cpus":"0-1"},"vm":{"role":"vm","cpus":"4-7"},"vm-shared":{"role":"vm-shared","cpus":"2-3"}}'
      kubelet-cpu-agent.io/nova: '{"cpuDedicatedSet":"4-7","cpuSharedSet":"2-3"}'
  spec:
    taints:
    - key: node.example.com/compute
      value: "true"
      effect: NoSchedule
- apiVersion: v1
  kind: Node
  metadata:
    name: control-1
    labels:
      kubernetes.io/hostname: control-1
      openstack-control-plane: enabled
      pool.kubelet-cpu-agent.io/default: "true"
    annotations:
      kubelet-cpu-agent.io/pools: '{"default":{"role":"default","cpus":"0-7"}}'
