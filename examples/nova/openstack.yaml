# The OpenStack operator's resource. As a policy it changes the operators' own Deployments.
apiVersion: operator.openstack.org/v1beta1
kind: OpenStack
metadata:
  name: openstack
  namespace: openstack-operators
spec:
  operatorOverrides:
  - name: nova
    tolerations:
    - key: node.example.com/compute
      value: "true"
      effect: NoSchedule
    controllerManager:
      resources:
        limits:
          memory: 4Gi
