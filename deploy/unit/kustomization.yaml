# Lets agents that run as systemd units take turns. Kubelet's credential cannot, but it may ask for the
# token of a pod on its Node. So this is an idle pod on each Node, with the DaemonSet's rights and policy.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../daemonset
# With names of their own, these objects can stand beside the DaemonSet's.
nameSuffix: -unit
labels:
- pairs:
    app.kubernetes.io/name: kubelet-cpu-agent-unit
  includeSelectors: true
patches:
# The Namespace is left out too, because units need no privileged pods in it.
- target: {kind: Namespace|ConfigMap}
  patch: |
    $patch: delete
    apiVersion: v1
    kind: Any
    metadata: {name: any}
- target: {kind: DaemonSet}
  patch: |
    - {op: remove, path: /spec/template/spec/hostNetwork}
    - {op: remove, path: /spec/template/spec/hostPID}
    # The API server gives kubelet only a token that the pod asks for. The container does not get it.
    - {op: add, path: /spec/template/spec/automountServiceAccountToken, value: false}
    - op: replace
      path: /spec/template/spec/volumes
      value:
      - name: token
        projected:
          sources:
          - serviceAccountToken: {path: token}
    # The pod need not run for that, so a node that cannot pull the image takes its turns too.
    - op: replace
      path: /spec/template/spec/containers
      value:
      - name: idle
        image: registry.k8s.io/pause:3.10
        securityContext:
          runAsNonRoot: true
          runAsUser: 65535
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          seccompProfile: {type: RuntimeDefault}
          capabilities:
            drop: [ALL]
- target: {kind: ValidatingAdmissionPolicy}
  patch: |
    - op: replace
      path: /spec/matchConditions/0/expression
      value: >-
        request.userInfo.username.startsWith('system:serviceaccount:') &&
        request.userInfo.username.endsWith(':kubelet-cpu-agent-unit')
- target: {kind: ValidatingAdmissionPolicyBinding}
  patch: |
    - {op: replace, path: /spec/policyName, value: kubelet-cpu-agent-unit}
