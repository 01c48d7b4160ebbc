# kubectl get nodes -o yaml, cut down to what pool rules read.
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: compute-1
    labels:
      openstack-compute-node: enabled
      pool.kubelet-cpu-agent.io/default: "true"
      pool.kubelet-cpu-agent.io/vm: "true"
    annotations:
      kubelet-cpu-agent.io/pools: '{"default":{"role":"default","cpus":"0-3"},"vm":{"role":"vm","cpus":"4-7"}}'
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
      openstack-control-plane: enabled
      pool.kubelet-cpu-agent.io/default: "true"
    annotations:
      kubelet-cpu-agent.io/pools: '{"default":{"role":"default","cpus":"0-7"}}'
