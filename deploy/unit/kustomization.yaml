# The DaemonSet's rights and its admission policy, for agents that run as systemd units.
# Each has a client certificate for the user cpu-agent:NODE in the group cpu-agent:nodes.
# docs/unit-rollout.md makes those, and "kubectl kustomize deploy/unit" prints the result.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../daemonset
# With names of their own, these objects can stand beside the DaemonSet's.
nameSuffix: -unit
labels:
- pairs:
    app.kubernetes.io/name: kubelet-cpu-agent-unit
patches:
# The Namespace is left out too, because units need no privileged pods in it.
- target: {kind: Namespace|ServiceAccount|ConfigMap|DaemonSet}
  patch: |
    $patch: delete
    apiVersion: v1
    kind: Any
    metadata: {name: any}
- target: {kind: RoleBinding|ClusterRoleBinding}
  patch: |
    - op: replace
      path: /subjects
      value:
      - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "cpu-agent:nodes"}
- target: {kind: ValidatingAdmissionPolicy}
  patch: |
    - op: replace
      path: /spec/matchConditions
      value:
      - name: agent
        expression: "'cpu-agent:nodes' in request.userInfo.groups"
    - {op: test, path: /spec/variables/0/name, value: node}
    - op: replace
      path: /spec/variables/0/expression
      value: "request.userInfo.username.startsWith('cpu-agent:') ? request.userInfo.username.substring(size('cpu-agent:')) : ''"
    - {op: test, path: /spec/validations/0/expression, value: "variables.node != ''"}
    - op: replace
      path: /spec/validations/0/message
      value: the agent's certificate must be for the user cpu-agent:NODE
- target: {kind: ValidatingAdmissionPolicyBinding}
  patch: |
    - {op: replace, path: /spec/policyName, value: kubelet-cpu-agent-unit}
