# For a Prometheus without the operator: add these to its scrape_configs. The
# alerts and the dashboard rely on the job names and on the label "node".
scrape_configs:
# Nodes and not pods, so that this finds the unit as well as the DaemonSet, and
# a Node that lacks its agent is a target that is down.
- job_name: kubelet-cpu-agent
  kubernetes_sd_configs:
  - role: node
    # If only some Nodes have an agent:
    # selectors: [{role: node, label: openstack-compute-node=enabled}]
  relabel_configs:
  - source_labels: [__address__]
    regex: (.+):\d+
    replacement: $1:9858
    target_label: __address__
  - source_labels: [__meta_kubernetes_node_name]
    target_label: node
- job_name: nova-workload-controller
  kubernetes_sd_configs:
  - role: pod
    selectors: [{role: pod, label: app.kubernetes.io/name=nova-workload-controller}]
  relabel_configs:
  - source_labels: [__meta_kubernetes_pod_container_port_name]
    regex: metrics
    action: keep
  - source_labels: [__meta_kubernetes_pod_name]
    target_label: pod
