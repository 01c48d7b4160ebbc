{{- if and .Values.agent.enabled .Values.agent.admissionPolicy }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
  {{- fail "the admission policy needs Kubernetes 1.30; to let each agent change every Node, set agent.admissionPolicy=false" }}
{{- end }}
{{ .Files.Get "files/policy.yaml" }}
{{- end }}
