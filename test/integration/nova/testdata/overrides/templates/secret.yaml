apiVersion: v1
kind: Secret
metadata:
  name: nova-conf-by-host
stringData:
{{- range .Values.conf.overrides.nova_compute.hosts }}
  {{ quote .name }}: |
  {{- range $section, $options := mergeOverwrite (deepCopy $.Values.conf.nova) .conf.nova }}
    [{{ $section }}]
    {{- range $option, $value := $options }}
    {{ $option }} = {{ $value }}
    {{- end }}
  {{- end }}
{{- end }}
