# The API server calls the webhook from addresses that differ between clusters. Only pods get the metrics.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: nova-workload-controller
  namespace: kubelet-cpu-agent
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: nova-workload-controller
  policyTypes: [Ingress]
  ingress:
  - ports:
    - {port: webhook}
  - ports:
    - {port: metrics}
    from: [{namespaceSelector: {}}]
