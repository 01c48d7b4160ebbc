{{- if .Values.agent.enabled }}
# deploy/daemonset gives the reasons for these settings.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubelet-cpu-agent
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-cpu-agent
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubelet-cpu-agent
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubelet-cpu-agent}
subjects:
- kind: ServiceAccount
  name: kubelet-cpu-agent
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-cpu-agent
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-cpu-agent
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-cpu-agent}
subjects:
- kind: ServiceAccount
  name: kubelet-cpu-agent
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-cpu-agent-events
  namespace: default
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-cpu-agent-events
  namespace: default
  {{- include "kubelet-cpu-agent.labels" "kubelet-cpu-agent" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-cpu-agent-events}
subjects:
- kind: ServiceAccount
  name: kubelet-cpu-agent
  namespace: {{ quote .Release.Namespace }}
{{- end }}
