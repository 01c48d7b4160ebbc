{{- if include "kubelet-cpu-agent.hasController" . }}
# Not in crds/, which Helm never upgrades. It is kept, or an uninstall would delete every policy.
{{- $crd := .Files.Get "files/crd.yaml" | fromYaml }}
{{- $_ := set $crd.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{ toYaml $crd }}
{{- end }}
