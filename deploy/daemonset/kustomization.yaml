apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
labels:
- pairs:
    app.kubernetes.io/part-of: kubelet-cpu-agent
resources:
- namespace.yaml
- rbac.yaml
- policy.yaml
- priority.yaml
- daemonset.yaml
configMapGenerator:
- name: kubelet-cpu-agent
  namespace: kubelet-cpu-agent
  files: [config.yaml]
  options:
    # The agent reloads the file. A new name would replace the pods, and a new
    # pod has no last good config to fall back on.
    disableNameSuffixHash: true
    labels:
      app.kubernetes.io/name: kubelet-cpu-agent
# No image is published. docs/install.md builds one and names it in an overlay.
