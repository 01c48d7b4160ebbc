{{- if include "kubelet-cpu-agent.hasController" . }}
# deploy/controller gives the reasons for these settings.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nova-workload-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nova-workload-controller
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [nodes, namespaces]
  verbs: [list, watch]
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
- apiGroups: [kubelet-cpu-agent.io]
  resources: [novaworkloadpolicies]
  verbs: [list, watch]
- apiGroups: [kubelet-cpu-agent.io]
  resources: [novaworkloadpolicies/status]
  verbs: [update]
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [nova-workload-controller]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nova-workload-controller
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nova-workload-controller}
subjects:
- kind: ServiceAccount
  name: nova-workload-controller
  namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nova-workload-controller-namespace
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
rules:
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [list, watch, patch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list, watch, patch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get]
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nova-workload-controller-cloud
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nova-workload-controller-cloud]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nova-workload-controller-restart
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nova-workload-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nova-workload-controller]
  verbs: [get, update]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [nova-workload-controller]
  verbs: [get, update]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nova-workload-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nova-workload-controller}
subjects:
- kind: ServiceAccount
  name: nova-workload-controller
  namespace: {{ quote .Release.Namespace }}
{{- end }}
