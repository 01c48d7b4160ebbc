{{- define "kubelet-cpu-agent.container" -}}
name: agent
image: {{ quote .Values.agent.image }}
imagePullPolicy: {{ .Values.imagePullPolicy }}
env:
- {name: KUBELET_CPU_AGENT_HOST_ROOT, value: /host}
- {name: KUBELET_CPU_AGENT_CONFIG, value: /etc/kubelet-cpu-agent/config.yaml}
- {name: KUBELET_CPU_AGENT_PROBE_ADDRESS, value: "127.0.0.1:9859"}
- name: KUBELET_CPU_AGENT_NODE_NAME
  valueFrom:
    fieldRef: {fieldPath: spec.nodeName}
- name: KUBELET_CPU_AGENT_LEASE_NAMESPACE
  valueFrom:
    fieldRef: {fieldPath: metadata.namespace}
{{- with (.Values.nova).namespace }}
- {name: KUBELET_CPU_AGENT_NOVA_NAMESPACE, value: {{ quote . }}}
{{- end }}
resources: {{ toJson .Values.agent.resources }}
securityContext:
  privileged: true
  runAsUser: 0
  readOnlyRootFilesystem: true
volumeMounts:
- {name: host, mountPath: /host, mountPropagation: HostToContainer}
- {name: config, mountPath: /etc/kubelet-cpu-agent, readOnly: true}
{{- end }}

{{- if .Values.agent.enabled }}
# deploy/daemonset gives the reasons for these settings.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: kubelet-cpu-agent
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
value: 1000000000
preemptionPolicy: Never
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kubelet-cpu-agent
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kubelet-cpu-agent
  updateStrategy:
    rollingUpdate:
      maxUnavailable: {{ ternary 1 "10%" .Values.agent.revert }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kubelet-cpu-agent
    spec:
      serviceAccountName: kubelet-cpu-agent
      priorityClassName: kubelet-cpu-agent
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      nodeSelector: {{ toJson .Values.agent.nodeSelector }}
      tolerations: {{ dig "tolerations" (list (dict "operator" "Exists")) .Values.agent | toJson }}
      hostNetwork: true
      hostPID: true
      {{- if .Values.agent.revert }}
      initContainers:
      - args: [revert]
        {{- include "kubelet-cpu-agent.container" . | nindent 8 }}
      containers:
      - name: reverted
        image: {{ quote .Values.agent.image }}
        imagePullPolicy: {{ .Values.imagePullPolicy }}
        command: [idle]
        securityContext:
          runAsUser: 65532
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
      {{- else }}
      containers:
      - args: [run]
        {{- include "kubelet-cpu-agent.container" . | nindent 8 }}
        ports:
        - {name: metrics, containerPort: 9858}
        livenessProbe:
          httpGet: {path: /healthz, host: 127.0.0.1, port: 9859}
          periodSeconds: 30
          timeoutSeconds: 10
        readinessProbe:
          httpGet: {path: /readyz, host: 127.0.0.1, port: 9859}
          timeoutSeconds: 5
      {{- end }}
      volumes:
      - name: host
        hostPath: {path: /, type: Directory}
      - name: config
        configMap: {name: kubelet-cpu-agent}
{{- end }}
