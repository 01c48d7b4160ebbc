# RBAC cannot say "its own Node". policy.yaml narrows every write that is granted here.
# Nothing could narrow a list of pods, so the agent makes that with kubelet's credential.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubelet-cpu-agent
  namespace: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
rules:
# Its own Node, and what the holders of slots have reported.
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kubelet-cpu-agent}
subjects:
- {kind: ServiceAccount, name: kubelet-cpu-agent, namespace: kubelet-cpu-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-cpu-agent
  namespace: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
rules:
# The slots with which nodes take turns.
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kubelet-cpu-agent
  namespace: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-cpu-agent}
subjects:
- {kind: ServiceAccount, name: kubelet-cpu-agent, namespace: kubelet-cpu-agent}
---
# A Node has no namespace, so its Events go to "default".
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kubelet-cpu-agent-events
  namespace: default
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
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
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kubelet-cpu-agent-events}
subjects:
- {kind: ServiceAccount, name: kubelet-cpu-agent, namespace: kubelet-cpu-agent}
