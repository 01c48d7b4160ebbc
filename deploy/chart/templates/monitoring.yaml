{{- if (.Values.monitoring).enabled }}
{{- $labels := merge (dict "app.kubernetes.io/part-of" "kubelet-cpu-agent") (.Values.monitoring.labels | default dict) }}
{{- range list "files/podmonitor.yaml" "files/prometheusrule.yaml" }}
  {{- $object := $.Files.Get . | fromYaml }}
  {{- $_ := merge $object.metadata (dict "namespace" $.Release.Namespace "labels" $labels) }}
{{ toYaml $object }}
---
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kubelet-cpu-agent-dashboard
  namespace: {{ quote .Release.Namespace }}
  labels: {{ merge (dict "grafana_dashboard" "1") $labels | toJson }}
data: {{ dict "kubelet-cpu-agent.json" (.Files.Get "files/dashboard.json") | toJson }}
{{- end }}
