{{/* The labels of an object that belongs to the program of this name. */}}
{{- define "kubelet-cpu-agent.labels" -}}
labels:
  app.kubernetes.io/name: {{ . }}
  app.kubernetes.io/part-of: kubelet-cpu-agent
{{- end }}

{{/*
These two give "true" or nothing. After --reuse-values, a value that an earlier
chart did not have is missing, so the templates allow for that.
*/}}
{{- define "kubelet-cpu-agent.hasController" -}}
{{- if or .Values.controller.enabled (.Values.nova).namespace }}true{{ end }}
{{- end }}

{{- define "kubelet-cpu-agent.hasPolicies" -}}
{{- if and .Values.agent.admissionPolicy (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}true{{ end }}
{{- end }}

{{/*
The user's text with "observe" appended, which keeps its line numbers. It is
read back, since appending to some YAML gives something else.
*/}}
{{- define "kubelet-cpu-agent.config" -}}
{{- if hasKey (fromYaml .config) "observe" }}
  {{- fail "agent.config has the key observe; take it out, and set agent.observe" }}
{{- end }}
{{- $text := printf "observe: %t\n" .observe }}
{{- with .config }}
  {{- $text = printf "%s\n%s" (trimSuffix "\n" .) $text }}
{{- end }}
{{- $read := fromYaml $text }}
{{- if not (hasKey $read "observe") }}
  {{- fail (printf "agent.config must be one YAML mapping in block style. %s" (get $read "Error")) }}
{{- end }}
{{- $text }}
{{- end }}
