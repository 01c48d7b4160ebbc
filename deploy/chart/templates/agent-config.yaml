{{- if .Values.agent.enabled }}
# No checksum on the pods: the agent reloads this, and a new pod has no last good config.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kubelet-cpu-agent
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
data:
  {{- dict "config.yaml" (include "kubelet-cpu-agent.config" .Values.agent) | toYaml | nindent 2 }}
  {{- include "kubelet-cpu-agent.checkConfig" . }}
  {{- with .Values.agent.proposed }}
  {{- dict "proposed.yaml" . | toYaml | nindent 2 }}
  {{- end }}
{{ end }}
