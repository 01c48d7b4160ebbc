{{/* Text as the agent compares it: in any letter case, and with or without separators. */}}
{{- define "kubelet-cpu-agent.fold" -}}
{{- regexReplaceAll "[-_ \t\u00a0]" (toString . | lower) "" }}
{{- end }}

{{/* Fails for the faults of agent.config that its schema shows. Helm's own check sees only text there. */}}
{{- define "kubelet-cpu-agent.checkConfig" -}}
{{- $config := fromYaml .Values.agent.config }}
{{- range $key, $value := $config }}
  {{- $name := include "kubelet-cpu-agent.fold" $key }}
  {{- if and (eq $name "override") $value }}
    {{- fail "agent.config has the key override; remove it, and let one change go ahead with: kubelet-cpu-agent allow CODE --node NODE" }}
  {{- else if eq $name "override" }}
    {{- $_ := unset $config $key }}
  {{- else if and (eq $name "novanamespace") $value ($.Values.nova).namespace (ne (toString $value) (toString ($.Values.nova).namespace)) }}
    {{- fail "agent.config has another novaNamespace than the value nova.namespace; remove the key" }}
  {{- end }}
{{- end }}
{{- include "kubelet-cpu-agent.check" (dict "value" $config "path" "" "schema" (.Files.Get "files/config.schema.json" | fromJson)) }}
{{- end }}

{{/*
Checks a value against its part of the schema. That has only the usual spellings, so
this goes by what holds in any: the keys, the kinds of value, the choices and the minima.
*/}}
{{- define "kubelet-cpu-agent.check" -}}
{{- $kind := get (dict "map" "object" "slice" "array") (kindOf .value) }}
{{- $fitting := list }}
{{- range .schema.anyOf | default (list .schema) }}
  {{- $types := .type | default list }}
  {{- if ternary (has $kind $types) (not (or (has "object" $types) (has "array" $types))) (ne $kind "") }}
    {{- $fitting = append $fitting . }}
  {{- end }}
{{- end }}
{{- $fault := "" }}
{{- if or (kindIs "invalid" .value) (and (ne $kind "") (empty .value)) (eq (toString .value | trim) "") }}
  {{- /* Whether a key may be blank is for the agent to say. */}}
{{- else if not $fitting }}
  {{- $fault = printf "cannot be %s" (get (dict "object" "a mapping" "array" "a list" "" "a single value") $kind) }}
{{- else if eq $kind "object" }}
  {{- include "kubelet-cpu-agent.checkKeys" (dict "value" .value "path" .path "schema" (first $fitting)) }}
{{- else if eq $kind "array" }}
  {{- range .value }}
    {{- include "kubelet-cpu-agent.check" (dict "value" . "path" $.path "schema" (first $fitting).items) }}
  {{- end }}
{{- else }}
  {{- $fault = include "kubelet-cpu-agent.faultOfScalar" (dict "value" .value "schema" (first $fitting)) }}
{{- end }}
{{- with $fault }}
  {{- fail (printf "agent.config: %s %s; kubelet-cpu-agent validate says more" (trimPrefix "." $.path) .) }}
{{- end }}
{{- end }}

{{- define "kubelet-cpu-agent.checkKeys" -}}
{{- $known := dict }}
{{- range $key, $schema := .schema.properties }}
  {{- $_ := set $known (include "kubelet-cpu-agent.fold" $key) $schema }}
{{- end }}
{{- $given := list }}
{{- range $key, $value := .value }}
  {{- $name := include "kubelet-cpu-agent.fold" $key }}
  {{- $given = append $given $name }}
  {{- $path := printf "%s.%s" $.path $key }}
  {{- with get $known $name | default (get ($.schema.patternProperties | default dict) "^") }}
    {{- include "kubelet-cpu-agent.check" (dict "value" $value "path" $path "schema" .) }}
  {{- else }}
    {{- if $known }}
      {{- fail (printf "agent.config has no key %s; kubelet-cpu-agent validate names the nearest" (trimPrefix "." $path)) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- $ways := list }}
{{- $taken := list }}
{{- range .schema.oneOf }}
  {{- $ways = concat $ways .required }}
  {{- if has (include "kubelet-cpu-agent.fold" (first .required)) $given }}
    {{- $taken = concat $taken .required }}
  {{- end }}
{{- end }}
{{- if and $ways (not $taken) }}
  {{- fail (printf "agent.config: %s needs the key %s" (trimPrefix "." $.path) (join " or " $ways)) }}
{{- end }}
{{- range .schema.required }}
  {{- if not (has (include "kubelet-cpu-agent.fold" .) $given) }}
    {{- fail (printf "agent.config: %s needs the key %s" (trimPrefix "." $.path) .) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Helm reads off as false, and yes as true. */}}
{{- define "kubelet-cpu-agent.faultOfScalar" -}}
{{- $word := include "kubelet-cpu-agent.fold" .value }}
{{- $no := list "false" "no" "off" "0" }}
{{- $choices := list }}
{{- range .schema.enum }}
  {{- $choices = concat $choices (ternary $no (list (include "kubelet-cpu-agent.fold" .)) (eq . "off")) }}
{{- end }}
{{- $types := .schema.type | default list }}
{{- $text := toString .value | trim }}
{{- if and $choices (not (has $word $choices)) -}}
  must be one of {{ join ", " .schema.enum }}
{{- else if and (has "boolean" $types) (eq (len $types) 1) (not (has $word (concat $no (list "true" "yes" "on" "1")))) -}}
  must be true or false
{{- else if and (has "integer" $types) (eq (len $types) 1) (or (not (regexMatch `^\+?[0-9][0-9.e+]*$` $text)) (lt (float64 $text) (float64 .schema.minimum))) -}}
  must be a whole number of at least {{ .schema.minimum }}
{{- else if and (contains "(ms|s|m|h)" (toString .schema.pattern)) (not (regexMatch `^\+?(0|([0-9.]+[a-zµμ]{1,2})+)$` $word)) -}}
  must be a time with its unit, such as 30s
{{- end }}
{{- end }}
