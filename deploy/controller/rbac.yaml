apiVersion: v1
kind: ServiceAccount
metadata:
  name: nova-workload-controller
  namespace: kubelet-cpu-agent
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nova-workload-controller
rules:
# The Nodes' pools and taints, and which namespaces have opted in.
- apiGroups: [""]
  resources: [nodes, namespaces]
  verbs: [list, watch]
# A class that does not exist is never set.
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
- apiGroups: [node.k8s.io]
  resources: [runtimeclasses]
  verbs: [list, watch]
# Cluster-wide, so that a policy can be told that its namespace has not opted in.
- apiGroups: [kubelet-cpu-agent.io]
  resources: [novaworkloadpolicies]
  verbs: [list, watch]
- apiGroups: [kubelet-cpu-agent.io]
  resources: [novaworkloadpolicies/status]
  verbs: [update]
# To make the API server trust the webhook's certificate.
- apiGroups: [admissionregistration.k8s.io]
  resources: [mutatingwebhookconfigurations]
  resourceNames: [nova-workload-controller]
  verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nova-workload-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nova-workload-controller}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
---
# Not bound here: each namespace that opts in binds it with a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nova-workload-controller-namespace
rules:
# An empty patch sends a workload through the webhook again.
- apiGroups: [apps]
  resources: [daemonsets, deployments, statefulsets]
  verbs: [list, watch, patch]
- apiGroups: [batch]
  resources: [cronjobs, jobs]
  verbs: [list, watch, patch]
# To tell a Job's pod from a CronJob's.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [get]
# To see where a workload runs, and to annotate nova-compute with its CPU sets.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, watch, patch]
---
# Not bound here: a namespace whose policy has spec.cloud binds it with a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nova-workload-controller-cloud
rules:
# One name only, since Nova's namespace has many other Secrets.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nova-workload-controller-cloud]
  verbs: [get]
---
# Not bound here: a namespace whose policy has novaRestart: Auto binds it with a RoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nova-workload-controller-restart
rules:
- apiGroups: [""]
  resources: [pods]
  verbs: [delete]
# To tell whether the new pod would have another template than the old one.
- apiGroups: [apps]
  resources: [controllerrevisions]
  verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nova-workload-controller
  namespace: kubelet-cpu-agent
rules:
# The webhook's certificate.
- apiGroups: [""]
  resources: [secrets]
  resourceNames: [nova-workload-controller]
  verbs: [get, update]
# Leader election. RBAC cannot limit create to a name.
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
  namespace: kubelet-cpu-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: nova-workload-controller}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
