# All agents share one service account, but each token names the Node of its pod.
# This holds an agent to that Node. It needs Kubernetes 1.30.
#
# A denial keeps the default reason, Invalid. The agent reads Forbidden on a
# Lease as "this credential cannot take turns", and a typed apply would go ahead without one.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
    - {apiGroups: [""], apiVersions: [v1], resources: [events], operations: [CREATE]}
    - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
  # In any namespace, so that moving the agent cannot turn the policy off.
  - name: agent
    expression: >-
      request.userInfo.username.startsWith('system:serviceaccount:') &&
      request.userInfo.username.endsWith(':kubelet-cpu-agent')
  variables:
  - name: node
    expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
  - name: kind
    expression: request.kind.kind
  - name: before
    expression: dyn(oldObject)
  - name: after
    expression: dyn(object)
  - name: annotations
    expression: "[variables.before, variables.after].map(o, o.metadata.?annotations.orValue({}))"
  - name: labels
    expression: "[variables.before, variables.after].map(o, o.metadata.?labels.orValue({}))"
  - name: taints
    expression: "[variables.before, variables.after].map(o, o.spec.?taints.orValue([]))"
  - name: wasCordoned
    expression: variables.before.spec.?unschedulable.orValue(false)
  - name: isCordoned
    expression: variables.after.spec.?unschedulable.orValue(false)
  - name: wasMarked
    expression: "'kubelet-cpu-agent.io/cordoned' in variables.annotations[0]"
  - name: isMarked
    expression: "'kubelet-cpu-agent.io/cordoned' in variables.annotations[1]"
  validations:
  - message: the agent's token must be bound to a pod on a Node
    expression: variables.node != ''

  - message: an agent may change only its own Node
    expression: variables.kind != 'Node' || request.name == variables.node
  # Not pause, retry and allow, which are the operator's word to the agent. It may remove the last once that is spent.
  - message: an agent may change only its own annotations
    expression: >-
      variables.kind != 'Node' || variables.annotations.all(side, side.all(key,
      variables.annotations[0][?key] == variables.annotations[1][?key] ||
      (key == 'kubelet-cpu-agent.io/allow' && !(key in variables.annotations[1])) ||
      ['pools', 'reservation', 'status', 'nova', 'cordoned'].exists(name, key == 'kubelet-cpu-agent.io/' + name)))
  - message: an agent may change only the pool labels
    expression: >-
      variables.kind != 'Node' || variables.labels.all(side, side.all(key,
      variables.labels[0][?key] == variables.labels[1][?key] ||
      key.startsWith('pool.kubelet-cpu-agent.io/')))
  - message: an agent may change only annotations, labels, its taints and the cordon
    expression: >-
      variables.kind != 'Node' || ['metadata', 'spec'].all(part,
      [variables.before[part], variables.after[part]].all(side, side.all(key,
      variables.before[part][?key] == variables.after[part][?key] ||
      key in ['annotations', 'labels', 'managedFields', 'taints', 'unschedulable'])))
  - message: an agent may add only its own taint, and remove only that and the one for joining
    expression: >-
      variables.kind != 'Node' ||
      (variables.taints[1].all(t, t in variables.taints[0] || (t.key == 'kubelet-cpu-agent.io/changing' && t.effect == 'NoSchedule')) &&
      variables.taints[0].all(t, t in variables.taints[1] || t.key in ['kubelet-cpu-agent.io/changing', 'kubelet-cpu-agent.io/joining']))
  - message: an agent must mark its cordon, and may lift only a cordon that it marked
    expression: >-
      variables.kind != 'Node' || variables.wasCordoned == variables.isCordoned ||
      (variables.isCordoned ? variables.isMarked : variables.wasMarked)
  - message: an agent may mark only a cordon that it makes
    expression: >-
      variables.kind != 'Node' || variables.wasMarked || !variables.isMarked ||
      (!variables.wasCordoned && variables.isCordoned)

  - message: an agent may record Events only about its own Node
    expression: >-
      variables.kind != 'Event' ||
      (variables.after.involvedObject.kind == 'Node' && variables.after.involvedObject.name == variables.node)

  - message: an agent may write only the Leases that are slots
    expression: >-
      variables.kind != 'Lease' || [variables.before, variables.after].all(lease, lease == null ||
      (lease.metadata.name.matches('^kubelet-cpu-agent-slot-[0-9]+$') &&
      'kubelet-cpu-agent.io/slot' in lease.metadata.?labels.orValue({})))
  - message: an agent may hold and free a slot only for its own Node
    expression: >-
      variables.kind != 'Lease' ||
      (request.operation == 'DELETE' ? variables.before : variables.after).spec.?holderIdentity.orValue('') == variables.node
  # CEL has no clock, so it cannot tell a live slot from an expired one.
  - message: an agent may not take a slot with which another Node halted the rollout
    expression: >-
      variables.kind != 'Lease' || request.operation != 'UPDATE' ||
      variables.before.spec.?holderIdentity.orValue('') == variables.node ||
      !('kubelet-cpu-agent.io/halted' in variables.before.metadata.?annotations.orValue({}))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kubelet-cpu-agent
  labels:
    app.kubernetes.io/name: kubelet-cpu-agent
spec:
  policyName: kubelet-cpu-agent
  validationActions: [Deny]
