{{- if and (include "kubelet-cpu-agent.hasController" .) (include "kubelet-cpu-agent.hasPolicies" .) }}
{{ .Files.Get "files/keep-cpu-sets.yaml" }}
{{- end }}
