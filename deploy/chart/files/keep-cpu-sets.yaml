# Refuses a write that would roll nova-compute without its CPU sets, such as a
# kubectl replace while the controller is down, or without the file that has its
# memory settings, such as a Helm upgrade at that time. The API server enforces
# it, so it also holds when the webhook does not answer. It needs Kubernetes 1.30.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nova-workload-controller-keep-cpu-sets
spec:
  matchConstraints:
    resourceRules:
    - apiGroups: [apps]
      apiVersions: [v1]
      resources: [daemonsets]
      operations: [UPDATE]
  variables:
  - name: wasWired
    expression: oldObject.spec.template.spec.?initContainers.orValue([]).exists(c, c.name == 'nova-cpu-sets')
  - name: isWired
    expression: object.spec.template.spec.?initContainers.orValue([]).exists(c, c.name == 'nova-cpu-sets')
  - name: hasOwnSets
    expression: object.metadata.?annotations['kubelet-cpu-agent.io/own-cpu-sets'].orValue('') == 'true'
  - name: awaitsMemoryFile
    expression: object.spec.template.spec.?initContainers.orValue([]).exists(c, c.name == 'nova-memory')
  - name: hasMemoryFile
    expression: >-
      object.spec.template.spec.?volumes.orValue([]).exists(v, v.?projected.?sources.orValue([]).exists(s,
      s.?downwardAPI.?items.orValue([]).exists(i, i.path == 'zz-kubelet-cpu-agent-memory.conf')))
  validations:
  - expression: variables.isWired || !variables.wasWired || variables.hasOwnSets
    message: >-
      this would restart nova-compute without its CPU sets. Try again when nova-workload-controller runs or,
      if Nova's own files have the sets, annotate the DaemonSet with kubelet-cpu-agent.io/own-cpu-sets=true
  - expression: variables.hasMemoryFile || !variables.awaitsMemoryFile
    message: this would restart nova-compute without its memory settings. Try again when nova-workload-controller runs
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nova-workload-controller-keep-cpu-sets
spec:
  policyName: nova-workload-controller-keep-cpu-sets
  validationActions: [Deny]
