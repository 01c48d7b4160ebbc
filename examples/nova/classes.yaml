# The classes that policy.yaml names.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: platform
value: 100000
description: OpenStack's control plane
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: compute-critical
value: 1000000
description: What running virtual machines depend on
