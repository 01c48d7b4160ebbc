apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
cgroupDriver: systemd
clusterDNS:
- 10.96.0.10
clusterDomain: cluster.local

# Sized for 110 pods.
kubeReserved:
  cpu: "1"
  memory: 2Gi
systemReserved:
  memory: 4Gi
