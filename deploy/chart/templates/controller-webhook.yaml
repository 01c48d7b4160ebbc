{{- if include "kubelet-cpu-agent.hasController" . }}
# deploy/controller gives the reasons for these settings.
apiVersion: v1
kind: Secret
metadata:
  name: nova-workload-controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: nova-workload-controller
  {{- include "kubelet-cpu-agent.labels" "nova-workload-controller" | nindent 2 }}
webhooks:
- name: workloads.kubelet-cpu-agent.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: nova-workload-controller
      namespace: {{ quote .Release.Namespace }}
      path: /workloads
  namespaceSelector:
    matchLabels:
      kubelet-cpu-agent.io/nova-workloads: enabled
    matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: [kube-system, {{ quote .Release.Namespace }}]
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
- name: policies.kubelet-cpu-agent.io
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  timeoutSeconds: 2
  clientConfig:
    service:
      name: nova-workload-controller
      namespace: {{ quote .Release.Namespace }}
      path: /policies
  rules:
  - apiGroups: [kubelet-cpu-agent.io]
    apiVersions: [v1alpha1]
    resources: [novaworkloadpolicies]
    operations: [CREATE, UPDATE]
{{- end }}
