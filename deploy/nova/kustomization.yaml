# Adds the controller, and all that it needs for Nova, to an overlay of deploy/daemonset.
# That overlay names Nova's namespace in a ConfigMap "nova", as docs/install.md shows.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- ../controller
- rbac.yaml
- in-use.yaml
images:
- {name: nova-workload-controller, newName: kubelet-cpu-agent}
patches:
- target: {kind: ConfigMap, name: nova}
  patch: |
    apiVersion: v1
    kind: ConfigMap
    metadata:
      name: nova
      annotations: {config.kubernetes.io/local-config: "true"}
- target: {kind: DaemonSet, name: kubelet-cpu-agent}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/env/-, value: {name: KUBELET_CPU_AGENT_NOVA_NAMESPACE, value: NOVA}}
- target: {kind: Deployment, name: nova-workload-controller}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --nova-namespace=NOVA}
replacements:
- source: {kind: ConfigMap, name: nova, fieldPath: data.namespace}
  targets:
  - select: {namespace: NOVA}
    fieldPaths: [metadata.namespace]
  - select: {kind: ValidatingAdmissionPolicyBinding, name: nova-workload-controller-in-use}
    fieldPaths: [spec.paramRef.namespace]
  - select: {kind: DaemonSet, name: kubelet-cpu-agent}
    fieldPaths: ["spec.template.spec.containers.0.env.[name=KUBELET_CPU_AGENT_NOVA_NAMESPACE].value"]
  - select: {kind: Deployment, name: nova-workload-controller}
    fieldPaths: [spec.template.spec.containers.0.args.2]
    options: {delimiter: "=", index: 1}
