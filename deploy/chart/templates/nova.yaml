{{/* A file of deploy/nova, for this release's namespaces and Secret. */}}
{{- define "kubelet-cpu-agent.novaFile" -}}
{{- $text := .root.Files.Get .file }}
{{- $text = replace "namespace: kubelet-cpu-agent}" (printf "namespace: %q}" .root.Release.Namespace) $text }}
{{- $text = replace "resourceNames: [kubelet-cpu-agent]" (printf "resourceNames: [%q]" .root.Release.Namespace) $text }}
{{- $text = replace "CLOUD_SECRET" (quote .root.Values.nova.cloudSecret) $text }}
{{- replace "NOVA" (quote .root.Values.nova.namespace) $text }}
{{- end }}

{{- /* Helm only logs a deletion that an upgrade is refused, so in-use.yaml cannot stop this one. */}}
{{- if include "kubelet-cpu-agent.hasPolicies" . }}
{{- with lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicyBinding" "" "nova-workload-controller-in-use" }}
  {{- $namespace := .spec.paramRef.namespace }}
  {{- if ne $namespace (($.Values.nova).namespace | default "") }}
    {{- range (lookup "kubelet-cpu-agent.io/v1alpha1" "NovaWorkloadPolicy" $namespace "").items }}
      {{- if (.status).wired }}
        {{- fail (printf "nova-compute in %s takes its CPU sets from the controller; keep nova.namespace, or first give the sets to Nova's own config, as docs/upgrade.md shows" $namespace) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}

{{- if (.Values.nova).namespace }}
{{ include "kubelet-cpu-agent.novaFile" (dict "root" . "file" "files/nova.yaml") }}
{{- if .Values.nova.cloudSecret }}
---
{{ include "kubelet-cpu-agent.novaFile" (dict "root" . "file" "files/unattended.yaml") }}
{{- end }}
{{- if include "kubelet-cpu-agent.hasPolicies" . }}
---
{{ include "kubelet-cpu-agent.novaFile" (dict "root" . "file" "files/in-use.yaml") }}
---
# The policy above refuses this while Nova needs the controller, and Helm then removes nothing.
apiVersion: v1
kind: ConfigMap
metadata:
  name: nova-workload-controller-uninstall
  namespace: {{ quote .Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- else if (.Values.nova).cloudSecret }}
  {{- fail "nova.cloudSecret needs nova.namespace" }}
{{- end }}
