# A namespace opts in with both of these. The label sends its workloads to the
# webhook, and the RoleBinding lets the controller see them.
apiVersion: v1
kind: Namespace
metadata:
  name: openstack
  labels:
    kubelet-cpu-agent.io/nova-workloads: enabled
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nova-workload-controller
  namespace: openstack
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nova-workload-controller-namespace}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
