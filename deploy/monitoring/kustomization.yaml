# For the Prometheus operator, and a Grafana whose sidecar loads dashboards.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: kubelet-cpu-agent
labels:
- pairs:
    app.kubernetes.io/part-of: kubelet-cpu-agent
resources:
- podmonitor.yaml
- prometheusrule.yaml
configMapGenerator:
- name: kubelet-cpu-agent-dashboard
  files: [kubelet-cpu-agent.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels:
      grafana_dashboard: "1"
