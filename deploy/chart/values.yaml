agent:
  enabled: true
  # With true, the agents change nothing and only report what they would do.
  # The controller's default policy then changes nothing either.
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
  tolerations:
  - operator: Exists
  # No CPU request: on a full node, or one without a default pool, it would keep the agent out.
  resources:
    requests: {memory: 32Mi}
    limits: {memory: 256Mi}

nova:
  # The namespace of Nova's pods. It brings the controller, and all that it needs there.
  namespace: ""
  # A Secret in that namespace with an administrator's clouds.yaml. It makes handovers unattended.
  cloudSecret: ""

monitoring:
  # A PodMonitor and a PrometheusRule for the Prometheus operator, and a dashboard for Grafana's sidecar.
  enabled: false
  # The labels by which your Prometheus selects them.
  labels: {}

controller:
  # The controller without nova.namespace, for namespaces that you opt in yourself.
  enabled: false
  # Empty for the agent's image, which has the controller too.
  image: ""
  replicas: 2
  nodeSelector: {}
  tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  # Who may read its metrics, as the peers of a NetworkPolicy. An empty list is everybody.
  metricsFrom:
  - namespaceSelector: {}
  resources:
    # It covers the peak with 5,000 Nodes and 10,000 pods; see docs/performance.md.
    requests: {cpu: 20m, memory: 128Mi}
    limits: {memory: 1Gi}

imagePullPolicy: IfNotPresent
imagePullSecrets: []
