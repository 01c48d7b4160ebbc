# With a role, the agent writes kubelet's whole config: common, then the role's
# overlay, then the address and the formula's values. This one is the config of
# Akraino's Radio Edge Cloud for kubelet 1.14; later kubelets get it without the
# feature gates that they would reject.
apiVersion: kubelet-cpu-agent.io/v1alpha1
kind: AgentConfig

# Each node has its own address. Name the interface here, or pass --address.
# addressInterface: infra_internal

kubeReserved: 0
kubelet:
  common:
    clusterDNS: [10.254.0.100]
    clusterDomain: rec.io
    authentication:
      x509: {clientCAFile: /etc/openssl/ca.pem}
      webhook: {enabled: true}
      anonymous: {enabled: false}
    # Unsafe, and draws a warning. Without this key the mode is Webhook.
    authorization: {mode: AlwaysAllow}
    cgroupsPerQOS: true
    cgroupRoot: /
    cgroupDriver: cgroupfs
    rotateCertificates: true
    runtimeRequestTimeout: 5m0s
    streamingConnectionIdleTimeout: 5m0s
    staticPodPath: /etc/kubernetes/manifests
    tlsCertFile: /etc/kubernetes/ssl/kubelet-server.pem
    tlsPrivateKeyFile: /etc/kubernetes/ssl/kubelet-server-key.pem
  master:
    featureGates: {CPUManager: false, DevicePlugins: true}
  worker:
    featureGates: {CPUManager: false, DevicePlugins: true}
