# The controller fills this in, so it needs no right to create Secrets.
apiVersion: v1
kind: Secret
metadata:
  name: nova-workload-controller
  namespace: kubelet-cpu-agent
---
# The controller sets caBundle.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: nova-workload-controller
webhooks:
- name: workloads.kubelet-cpu-agent.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service: {name: nova-workload-controller, namespace: kubelet-cpu-agent, path: /workloads}
  namespaceSelector:
    matchLabels:
      kubelet-cpu-agent.io/nova-workloads: enabled
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, kubelet-cpu-agent]
  rules:
  - apiGroups: [apps]
    apiVersions: [v1]
    resources: [daemonsets, deployments, statefulsets]
    operations: [CREATE, UPDATE]
  - apiGroups: [batch]
    apiVersions: [v1]
    resources: [cronjobs, jobs]
    operations: [CREATE, UPDATE]
  - apiGroups: [""]
    apiVersions: [v1]
    resources: [pods]
    operations: [CREATE]
# This one changes nothing. It is here because mutating webhooks run before the
# CRD's own rules, which cannot suggest the right spelling of a key.
- name: policies.kubelet-cpu-agent.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service: {name: nova-workload-controller, namespace: kubelet-cpu-agent, path: /policies}
  rules:
  - apiGroups: [kubelet-cpu-agent.io]
    apiVersions: [v1alpha1]
    resources: [novaworkloadpolicies]
    operations: [CREATE, UPDATE]
