apiVersion: v1
kind: Namespace
metadata:
  name: kubelet-cpu-agent
  labels:
    # The agent's pods are privileged. Whoever may create pods here is root on every node.
    pod-security.kubernetes.io/enforce: privileged
