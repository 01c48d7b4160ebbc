# For unattended handovers, the controller reads the cloud's credential and deletes nova-compute's pods.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nova-workload-controller-secret
  namespace: NOVA
rules:
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [CLOUD_SECRET]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nova-workload-controller-secret
  namespace: NOVA
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nova-workload-controller-secret}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nova-workload-controller-unattended
  namespace: NOVA
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nova-workload-controller-restart}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
