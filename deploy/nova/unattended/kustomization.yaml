# Follows deploy/nova, and makes handovers unattended with the Secret that the ConfigMap "nova" names as cloudSecret.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- rbac.yaml
patches:
- target: {kind: Deployment, name: nova-workload-controller}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --cloud-secret=CLOUD_SECRET}
replacements:
- source: {kind: ConfigMap, name: nova, fieldPath: data.namespace}
  targets:
  - select: {namespace: NOVA}
    fieldPaths: [metadata.namespace]
- source: {kind: ConfigMap, name: nova, fieldPath: data.cloudSecret}
  targets:
  - select: {kind: Role, name: nova-workload-controller-secret}
    fieldPaths: [rules.0.resourceNames.0]
  - select: {kind: Deployment, name: nova-workload-controller}
    fieldPaths: [spec.template.spec.containers.0.args.3]
    options: {delimiter: "=", index: 1}
