agent:
  enabled: true
  # With true, the agents change nothing and only report what they would do.
  observe: true
  # The agent's config file, as text: --set-file agent.config=FILE. As a map,
  # Helm would sort its keys, drop its nulls and turn 1.30 into 1.3.
  config: ""
  # A config to preview, as text. Each agent reports what it would do with it.
  proposed: ""
  # With true, the pods take the agent's changes away, node by node.
  revert: false
  # Holds each agent to its own Node. It needs Kubernetes 1.30. Without it,
  # root on one node can change every Node.
  admissionPolicy: true
  # No image is published; docs/install.md builds one.
  image: kubelet-cpu-agent
  nodeSelector:
    kubernetes.io/os: linux
  # No CPU request: on a full node it would preempt someone's pod, and on one
  # without a default pool it would keep the agent out.
  resources:
    requests: {memory: 32Mi}
    limits: {memory: 256Mi}

controller:
  # Only clusters that run Nova need it.
  enabled: false
  image: nova-workload-controller
  replicas: 2
  nodeSelector: {}
  tolerations: []
  resources:
    # It covers the peak with 5,000 Nodes and 10,000 pods; see docs/performance.md.
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 1Gi}

imagePullPolicy: IfNotPresent
imagePullSecrets: []
