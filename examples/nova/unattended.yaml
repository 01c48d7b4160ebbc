# The rights for an unattended handover. The credential is a Secret of your own:
#
#   kubectl -n openstack create secret generic nova-workload-controller-cloud \
#     --from-file=clouds.yaml --from-file=ca.crt
#
# For spec.cloud: reading that one Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nova-workload-controller-cloud
  namespace: openstack
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nova-workload-controller-cloud}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
---
# For novaRestart: Auto: deleting pods. Leave it out if you restart nova-compute yourself.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: nova-workload-controller-restart
  namespace: openstack
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: nova-workload-controller-restart}
subjects:
- {kind: ServiceAccount, name: nova-workload-controller, namespace: kubelet-cpu-agent}
