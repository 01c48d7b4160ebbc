# Turns the DaemonSet into one that takes the agent's changes away, node by node.
# A pod is Ready once its node is reverted.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- target: {kind: DaemonSet, name: kubelet-cpu-agent}
  patch: |
    # A node that refuses then stops the rest.
    - {op: replace, path: /spec/updateStrategy/rollingUpdate/maxUnavailable, value: 1}
    # Kubelet runs an init container again until it succeeds.
    - {op: copy, from: /spec/template/spec/containers, path: /spec/template/spec/initContainers}
    - {op: replace, path: /spec/template/spec/initContainers/0/args, value: [revert]}
    - {op: remove, path: /spec/template/spec/initContainers/0/ports}
    - {op: remove, path: /spec/template/spec/initContainers/0/livenessProbe}
    - {op: remove, path: /spec/template/spec/initContainers/0/readinessProbe}
    - op: replace
      path: /spec/template/spec/containers/0
      value:
        name: reverted
        command: [idle]
        securityContext:
          runAsUser: 65532
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
    - {op: copy, from: /spec/template/spec/initContainers/0/image, path: /spec/template/spec/containers/0/image}
    - {op: copy, from: /spec/template/spec/initContainers/0/imagePullPolicy, path: /spec/template/spec/containers/0/imagePullPolicy}
