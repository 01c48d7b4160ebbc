# What the controller may do in Nova's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nova-workload-controller-setup
  namespace: NOVA
rules:
# The label with which it opts in. Through a RoleBinding, this reaches no other namespace.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [patch]
# The default policy.
- apiGroups: [kubelet-cpu-agent.io]
  resources: [novaworkloadpolicies]
  verbs: [create]
- apiGroups: [kubelet-cpu-agent.io]
  resources: [novaworkloadpolicies]
  resourceNames: [default]
  verbs: [update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nova-workload-controller-setup
  namespace: NOVA
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nova-workload-controller-setup}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nova-workload-controller-namespace
  namespace: NOVA
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nova-workload-controller-namespace}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
