apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: kubelet-cpu-agent
spec:
  # The alerts and the dashboard rely on the job names and on the label "node".
  jobLabel: app.kubernetes.io/name
  selector:
    matchExpressions:
    - key: app.kubernetes.io/name
      operator: In
      values: [kubelet-cpu-agent, nova-workload-controller]
  podMetricsEndpoints:
  - port: metrics
    relabelings:
    - action: replace
      sourceLabels: [__meta_kubernetes_pod_node_name]
      targetLabel: node
