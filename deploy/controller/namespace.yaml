apiVersion: v1
kind: Namespace
metadata:
  name: kubelet-cpu-agent
